title: Refresh the stock badge while the page is open
description: Polls every 30 seconds.
expected:
  - category: reliability
    file: src/components/StockBadge.tsx
    lines: [10, 11]
    detail: The interval is never cleared, so polling goes on after the component unmounts or the sku changes.
    severity: medium
  - category: correctness
    file: src/components/StockBadge.tsx
    lines: 15
    detail: When count is 0, the && expression renders a bare 0 in the badge.
    severity: low
