"""Fetch the commit that a trigger names, and the current tip of the trusted branch."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from goldgate.serve.commits.merge_queue import fetch_queued_pulls, parse_queued_pull
from goldgate.serve.webhooks.triggers import BRANCH_REF_PREFIX, Trigger
from goldgate_worker.config import Repository
from goldgate_worker.repository import GitError, GitMirror

FETCH_RETRY_DELAYS_S = (0.5, 2)


class FetchedCommits(NamedTuple):
    commit: str
    trusted_commit: str
    queued_pulls: Sequence[int] = ()
    """The pull requests that a merge group contains."""


def fetch_commits(
    repository: Repository, trigger: Trigger, archive_directory: Path, *, is_rerun: bool = False
) -> FetchedCommits | None:
    """Fetch both commits into the repository's mirror, retrying git errors.

    Return None if the branch has moved past the commit or was deleted, as when deliveries arrive late or out of order.

    Args:
        is_rerun: Fetch the trigger's commit without comparing it with its branch.
    """
    fetch_once = partial(_fetch_commits_once, repository, trigger, archive_directory, is_rerun)
    for delay_s in FETCH_RETRY_DELAYS_S:
        try:
            return fetch_once()
        except GitError:
            time.sleep(delay_s)
    return fetch_once()


def _fetch_commits_once(
    repository: Repository, trigger: Trigger, archive_directory: Path, is_rerun: bool
) -> FetchedCommits | None:
    mirror = GitMirror(repository.clone_url, archive_directory)
    # The queue is listed first, so that a pull request that merges meanwhile is in the list or in the trusted branch.
    pulls_by_commit = fetch_queued_pulls(repository.clone_url, archive_directory) if trigger.is_merge_group else {}
    fetched = _fetch_branches(mirror, repository, trigger, is_rerun)
    if not (fetched and trigger.is_merge_group):
        return fetched
    new_commits = mirror.git.run_and_decode("rev-list", fetched.commit, "--not", fetched.trusted_commit).split()
    pull_numbers = {parse_queued_pull(trigger.branch), *map(pulls_by_commit.get, new_commits)}
    return fetched._replace(queued_pulls=sorted(filter(None, pull_numbers)))


def _fetch_branches(
    mirror: GitMirror, repository: Repository, trigger: Trigger, is_rerun: bool
) -> FetchedCommits | None:
    if is_rerun and trigger.commit and trigger.head_key == BRANCH_REF_PREFIX + repository.branch:
        return FetchedCommits(mirror.fetch_commit(trigger.commit), trigger.commit)
    trusted_commit = mirror.fetch_commit(BRANCH_REF_PREFIX + repository.branch)
    if (trigger.fork or is_rerun) and trigger.commit:
        # A forge also stores the commits of a fork's pull request in the target repository.
        return FetchedCommits(mirror.fetch_commit(trigger.commit), trusted_commit)
    try:
        tip = (
            trusted_commit
            if trigger.branch == repository.branch
            else mirror.fetch_commit(BRANCH_REF_PREFIX + trigger.branch)
        )
    except GitError as error:
        if trigger.commit and "couldn't find remote ref" in str(error):
            return None
        raise
    if trigger.commit is None or trigger.commit == tip:
        return FetchedCommits(tip, trusted_commit)
    # A commit can be ahead of the fetched tip because of replication lag on the forge.
    commit = mirror.fetch_commit(trigger.commit)
    if mirror.git.find_merge_base(commit, tip) == tip:
        return FetchedCommits(commit, trusted_commit)
    # A pull request follows its branch, and this may be the only delivery that gives its number.
    return FetchedCommits(tip, trusted_commit) if trigger.pull else None
