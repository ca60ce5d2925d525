title: Drain connections on shutdown
description: Rolling deploys no longer cut requests short.
expected: []
