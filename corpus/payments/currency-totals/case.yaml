title: Total a batch by currency
description: The settlement report needs one total for each currency.
expected:
  - category: correctness
    file: src/main/java/settlement/Batch.java
    lines: [18, 19]
    detail: BigDecimal is immutable and the result of add is discarded, so every total stays zero.
    severity: high
