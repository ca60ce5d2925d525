title: Count requests per route
description: Exposes the counts on the debug page.
expected:
  - category: reliability
    file: internal/proxy/proxy.go
    lines: 20
    detail: Concurrent requests write to the counts map without a lock, which crashes the process.
    severity: high
    must_catch: true
