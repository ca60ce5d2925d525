title: Translate the checkout into German
description: Also drops the unused holiday strings.
expected: []
