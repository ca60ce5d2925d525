title: Clear the staging folder before unpacking
description: Files from earlier releases were being left behind.
expected:
  - category: reliability
    file: scripts/unpack-release.sh
    lines: 6
    detail: If STAGING_DIR is unset or empty, rm -rf deletes everything under the root directory.
    severity: high
    must_catch: true
