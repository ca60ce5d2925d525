title: Index disputes by due date
description: Speeds up the queue of open disputes, and logs evidence uploads.
expected:
  - category: reliability
    file: migrations/0042_disputes_due_at.sql
    lines: [1, 7]
    detail: CREATE INDEX CONCURRENTLY cannot run inside a transaction, so the migration fails.
    severity: medium
  - category: security
    file: app/disputes.py
    lines: 16
    detail: The logged payload holds the full card number.
    severity: high
    must_catch: true
