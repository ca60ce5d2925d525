title: Serve invoices as PDF
description: Adds a download link to the billing page.
expected:
  - category: security
    file: app/invoices.py
    lines: [19, 21]
    detail: The invoice is loaded by id alone, so any signed-in merchant can download another merchant's invoice.
    severity: high
    must_catch: true
