title: Show progress towards free shipping
description: The cart shows how much more to spend.
expected:
  - category: maintainability
    file: src/components/CartSummary.tsx
    lines: 5
    detail: The free shipping threshold is hard-coded again instead of using FREE_SHIPPING_CENTS.
    severity: low
