# yaml-language-server: $schema=../../../schemas/case.schema.json
title: Count orders by status
expected: []                   # a clean pull request: any comment on it is noise
origin: An invented example, model-labelled
