"""Publish a check's commit status and comments to its forge, with retries."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Mapping

from goldgate.forges import ForgeError
from goldgate.serve.archive.storage import Archive
from goldgate.serve.check_store import CheckStore
from goldgate.serve.checks.comment import render_comment
from goldgate.serve.checks.outcome import CheckOutcome, compute_check_outcome
from goldgate.serve.forges.base import CommitStatus, ForgeClient, StatusRefresh
from goldgate.serve.records import Check
from goldgate_worker.config import ServeSettings
from goldgate_worker.util import compute_backoff_s

log = logging.getLogger(__name__)

INITIAL_PUBLISH_BACKOFF_S, MAX_PUBLISH_BACKOFF_S = 2, 3_600
MAX_PUBLISH_ATTEMPTS = 35
"""With the backoff above, the attempts span about a day."""
MIN_REFRESH_INTERVAL_S, MAX_REFRESH_INTERVAL_S = 2, 60
PIPELINE_TIMEOUT_S = 600
"""How long a commit without an open merge request is polled for a pipeline."""


class CheckPublisher:
    def __init__(
        self,
        settings: ServeSettings,
        forge_clients: Mapping[str, ForgeClient],
        check_store: CheckStore,
        archive: Archive,
    ) -> None:
        self._settings, self._check_store, self._archive = settings, check_store, archive
        self._forge_clients = forge_clients
        # Writes to one repository are serialized, so that a slow request neither overwrites a newer status nor
        # creates a second comment.
        self._repository_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def publish(self, check_id: str) -> None:
        """Post the check's latest revision. A failure is recorded on the check, with the time of the next attempt."""
        async with self._repository_locks[self._check_store.get_check(check_id).trigger.repository]:
            check = self._check_store.get_check(check_id)
            if check.posted == check.revision:
                return
            client = self._forge_clients.get(check.trigger.repository)
            failures = await self._post_check(client, check) if client else []
            with self._check_store.edit_check(check_id) as stored_check:
                _record_publish_attempt(stored_check, check.revision, failures)

    async def refresh_statuses(self) -> None:
        """Post each due status to its merge request's head pipeline, if that has changed."""
        for check_id in self._check_store.list_due_refreshes(time.time()):
            repository = self._check_store.get_check(check_id).trigger.repository
            async with self._repository_locks[repository]:
                check = self._check_store.get_check(check_id)
                if not (client := self._forge_clients.get(repository)):
                    self._check_store.schedule_refresh(check_id, None)
                    continue
                try:
                    await self._post_status(
                        client, check, compute_check_outcome(check, self._check_store.find_acceptances(check))
                    )
                except ForgeError as error:
                    # Fall back to the retries of `publish`, which back off and show the error on the run's page.
                    self._check_store.schedule_refresh(check_id, None)
                    with self._check_store.edit_check(check_id) as stored_check:
                        stored_check.revision += 1
                        _record_publish_attempt(stored_check, stored_check.revision, [error])

    async def _post_check(self, client: ForgeClient, check: Check) -> list[ForgeError]:
        """Post the status and the comments, continuing after a failure, and return the errors."""
        acceptances = self._check_store.find_acceptances(check)
        outcome = compute_check_outcome(check, acceptances)
        failures: list[ForgeError] = []

        async def try_post(request: Awaitable[None]) -> None:
            try:
                await request
            except ForgeError as error:
                failures.append(error)

        await try_post(self._post_status(client, check, outcome))
        if check.over and (pull_numbers := self._list_pull_numbers(check)):
            report_path = self._archive.get_report_directory(check.id) / "report.md"
            report = report_path.read_text(encoding="utf-8") if report_path.exists() and not check.error else ""
            withdrawals = self._check_store.find_withdrawals(check)
            text = render_comment(check, outcome, acceptances, withdrawals, report, self._format_run_url(check))
            for pull_number in pull_numbers:
                await try_post(client.post_comment(pull_number, text))
        return failures

    async def _post_status(self, client: ForgeClient, check: Check, outcome: CheckOutcome) -> None:
        refresh = None
        # A commit that is checked again, against a newer trusted branch, gets its status from the latest check only.
        if check.commit and (self._check_store.find_latest_check(check.status_key) or check).id == check.id:
            status = CommitStatus(
                commit=check.commit,
                context="goldgate/sweep" if check.is_sweep else "goldgate",
                state=outcome.state,
                description=outcome.description,
                url=self._format_run_url(check),
                branch=None if check.trigger.fork else check.trigger.branch,
                pulls=self._list_pull_numbers(check),
                targets=[target.model_copy() for target in check.status_targets],
            )
            try:
                refresh = await client.post_status(status)
            finally:
                if status.targets and status.targets != check.status_targets:
                    with self._check_store.edit_check(check.id) as stored_check:
                        stored_check.status_targets = status.targets
        if (is_waiting := bool(refresh and refresh.is_waiting)) != check.is_awaiting_pipeline:
            with self._check_store.edit_check(check.id) as stored_check:
                stored_check.is_awaiting_pipeline = is_waiting
        self._check_store.schedule_refresh(check.id, _compute_refresh_time(check, refresh))

    def _list_pull_numbers(self, check: Check) -> list[int]:
        return sorted(
            {pull_number for head in self._check_store.list_branch_heads(check.id) for pull_number in head.pulls}
        )

    def _format_run_url(self, check: Check) -> str | None:
        return self._settings.public_url and f"{self._settings.public_url.rstrip('/')}/runs/{check.id}"


def _compute_refresh_time(check: Check, refresh: StatusRefresh | None) -> float | None:
    """Return when to refresh the status next, or None to stop polling.

    The interval is shortest just after a push, when its pipelines are created.
    """
    now = time.time()
    age_s = now - check.asked_at
    # GitLab updates a merge request's head some time after the push, so a missing one is not final at first.
    if refresh and (refresh.has_open_pull or (age_s < PIPELINE_TIMEOUT_S and (refresh.is_waiting or check.pulls))):
        return now + min(max(age_s / 10, MIN_REFRESH_INTERVAL_S), MAX_REFRESH_INTERVAL_S)
    return None


def _record_publish_attempt(check: Check, revision: int, failures: list[ForgeError]) -> None:
    """Record the result of publishing `revision`, and schedule a retry with exponential backoff if it failed."""
    check.post_error = str(failures[0]) if failures else None
    check.post_failures = check.post_failures + 1 if failures else 0
    if not failures or check.post_failures >= MAX_PUBLISH_ATTEMPTS:
        check.posted = revision
    if failures:
        backoff_s = compute_backoff_s(check.post_failures, INITIAL_PUBLISH_BACKOFF_S, MAX_PUBLISH_BACKOFF_S)
        check.post_after = time.time() + max(backoff_s, *(failure.retry_after_s for failure in failures))
        log.warning("Failed to publish check %s: %s", check.id, check.post_error)
