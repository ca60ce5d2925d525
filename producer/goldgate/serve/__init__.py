"""The webhook server, `goldgate serve`.

It turns a push into a check and a commit status, archives the fleet's runs, and serves them as pages and as JSON.
`goldgate ci` makes the same check in a CI job.
"""

lazy from goldgate.serve.ci.check import check_pull_request
lazy from goldgate.serve.server import run_server

__all__ = ["check_pull_request", "run_server"]
