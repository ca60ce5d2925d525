title: Send the host name with each heartbeat
description: Lets the dashboard label agents.
expected:
  - category: security
    file: agent/heartbeat.c
    lines: 17
    detail: strcpy overflows the 32-byte buffer when the host name is longer than 31 characters.
    severity: high
