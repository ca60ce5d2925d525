title: Announce preview builds in the job log
description: Prints which pull request a preview belongs to.
expected:
  - category: security
    file: ci/workflows/preview.yml
    lines: [12, 13]
    detail: The pull request title is expanded into the shell script, so its author can inject commands on
      the runner.
    severity: high
