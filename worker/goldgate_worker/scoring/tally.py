"""Counting the true positives, false positives and false negatives of a scored answer."""

import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import (
    Answer,
    CaseMetadata,
    Expected,
    Finding,
    FindingCounts,
    Score,
    ScoredTrial,
    TrialCounts,
)
from goldgate_worker.scoring.normalization import (
    normalize_category,
    resolve_category,
)


def list_false_positives(answer: Answer, score: Score) -> list[Finding]:
    """Return the findings that are neither matched nor ignored."""
    if len(score.matches) == len(answer.findings):
        return []
    excluded_indexes = {match.finding for match in score.matches}.union(score.ignored)
    return [finding for index, finding in enumerate(answer.findings) if index not in excluded_indexes]


def tally_score(
    expected: Sequence[Expected],
    answer: Answer,
    score: Score,
    settings: ScoringSettings,
    false_positives: Sequence[Expected] = (),
) -> TrialCounts:
    """Count true positives and false negatives by the label's category, and false positives by the finding's.

    `expected` and `false_positives` are the case's labels that `score` was computed from.
    """
    counts_by_category: dict[str, FindingCounts] = defaultdict(FindingCounts)
    counts_by_severity: dict[str, FindingCounts] = defaultdict(FindingCounts)
    match_by_label = {match.expected: match for match in score.matches}
    for index, label in enumerate(expected):
        category, match = normalize_category(label.category), match_by_label.get(index)
        counts = counts_by_category[category]
        if match is None:
            counts.fn += 1
        else:
            counts.tp += 1
            counts.detail_matches += match.same
            if category:
                counts.categorised_matches += 1
                counts.category_agreements += resolve_category(answer.findings[match.finding], settings) == category
        if severity := normalize_severity(label.severity):
            counts_by_severity[severity].tp += match is not None
            counts_by_severity[severity].fn += match is None
    for finding in list_false_positives(answer, score):
        counts_by_category[resolve_category(finding, settings)].fp += 1
    return TrialCounts(
        dict(counts_by_category),
        answer.unusable is not None,
        dict(counts_by_severity),
        known_false_positive_count=len(false_positives),
        repeated_false_positive_count=len({match.expected for match in score.known_false_positives}),
    )


def normalize_severity(name: str | None) -> str:
    """Return `name` as the gate spells it, so that `High.` is gated too. Return "" if there is none."""
    return unicodedata.normalize("NFKC", name).casefold().strip(string.punctuation + string.whitespace) if name else ""


def tally_trials(case: CaseMetadata, trials: Iterable[ScoredTrial], settings: ScoringSettings) -> list[TrialCounts]:
    return [tally_score(case.expected, trial.answer, trial.score, settings, case.false_positives) for trial in trials]
