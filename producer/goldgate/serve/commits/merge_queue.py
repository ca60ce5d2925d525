"""GitHub merge queues. Each queued pull request has a branch, which also contains the pull requests ahead of it."""

import re
from pathlib import Path

from goldgate_worker.repository import Git

QUEUE_BRANCH_PREFIX = "gh-readonly-queue/"

_QUEUE_BRANCH = re.compile(rf"{QUEUE_BRANCH_PREFIX}.+/pr-([1-9]\d{{0,14}})-[0-9a-f]+")


def parse_queued_pull(branch: str) -> int | None:
    """Return the number of the pull request that a merge queue's branch is named after, or None for another branch."""
    return int(match[1]) if (match := _QUEUE_BRANCH.fullmatch(branch)) else None


def fetch_queued_pulls(clone_url: str, working_directory: Path) -> dict[str, int]:
    """Return the number of each queued pull request, by the commit of its merge group."""
    output = Git(working_directory, is_repository=False).run_and_decode(
        "ls-remote", "--heads", "--", clone_url, f"refs/heads/{QUEUE_BRANCH_PREFIX}*"
    )
    refs = (line.partition("\trefs/heads/") for line in output.splitlines())
    return {commit: pull_number for commit, _, branch in refs if (pull_number := parse_queued_pull(branch))}
