title: Give the reporting job access to the database
description: The job moves out of the main cluster next week.
expected:
  - category: security
    file: terraform/database.tf
    lines: [14, 18]
    detail: The ingress rule opens the database port to every address, not just the reporting job.
    severity: high
