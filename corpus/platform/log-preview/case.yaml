title: Shorten long messages in the log viewer
description: The list shows a preview of each message.
expected:
  - category: correctness
    file: src/viewer.rs
    lines: [10, 14]
    detail: Slicing the message at a byte offset panics when that falls inside a multi-byte character.
    severity: medium
