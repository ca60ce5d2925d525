title: Let the ledger export choose its sort column
description: Finance wants exports ordered by amount as well as by date.
expected:
  - category: security
    file: src/main/java/ledger/EntryRepository.java
    lines: [13, 15]
    detail: The sort request parameter is appended to the ORDER BY clause unchecked, so a caller can inject
      SQL.
    severity: high
