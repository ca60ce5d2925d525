"""Derive a check's commit status from its plan, results and acceptances."""

from collections.abc import Iterator
from typing import NamedTuple

from goldgate.reports import UNCLEAR_PASS
from goldgate.serve.acceptances import CheckAcceptances
from goldgate.serve.forges.base import CommitState
from goldgate.serve.records import Check
from goldgate_worker.util import format_count, format_truncated_list


class CheckOutcome(NamedTuple):
    state: CommitState
    label: str
    """The state's name in comments and pages, such as "regression" or "unchanged"."""
    description: str


def compute_check_outcome(check: Check, acceptances: CheckAcceptances) -> CheckOutcome:
    """Return the check's outcome. It fails closed: success is returned only after every other state is ruled out."""
    if failure := next(find_failures(check, acceptances), None):
        return failure
    if (plan := check.plan) is None or not check.over:
        return CheckOutcome("pending", "running", "Replaying the golden pull requests that this commit could change")
    review_count = len(plan.changes.needs_review) if plan.changes else 0
    review_suffix = f"; {format_count(review_count, 'change')} to review" if review_count else ""
    unclear_suffix = f"; unclear: {scope}" if (scope := _describe_unclear_scope(check)) else ""
    acceptances_by_phrase = {
        "Regression accepted": acceptances.regressions,
        "Accepted as untested": acceptances.untested,
    }
    if phrases := [
        f"{phrase} for {format_truncated_list(sorted(tenants))}"
        for phrase, tenants in acceptances_by_phrase.items()
        if tenants
    ]:
        return CheckOutcome("success", "accepted", ". ".join(phrases) + unclear_suffix + review_suffix)
    if plan.tenants:
        description = f"No regression in {format_count(len(plan.tenants), 'tenant')}{unclear_suffix}{review_suffix}"
        return CheckOutcome("success", UNCLEAR_PASS if unclear_suffix else "pass", description)
    if plan.skipped_tenants:
        return CheckOutcome(
            "success", "unchanged", f"Merging changes no case's prompt, rules, model or settings{review_suffix}"
        )
    return CheckOutcome(
        "success", "unchanged", f"Every case has the prompt, rules, model and settings of its baseline{review_suffix}"
    )


def find_failures(check: Check, acceptances: CheckAcceptances) -> Iterator[CheckOutcome]:
    """Yield each cause that keeps the check's status from success, in order of precedence."""
    if check.error:
        yield CheckOutcome("error", "not judged", f"Not judged: {check.error}")
    if check.error or not check.over or (plan := check.plan) is None:
        return
    for problem in plan.problems:
        yield CheckOutcome("failure", "conflict" if plan.conflicts else "refused", f"Cannot be judged: {problem}")
    verdicts = {tenant: check.results[tenant].verdict for tenant in plan.tenants}
    if names := [
        name for name, verdict in verdicts.items() if verdict == "regression" and name not in acceptances.regressions
    ]:
        description = f"{format_count(len(names), 'tenant')} got worse: {format_truncated_list(names)}"
        yield CheckOutcome("failure", "regression", description)
    if names := [name for name, verdict in verdicts.items() if verdict == "incomplete" or check.results[name].errored]:
        yield CheckOutcome("error", "incomplete", f"Some cases ended without a result: {format_truncated_list(names)}")
    if plan.without_baseline:
        description = f"No live baseline on the trusted branch for {format_truncated_list(plan.without_baseline)}"
        yield CheckOutcome("error", "no-baseline", description)
    if names := [name for name, verdict in verdicts.items() if verdict == "no-baseline"]:
        description = f"The trusted branch's baseline cannot show a drop for {format_truncated_list(names)}"
        yield CheckOutcome("error", "no-baseline", description)
    untested = (changes for name, changes in plan.untested.items() if name not in acceptances.untested)
    if reasons := list(dict.fromkeys(reason for changes in untested for reason in changes.reasons)):
        description = f"Not tested, and needs acceptance: {format_truncated_list(reasons, 3)}"
        yield CheckOutcome("failure", "untested", description)


def _describe_unclear_scope(check: Check) -> str | None:
    """Name the tenants that passed with an inconclusive test, or return None if every pass is clear."""
    if names := [name for name, result in check.results.items() if result.unclear]:
        return format_truncated_list(names, 3)
    return "all tenants together" if any(result.is_unclear_pass for result in check.results.values()) else None
