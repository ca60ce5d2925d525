title: Verify webhooks from the new acquirer
description: Adds the settlement webhook and checks its signature header.
expected:
  - category: security
    file: app/webhooks.py
    lines: [20, 22]
    detail: The signature is compared with !=, which is not constant time and leaks it through timing.
    severity: medium
