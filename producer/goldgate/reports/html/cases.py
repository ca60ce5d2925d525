"""Build the view model of a case: its labels, its diff, and the trials of this run and of the baseline."""

from dataclasses import replace
from typing import TypedDict

from goldgate.reports.formatting import format_promote_command
from goldgate.reports.html.budget import truncate_text
from goldgate.reports.html.comments import RichText, parse_comment
from goldgate.reports.html.diffs import CaseDiff, FileView, build_file_views
from goldgate.reports.html.trials import (
    MAX_DISPLAYED_FINDINGS,
    AnnotationView,
    TrialView,
    TrialViewBuilder,
    compute_max_text_length,
    truncate_name,
)
from goldgate.reports.unlabelled import list_label_candidates
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Case, CaseRecord, Expected, PValueThresholds, Report, Trial
from goldgate_worker.gate import FindingDifferences, compare_findings, count_catches, is_significant_drop
from goldgate_worker.scoring import is_outside_diff
from goldgate_worker.util import format_count, format_truncated_list

MAX_TRIALS_PER_SIDE = 12
"""The limit applies separately to this run and to the baseline."""


class LabelView(AnnotationView):
    change: str | None
    must_catch: bool
    catch_summary: str | None
    """Text that states how many scored trials caught the label, or None if a replay has one trial on each side."""


class CaseView(TypedDict):
    title: str
    description: RichText
    properties: list[tuple[str, str]]
    labels: list[LabelView]
    trials: list[TrialView]
    """The trial that shows the most changes comes first."""
    baseline_trials: list[TrialView]
    files: list[FileView]
    missing_diff_reason: str | None
    promote_command: str | None
    omissions: list[str]


def build_case_view(
    record: CaseRecord, diff: CaseDiff, settings: ScoringSettings, report: Report, budget_bytes: int
) -> CaseView:
    """Build the view of one case, with its text and its diff truncated according to `budget_bytes`."""
    is_replay = report.mode == "mock"
    case, scored_baseline_trials = record.case, record.get_baseline_trials()
    is_comparable = scored_baseline_trials and not record.error and not record.has_baseline_answer()
    changes = (
        compare_findings(case, scored_baseline_trials, record.get_candidate_trials(), settings, is_replay=is_replay)
        if is_comparable
        else FindingDifferences()
    )
    baseline_trials = [Trial(answer=trial.answer, score=trial.score) for trial in scored_baseline_trials]
    change_by_index = _classify_label_changes(changes, report.tenants[case.tenant].max_p_values)
    ranked_trials = sorted(
        enumerate(record.trials, 1), key=lambda entry: -_count_visible_changes(entry[1], changes, change_by_index)
    )
    max_trials = _compute_max_trials([*record.trials, *baseline_trials])
    numbered_candidates = enumerate(list_label_candidates(case, record.get_candidate_trials(), settings), 1)
    candidate_numbers = {
        id(finding): number for number, candidate in numbered_candidates for finding in candidate.findings
    }
    promote_command = format_promote_command(report.run_id, case.tenant, report.tenants[case.tenant], case.name)
    trial_budget_bytes = budget_bytes // min(len(ranked_trials) + len(baseline_trials), 2 * max_trials)
    builder = TrialViewBuilder(case, settings, changes, candidate_numbers, trial_budget_bytes)
    trial_views = [builder.build_view(number, trial) for number, trial in ranked_trials[:max_trials]]
    # The findings that this run's mock replay withholds do not explain the baseline's misses.
    builder = replace(builder, case=case.model_copy(update={"recorded": None})) if baseline_trials else builder
    baseline_trial_views = [
        builder.build_view(number, trial) for number, trial in enumerate(baseline_trials[:max_trials], 1)
    ]
    label_views = _build_label_views(record, change_by_index, is_replay, budget_bytes)
    file_views = build_file_views(
        diff.files, _collect_anchor_lines(label_views, [*trial_views, *baseline_trial_views]), budget_bytes
    )
    omitted_counts = {
        "expected finding": len(case.expected) - len(label_views),
        "trial": len(ranked_trials) + len(baseline_trials) - len(trial_views) - len(baseline_trial_views),
        "file": len(diff.files) - len(file_views),
    }
    return CaseView(
        title=truncate_text(case.title, 300),
        description=parse_comment(truncate_text(case.description, compute_max_text_length(budget_bytes, 4))),
        properties=_list_case_properties(case),
        labels=label_views,
        trials=trial_views,
        baseline_trials=baseline_trial_views,
        files=file_views,
        missing_diff_reason=diff.missing_reason,
        promote_command=promote_command if candidate_numbers else None,
        omissions=[format_count(count, noun) for noun, count in omitted_counts.items() if count],
    )


def list_case_statuses(view: CaseView) -> list[str]:
    """Return the statuses by which the case list can filter this case."""
    statuses = [label["change"] for label in view["labels"]]
    for trial in view["trials"]:
        findings = trial["findings"]
        statuses += [finding["state"] for finding in findings if finding["state"] in ("noise", "new noise", "valid")]
        statuses += ["known false positive" for finding in findings if finding["known_false_positive"]]
        statuses += ["caught" if outcome["caught_by"] else "missed" for outcome in trial["outcomes"] or ()]
        statuses += ["outside diff" for finding in findings if finding["outside_diff"]]
        statuses.append(trial["unusable"] and "unusable")
    if any(trial["error"] for trial in view["trials"]):
        # The report leaves an errored case out of every figure, so its scored trials must not list it as a miss.
        statuses = []
    statuses.append(None if view["labels"] else "clean PR")
    return list(dict.fromkeys(filter(None, statuses)))


def list_miss_causes(view: CaseView) -> list[str]:
    """Return the titles of the causes of this run's misses, or [] if the case is errored."""
    if any(trial["error"] for trial in view["trials"]):
        return []
    causes = (outcome["cause"] for trial in view["trials"] for outcome in trial["outcomes"] or ())
    return list(dict.fromkeys(filter(None, causes)))


def _compute_max_trials(trials: list[Trial]) -> int:
    """Return how many trials to display per side. The number decreases as trials have more findings."""
    max_finding_count = max(len(trial.answer.findings) if trial.answer else 0 for trial in trials)
    return max(1, min(MAX_TRIALS_PER_SIDE, MAX_DISPLAYED_FINDINGS // max(max_finding_count, 1)))


def _count_visible_changes(trial: Trial, changes: FindingDifferences, change_by_index: dict[int, str]) -> float:
    """Count the `changes` that `trial` exhibits. An unscored trial counts as infinity, so it is displayed first."""
    if trial.answer is None or trial.score is None:
        return float("inf")
    caught_indexes = {match.expected for match in trial.score.matches}
    new_noise = set(map(id, changes.new_noise)).intersection(map(id, trial.answer.findings))
    returned_indexes = {match.expected for match in trial.score.known_false_positives}.intersection(
        changes.returned_false_positives
    )
    label_count = sum(changes.catches[index].has_dropped != (index in caught_indexes) for index in change_by_index)
    return label_count + len(new_noise) + len(returned_indexes)


def _classify_label_changes(changes: FindingDifferences, max_p_values: PValueThresholds) -> dict[int, str]:
    """Return the status of each label that changed, by its index, as the tenant's report classifies it."""
    change_by_index = dict.fromkeys(changes.misdescribed, "misdescribed")
    for index, counts in enumerate(changes.catches):
        if counts.is_large_drop:
            change_by_index[index] = "lost" if is_significant_drop(counts, max_p_values.lost) else "missed more often"
        elif (miss_counts := counts.invert()).is_large_drop:
            is_gained = is_significant_drop(miss_counts, max_p_values.gained)
            change_by_index[index] = "gained" if is_gained else "caught more often"
    return change_by_index


def _build_label_views(
    record: CaseRecord, change_by_index: dict[int, str], is_replay: bool, budget_bytes: int
) -> list[LabelView]:
    case, trials_by_side = (
        record.case,
        {"this run": record.get_candidate_trials(), "the baseline": record.get_baseline_trials()},
    )
    sides = [(side_name, trials, count_catches(trials)) for side_name, trials in trials_by_side.items()]
    shows_counts = not is_replay or any(len(trials) > 1 for trials in trials_by_side.values())
    max_length = compute_max_text_length(budget_bytes, len(case.expected))

    def build_label_view(index: int, label: Expected) -> LabelView:
        catch_rates = [
            f"{catch_counts[index]} of {format_count(len(trials), 'trial')} in {side_name}"
            for side_name, trials, catch_counts in sides
            if trials
        ]
        return LabelView(
            change=change_by_index.get(index),
            category=truncate_name(label.category),
            file=truncate_name(label.file),
            lines=label.lines,
            outside_diff=is_outside_diff(label.file, label.lines, case.visible),
            detail=parse_comment(truncate_text(label.detail, max_length)),
            severity=truncate_name(label.severity),
            must_catch=label.must_catch,
            catch_summary="Caught by " + ", and by ".join(catch_rates) if shows_counts and catch_rates else None,
        )

    return [build_label_view(index, label) for index, label in enumerate(case.expected[:MAX_DISPLAYED_FINDINGS])]


def _collect_anchor_lines(labels: list[LabelView], trials: list[TrialView]) -> dict[str, list[int]]:
    anchors: dict[str, list[int]] = {}
    annotations: list[AnnotationView] = [*labels, *(finding for trial in trials for finding in trial["findings"])]
    for annotation in annotations:
        if annotation["file"]:
            anchors.setdefault(annotation["file"], []).extend(annotation["lines"] or ())
    return anchors


def _list_case_properties(case: Case) -> list[tuple[str, str]]:
    properties = {
        "Model": case.model,
        "Tier": case.tier,
        "Tags": ", ".join(case.tags),
        "Rules in the prompt": format_truncated_list(case.rules, 50),
        "Prompt hash": case.prompt_sha[:12],
        "Labels": "a draft, which nobody has accepted yet" if case.draft else None,
    }
    return [(name, value) for name, value in properties.items() if value]
