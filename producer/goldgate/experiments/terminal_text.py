"""The lines that the outputs of `experiment`, `ablate` and `bisect` have in common."""

from collections.abc import Iterable, Iterator, Mapping

from goldgate.reports import format_usd
from goldgate_worker.domain import UsageTotals
from goldgate_worker.util import format_count, format_truncated_list, replace_unprintable

_MAX_LISTED_ERRORS = 5


def join_lines(lines: Iterable[str]) -> str:
    """Join `lines`, replacing the control characters that names and findings may contain."""
    return "\n".join(map(replace_unprintable, lines))


def format_errors(cases_by_cause: Mapping[str, list[str]]) -> Iterator[str]:
    for cause, cases in list(cases_by_cause.items())[:_MAX_LISTED_ERRORS]:
        yield f"error in {format_truncated_list(cases, 3)}: {cause}"
    if (omitted_count := len(cases_by_cause) - _MAX_LISTED_ERRORS) > 0:
        yield f"and {format_count(omitted_count, 'more error')}"


def format_usage(usage: UsageTotals, trials_text: str | None = None) -> str:
    """Format `usage` as a sentence. `trials_text` replaces the number of trials."""
    parts = [
        trials_text or format_count(usage.trials, "trial"),
        format_count(usage.reviewer_calls, "reviewer call"),
        f"{format_count(usage.reused_answers, 'answer')} reused",
        format_count(usage.judge_calls, "judge call") if usage.judge_calls else None,
        None if usage.cost_usd is None else format_usd(usage.cost_usd),
    ]
    return ", ".join(filter(None, parts)) + "."
