"""Comparison of one case's candidate trials with its baseline trials, finding by finding."""

from collections import Counter
from dataclasses import dataclass, field

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Case, Finding, ScoredTrial
from goldgate_worker.gate.catch_rates import CatchCounts, compare_catches
from goldgate_worker.scoring import list_false_positives, normalize_findings

# With one trial per side, any change is listed. With more, a rate must change by more than half.
MAJORITY_THRESHOLD = 0.5


@dataclass(slots=True)
class FindingDifferences:
    """The findings of one case that changed. The integer lists hold indices into `Case.expected`."""

    catches: list[CatchCounts] = field(default_factory=list)
    """The counts of every expected finding. Whether a change in them is significant depends on the whole tenant."""
    misdescribed: list[int] = field(default_factory=list)
    new_noise: list[Finding] = field(default_factory=list)
    has_less_noise: bool = False
    returned_false_positives: list[int] = field(default_factory=list)
    """Indices into `Case.false_positives` of the comments that the candidate repeats and the baseline did not."""


def compare_findings(
    case: Case, before: list[ScoredTrial], after: list[ScoredTrial], settings: ScoringSettings, *, is_replay: bool
) -> FindingDifferences:
    """Return the catch counts of the expected findings, those that are misdescribed, and the new false positives."""
    differences = FindingDifferences(compare_catches(len(case.expected), before, after))
    if any(not match.same for trial in after for match in trial.score.matches):
        old_match_rates, old_detail_rates = compute_match_rates(before)
        new_match_rates, new_detail_rates = compute_match_rates(after)
        differences.misdescribed = [
            index
            for index, counts in enumerate(differences.catches)
            if counts.baseline_caught
            and counts.caught
            and not (counts.is_large_drop or counts.invert().is_large_drop)
            and old_detail_rates[index] / old_match_rates[index] - new_detail_rates[index] / new_match_rates[index]
            > MAJORITY_THRESHOLD
        ]
    if case.false_positives:
        old_repeat_rates = compute_repeat_rates(before)
        differences.returned_false_positives = [
            index
            for index, rate in compute_repeat_rates(after).items()
            if rate - old_repeat_rates.get(index, 0) > MAJORITY_THRESHOLD
        ]
    old_noise, new_noise = (
        [list_false_positives(trial.answer, trial.score) for trial in trials] for trials in (before, after)
    )
    noise_increase = sum(map(len, new_noise)) / len(after) - sum(map(len, old_noise)) / len(before)
    differences.has_less_noise = noise_increase < -MAJORITY_THRESHOLD
    # A live reviewer's false positives vary in wording and location, so only a rise in their number is reported.
    if any(new_noise) and (is_replay or noise_increase > MAJORITY_THRESHOLD):
        differences.new_noise = _find_new_findings(case, old_noise, max(new_noise, key=len), settings)
    return differences


def is_flaky(trials: list[ScoredTrial]) -> bool:
    """Return whether the trials of one reviewer differ in which expected findings they matched."""
    return len(trials) > 1 and len({frozenset(match.expected for match in trial.score.matches) for trial in trials}) > 1


def compute_match_rates(trials: list[ScoredTrial]) -> tuple[dict[int, float], dict[int, float]]:
    """Return the fraction of trials that matched each expected finding, and that also matched its detail.

    Both mappings are keyed by the index of the expected finding.
    """
    match_counts: dict[int, int] = {}
    detail_match_counts: dict[int, int] = {}
    for trial in trials:
        for match in trial.score.matches:
            match_counts[match.expected] = match_counts.get(match.expected, 0) + 1
            detail_match_counts[match.expected] = detail_match_counts.get(match.expected, 0) + match.same
    match_rates = {index: count / len(trials) for index, count in match_counts.items()}
    detail_rates = {index: count / len(trials) for index, count in detail_match_counts.items()}
    return match_rates, detail_rates


def count_repeats(trials: list[ScoredTrial]) -> Counter[int]:
    """Count the trials that repeat each known false positive, by its index in the case's `false_positives`."""
    return Counter(
        index for trial in trials for index in {match.expected for match in trial.score.known_false_positives}
    )


def compute_repeat_rates(trials: list[ScoredTrial]) -> dict[int, float]:
    """Return `count_repeats` as fractions of `trials`, in order of index."""
    return {index: count / len(trials) for index, count in sorted(count_repeats(trials).items())}


def _find_new_findings(
    case: Case, before: list[list[Finding]], after: list[Finding], settings: ScoringSettings
) -> list[Finding]:
    """Return the findings of `after` that exceed, as a multiset, those of every baseline trial in `before`."""

    def build_keys(findings: list[Finding]) -> list[object]:
        normalized_findings = normalize_findings(findings, case, settings)
        return [
            (normalized, None if normalized.line_range else finding.detail)
            for normalized, finding in zip(normalized_findings, findings, strict=True)
        ]

    if after in before:
        return []
    remaining_counts: Counter[object] = Counter()
    for trial_findings in before:
        remaining_counts |= Counter(build_keys(trial_findings))
    new_findings = []
    for key, finding in zip(build_keys(after), after, strict=True):
        remaining_counts[key] -= 1
        if remaining_counts[key] < 0:
            new_findings.append(finding)
    return new_findings
