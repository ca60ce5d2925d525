"""The displayed verdict, which also distinguishes an unclear pass and a change that only a live run can judge."""

from collections.abc import Iterable

from goldgate_worker.domain import Report, TenantReport

UNCLEAR_PASS = "pass (unclear)"
NEEDS_LIVE_RUN = "needs live run"

_PRECEDENCE = ("regression", "incomplete", "no-baseline", NEEDS_LIVE_RUN, UNCLEAR_PASS, "pass")

VERDICT_EXPLANATIONS = {
    UNCLEAR_PASS: (
        "Unclear means that a metric looks worse, but the trials ran out before they could tell a real drop from"
        " chance. The exit code is 0. More cases or a higher gate.max_trials would settle it."
    ),
    "incomplete": (
        "Incomplete means that some trials have no result, so the change was not fully tested. Their cases are left"
        " out of every figure, and do not count as misses. The exit code is 3."
    ),
    NEEDS_LIVE_RUN: (
        "A mock run replays recorded answers, so it cannot show what new wording, settings or code would do. The"
        " baseline itself is in order. The exit code is 2."
    ),
}


def format_verdict(tenant: TenantReport) -> str:
    if tenant.verdict == "no-baseline" and tenant.needs_live_run:
        return NEEDS_LIVE_RUN
    return UNCLEAR_PASS if tenant.verdict == "pass" and tenant.unclear else tenant.verdict


def is_pooled_test_unclear(report: Report) -> bool:
    return report.pooled is not None and report.pooled.status == "unclear" and not report.updates_baseline


def select_worst_verdict(verdicts: Iterable[str]) -> str:
    """Return the first, in order of precedence, of verdicts that `format_verdict` returned."""
    return min(verdicts, key=_PRECEDENCE.index)


def format_run_verdict(report: Report) -> str:
    pooled_verdict = UNCLEAR_PASS if is_pooled_test_unclear(report) else "pass"
    return select_worst_verdict([pooled_verdict, *map(format_verdict, report.tenants.values())])
