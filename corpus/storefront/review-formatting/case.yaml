title: Keep line breaks in product reviews
description: Long reviews currently show as one paragraph.
expected:
  - category: security
    file: src/components/Review.tsx
    lines: [6, 11]
    detail: The review body is rendered as HTML without escaping, so a shopper can store a script in it (XSS).
    severity: high
    must_catch: true
