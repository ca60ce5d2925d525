"""The gate in a CI job, `goldgate ci`.

It evaluates one pull request with the server's planning and forge clients, and runs the trials in its own process.
"""
