title: Cap the reconnect delay at one minute
description: Agents took too long to come back after an outage.
expected: []
