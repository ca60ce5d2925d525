title: Filter the audit log by actor
description: Adds an actor parameter to the audit endpoint.
expected:
  - category: security
    file: internal/audit/handler.go
    lines: [13, 16]
    detail: The actor parameter is formatted into the SQL query, which allows SQL injection.
    severity: high
