title: Show fees on the payout statement
description: Each line of the statement gains a fee column.
expected:
  - category: performance
    file: app/statements.py
    lines: [9, 10]
    detail: Fees are loaded with one query per charge, so a large payout makes thousands of queries.
    severity: medium
  - category: tests
    file: tests/test_statements.py
    lines: [8, 10]
    detail: The comparison has no assert, so the test passes whatever the fees are.
    severity: medium
