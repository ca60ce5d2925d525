title: Probe upstreams before routing to them
description: Unhealthy upstreams are taken out of the pool.
expected:
  - category: reliability
    file: internal/health/probe.go
    lines: 10
    detail: The default HTTP client has no timeout, so a hung upstream blocks the probe for ever.
    severity: medium
  - category: reliability
    file: internal/health/probe.go
    lines: [14, 17]
    detail: The response body is not closed on a status other than 200, which leaks the connection.
    severity: medium
