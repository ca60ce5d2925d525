title: Reserve stock at checkout
description: Holds each item while the shopper pays.
expected:
  - category: correctness
    file: server/checkout.ts
    lines: [8, 10]
    detail: forEach does not await its async callback, so the order is created even when a reservation fails.
    severity: high
