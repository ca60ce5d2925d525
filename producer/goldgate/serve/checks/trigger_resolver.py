"""Resolve a trigger to a check: a new one, or an existing check of the same commit."""

import asyncio
import logging
import time
from collections import defaultdict

from goldgate.forges import ForgeError
from goldgate.project import generate_run_id
from goldgate.serve.check_store import CheckStore
from goldgate.serve.checks.fetcher import CommitFetcher
from goldgate.serve.records import BranchHead, Check
from goldgate.serve.webhooks.triggers import Trigger
from goldgate_worker.config import Repository
from goldgate_worker.repository import GitError
from goldgate_worker.util import InputError

log = logging.getLogger(__name__)


class TriggerResolver:
    def __init__(self, check_store: CheckStore, fetcher: CommitFetcher) -> None:
        self._check_store, self._fetcher = check_store, fetcher
        self._repository_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve_check(
        self, repository: Repository, trigger: Trigger, job_id: str, received_at: float
    ) -> Check | None:
        """Fetch the trigger's commit, update its branch head and return its check, or None if it needs none.

        A check is cancelled once no branch head points to it. Retrying `job_id` returns the check that it created.
        """
        async with self._repository_locks[repository.name]:
            if existing_check := self._check_store.find_check_by_job(job_id):
                return existing_check
            if trigger.kind == "deletion":
                # A pull request that is queued again gets the same branch name, with another commit.
                head = self._check_store.get_branch_head(trigger.repository, trigger.head_key)
                if not trigger.has_commit or trigger.commit == head.commit:
                    self._update_branch_head(trigger, None, received_at)
                return None
            now = time.time()
            check = Check(id=generate_run_id(), origin=job_id, trigger=trigger, created_at=now, asked_at=now)
            try:
                fetched = await self._fetcher.fetch_commits(repository, trigger)
            except (GitError, ForgeError, InputError, OSError) as error:
                log.warning("Failed to fetch %s: %s", repository.name, error)
                check.commit, check.error, check.over = trigger.commit, str(error), True
                check.blocked_tenants = self._check_store.list_repository_tenants(repository.name)
                # Update the head too, so that this error replaces the earlier commit's verdict in the comment.
                if not check.is_sweep:
                    self._update_branch_head(trigger, check, received_at)
                self._check_store.save_check(check)
                return check
            if fetched:
                check.commit, check.trusted = fetched.commit, fetched.trusted_commit
                check = self._deduplicate_check(check)
                check.queued_pulls = sorted({*check.queued_pulls, *fetched.queued_pulls})
            if not (fetched and (check.is_sweep or self._update_branch_head(trigger, check, received_at))):
                log.info(
                    "Ignoring a stale delivery: %s of %s is no longer at %s.",
                    trigger.head_key,
                    repository.name,
                    trigger.commit,
                )
                return None
            self._check_store.save_check(check)
            return check

    def _deduplicate_check(self, check: Check) -> Check:
        """Return an earlier check of the same commit if it is reusable, or else `check`.

        A push event and its pull request event name the same commit, and need only one run.
        """
        earlier_check = self._check_store.find_latest_check(check.status_key)
        if check.is_sweep or not (
            earlier_check and earlier_check.is_reusable and earlier_check.trusted == check.trusted
        ):
            return check
        earlier_check.asked_at, earlier_check.revision = check.asked_at, earlier_check.revision + 1
        return earlier_check

    def _update_branch_head(self, trigger: Trigger, check: Check | None, received_at: float) -> bool:
        """Point the branch head to `check`. Return False if a later delivery has moved it to another commit."""
        head = self._check_store.get_branch_head(trigger.repository, trigger.head_key)
        commit = (check.commit or head.commit) if check else None
        if received_at < head.received_at and commit != head.commit:
            return False
        # A failed fetch's error, and the result that follows it, must reach the comments whatever events arrive.
        previous_check = self._check_store.find_check(head.check_id) if head.check_id else None
        has_failed_fetch = any(item and item.trusted is None for item in (previous_check, check))
        keeps_pulls = commit == head.commit or (check and has_failed_fetch)
        pull_numbers = {*(head.pulls if keeps_pulls else ()), *([trigger.pull] if trigger.pull else ())}
        if check:
            check.pulls = sorted({*check.pulls, *pull_numbers})
        if check and previous_check and check.id != previous_check.id and commit == head.commit:
            previous_check.rerun_id = check.id
            self._check_store.save_check(previous_check)
        if trigger.pull:
            self._check_store.bind_acceptances(trigger.repository, trigger.head_key, trigger.pull)
        new_head = BranchHead(
            check_id=check.id if check else None,
            commit=commit,
            received_at=max(received_at, head.received_at),
            pulls=sorted(pull_numbers),
        )
        self._check_store.save_branch_head(trigger.repository, trigger.head_key, new_head)
        return True
