title: Email shoppers when wishlist items go on sale
description: Runs nightly.
expected:
  - category: performance
    file: app/jobs/wishlist_digest_job.rb
    lines: 5
    detail: Every subscribed customer is loaded into memory at once instead of in batches.
    severity: medium
  - category: reliability
    file: app/jobs/wishlist_digest_job.rb
    lines: [9, 12]
    detail: Delivery errors are swallowed with no log or retry, so a mail outage goes unnoticed.
    severity: medium
