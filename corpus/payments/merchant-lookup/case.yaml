title: Look up merchants by country
description: Used by the tax report.
expected: []
