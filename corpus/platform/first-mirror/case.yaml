title: Fetch from the fastest mirror
description: Asks every mirror at once and takes the first answer.
expected:
  - category: reliability
    file: internal/mirror/fetch.go
    lines: [16, 20]
    detail: Only one reply is read from the unbuffered channel, so the other goroutines block for ever and
      leak.
    severity: medium
  - category: correctness
    file: internal/mirror/fetch.go
    lines: [24, 25]
    detail: A mirror that fails quickly wins, so Fetch returns its error even when another mirror has the blob.
    severity: medium
