"""Replace a check with a new check of the same commit: on request, or because the trusted branch has changed."""

import logging
import time
from collections.abc import Iterable

from goldgate.forges import ForgeError, retry_with_backoff
from goldgate.project import generate_run_id
from goldgate.serve.check_store import CheckStore
from goldgate.serve.forges.base import ForgeClient
from goldgate.serve.records import Check
from goldgate.serve.webhooks.triggers import Trigger

log = logging.getLogger(__name__)

MAX_RECHECKED_PULLS = 100


def find_rerun_obstacle(check_store: CheckStore, check: Check) -> str | None:
    """Return why the check cannot be run again, or None if it can.

    A complete verdict is final, or repeating a check until it passes would defeat the gate.
    """
    if not check.over:
        return "the check is still running"
    if not check.has_errors:
        return "the check has no errors, so its verdict stands"
    if check.rerun_id or not (check.is_sweep or check_store.list_branch_heads(check.id)):
        return "the check was superseded by a newer check, or its branch was deleted"
    return None


def create_rerun(check_store: CheckStore, check: Check, cause: str) -> Check:
    """Store a new check of the same commit, which the server then fetches and runs. `cause` is shown on its page."""
    now = time.time()
    rerun = Check(
        id=generate_run_id(),
        origin=f"rerun:{check.id}",
        trigger=check.trigger,
        created_at=now,
        asked_at=now,
        commit=check.commit,
        pulls=check.pulls,
        queued_pulls=check.queued_pulls,
        blocked_tenants=check.list_tenants(),
        replaces_id=check.id,
        rerun_cause=cause,
    )
    check_store.replace_check(check.id, rerun)
    log.info("Check %s replaces %s: %s", rerun.id, check.id, cause)
    return rerun


def handle_redelivery(check_store: CheckStore, triggers_by_job: Iterable[tuple[str, Trigger]]) -> bool:
    """Repeat what failed for a duplicate delivery: its check, or else the posting. Return whether anything did."""
    is_repeated = False
    for job_id, trigger in triggers_by_job:
        if not (check := _find_current_check(check_store, job_id, trigger)):
            continue
        if not find_rerun_obstacle(check_store, check):
            create_rerun(check_store, check, "The webhook was delivered again.")
            is_repeated = True
        elif check.post_error:
            check.revision, check.post_after, check.post_failures = check.revision + 1, 0, 0
            check_store.save_check(check)
            is_repeated = True
    return is_repeated


async def recheck_open_pulls(check_store: CheckStore, client: ForgeClient, trusted_check: Check) -> None:
    """Check again each open pull request that was merged with other gate inputs than `trusted_check` has."""

    def list_outdated_checks() -> list[Check]:
        inputs_sha = trusted_check.plan and trusted_check.plan.trusted_inputs_sha
        return [
            check
            for check in check_store.list_head_checks(trusted_check.trigger.repository)
            if check.pulls
            and trusted_check.commit not in (check.commit, check.trusted)
            # A plan of format 1 has no hash, and a new check would not have its acceptances.
            and not (check.plan and check.plan.trusted_inputs_sha in (inputs_sha, None))
            and check.created_at < trusted_check.created_at
        ]

    if not list_outdated_checks():
        return
    try:
        open_pulls = await retry_with_backoff(client.list_open_pulls)
    except ForgeError as error:
        log.warning("Failed to list the open pull requests of %s: %s", client.repository.name, error)
        open_pulls = None
    # The list is read again, because deliveries were processed during the request.
    checks = [check for check in list_outdated_checks() if open_pulls is None or open_pulls & {*check.pulls}]
    for check in checks[:MAX_RECHECKED_PULLS]:
        create_rerun(check_store, check, f"The gate's inputs changed on {client.repository.branch}.")


def _find_current_check(check_store: CheckStore, job_id: str, trigger: Trigger) -> Check | None:
    """Return the latest check of the trigger's commit, or None if its branch has moved on."""
    if trigger.kind == "sweep":
        check = check_store.find_check_by_job(job_id)
        while check and check.rerun_id:
            check = check_store.find_check(check.rerun_id)
        return check
    head = check_store.get_branch_head(trigger.repository, trigger.head_key)
    if trigger.kind == "check" and head.check_id and trigger.commit in (None, head.commit):
        return check_store.find_check(head.check_id)
    return None
