title: Retry charges when the gateway times out
description: Timeouts at the gateway cause about 40 failed checkouts a day.
expected:
  - category: reliability
    file: app/charges.py
    lines: [14, 19]
    detail: Each retry makes a new idempotency key, so a timed-out charge that succeeded is charged again.
    severity: high
