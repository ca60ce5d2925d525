"""A plain-text account of one case's hits, misses and noise, for a person or for a prompt optimiser's model."""

from collections import Counter
from collections.abc import Iterator

from goldgate.reports.formatting import format_file_lines
from goldgate.reports.outcomes import list_finding_outcomes, list_label_outcomes
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import CaseRecord, Expected, Finding, ScoredTrial
from goldgate_worker.store import RunStore
from goldgate_worker.util import format_count, to_single_line

MAX_DETAILED_CASES = 5
_MAX_ITEMS_PER_GROUP = 30
_MAX_TEXT_LENGTH = 700


def render_partial_run_cases(store: RunStore) -> Iterator[str]:
    """Yield the account of each case of a partial run, or nothing if it has more than `MAX_DETAILED_CASES`."""
    manifest = store.manifest
    if manifest.selection and sum(plan.cases for plan in manifest.tenants.values()) <= MAX_DETAILED_CASES:
        for tenant, plan in manifest.tenants.items():
            settings = store.read_setup(plan.setup).settings.scoring
            for record in store.read_case_records(tenant):
                lines = [f"{tenant}/{record.case.name}: {record.case.title}", *describe_case(record, settings)]
                yield "\n  ".join([to_single_line(lines[0], _MAX_TEXT_LENGTH), *lines[1:]])


def describe_case(record: CaseRecord, settings: ScoringSettings) -> Iterator[str]:
    """Yield lines on each label and each distinct unmatched finding, with trial counts if there are several trials."""
    trials = record.get_candidate_trials()
    if error := record.error:
        yield f"error: {_clip_text(error)}"
    if not trials:
        return
    for cause, count in Counter(trial.answer.unusable for trial in trials if trial.answer.unusable).items():
        yield f"unusable reply{_format_frequency(count, len(trials))}: {_clip_text(cause)}"
    if not record.case.expected:
        yield "a clean pull request: no finding is expected"
    yield from _describe_labels(record, trials, settings)
    yield from _describe_unmatched_findings(trials)
    if not any(trial.answer.findings or trial.answer.unusable or trial.answer.attempt for trial in trials):
        yield "the reviewer made no comment"


def _describe_labels(record: CaseRecord, trials: list[ScoredTrial], settings: ScoringSettings) -> Iterator[str]:
    outcomes_by_label = zip(*(list_label_outcomes(record.case, trial, settings) for trial in trials), strict=True)
    baseline_trials = record.get_baseline_trials()
    baseline_counts = Counter(match.expected for trial in baseline_trials for match in trial.score.matches)
    for index, outcomes in enumerate(outcomes_by_label):
        if index == _MAX_ITEMS_PER_GROUP:
            yield f"and {format_count(len(record.case.expected) - index, 'more expected finding')}"
            return
        hits = [
            trial.answer.findings[outcome.finding_index]
            for trial, outcome in zip(trials, outcomes, strict=True)
            if outcome.finding_index is not None
        ]
        title = f"hit{_format_frequency(len(hits), len(trials))}" if hits else "miss"
        if not hits:
            title += _format_frequency(len(trials), len(trials))
        label = outcomes[0].label
        yield f"{title}: {_format_comment(label, label.lines)}"
        if hits:
            yield f"    found as: {_format_comment(hits[0], hits[0].line_range)}"
        if reason := next((outcome.reason for outcome in outcomes if outcome.finding_index is None), None):
            yield f"    why: {_clip_text(reason)}"
        if baseline_trials:
            trial_count = format_count(len(baseline_trials), "trial")
            yield f"    the baseline caught it in {baseline_counts[index]} of {trial_count}"


def _describe_unmatched_findings(trials: list[ScoredTrial]) -> Iterator[str]:
    counts: Counter[tuple[str, str, str | None]] = Counter()
    for trial in trials:
        keys = (
            (item.outcome, _format_comment(item.finding, item.finding.line_range), item.reason)
            for item in list_finding_outcomes(trial)
            if item.outcome != "hit"
        )
        counts.update(dict.fromkeys(keys, 1))
    for (outcome, comment, reason), count in counts.most_common(_MAX_ITEMS_PER_GROUP):
        title = "noise" if outcome == "noise" else "not counted"
        yield f"{title}{_format_frequency(count, len(trials))}: {comment}"
        if reason:
            yield f"    {_clip_text(reason)}"
    if len(counts) > _MAX_ITEMS_PER_GROUP:
        yield f"and {format_count(len(counts) - _MAX_ITEMS_PER_GROUP, 'more comment')}"


def _format_frequency(count: int, trial_count: int) -> str:
    return f" in {count} of {trial_count} trials" if trial_count > 1 else ""


def _format_comment(comment: Expected | Finding, lines: tuple[int, int] | None) -> str:
    location = format_file_lines(comment.file, lines)
    rule = f"rule {comment.rule}" if isinstance(comment, Finding) and comment.rule else None
    tags = ", ".join(filter(None, (comment.category, comment.severity, rule)))
    return _clip_text(" ".join(filter(None, (location, tags and f"[{tags}]", comment.detail))))


def _clip_text(text: str) -> str:
    return to_single_line(text, _MAX_TEXT_LENGTH)
