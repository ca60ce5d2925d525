title: Show the price range on product cards
description: Products with several variants show their lowest and highest price.
expected:
  - category: correctness
    file: src/lib/prices.ts
    lines: [8, 9]
    detail: sort() without a comparator orders the prices as strings, so 1200 comes before 900.
    severity: medium
  - category: tests
    file: src/lib/prices.test.ts
    lines: [8, 13]
    detail: The test only checks that the range is defined, so it passes with the wrong values.
    severity: low
