# yaml-language-server: $schema=../../../schemas/case.schema.json
title: Add order search
expected:                      # what a good review of pr.diff says
  - category: security
    file: src/orders.js
    lines: [8, 10]             # inclusive, numbered as in the file after the change
    detail: The customer name is interpolated into the SQL query, which allows SQL injection.
origin: An invented example, model-labelled
