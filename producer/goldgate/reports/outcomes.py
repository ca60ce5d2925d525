"""The outcome of each label and each finding of a scored trial."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Case, Expected, Finding, ScoredTrial
from goldgate_worker.scoring import MissExplainer


class LabelOutcome(NamedTuple):
    label: Expected
    finding_index: int | None
    """The finding that matched the label, or None for a miss."""
    miss_cause: str | None = None
    reason: str | None = None


class FindingOutcome(NamedTuple):
    finding: Finding
    outcome: Literal["hit", "noise", "ignored"]
    """A hit is a true positive and noise is a false positive. An ignored finding is neither."""
    label_index: int | None = None
    reason: str | None = None


def list_label_outcomes(case: Case, trial: ScoredTrial, settings: ScoringSettings) -> Iterator[LabelOutcome]:
    """Yield the outcome of each of `case.expected`, in order."""
    match_by_label = {match.expected: match for match in trial.score.matches}
    explainer = MissExplainer(case, trial.answer, trial.score, settings)
    for index, label in enumerate(case.expected):
        if match := match_by_label.get(index):
            yield LabelOutcome(label, match.finding, reason=match.reason)
        else:
            explanation = explainer.explain(index)
            yield LabelOutcome(label, None, explanation.cause, explanation.text)


def list_finding_outcomes(trial: ScoredTrial) -> Iterator[FindingOutcome]:
    """Yield the outcome of each of the answer's findings, in order."""
    score = trial.score
    match_by_finding = {match.finding: match for match in score.matches}
    ignored_indexes, known_wrong_indexes = set(score.ignored), {item.finding for item in score.known_false_positives}
    for index, finding in enumerate(trial.answer.findings):
        if match := match_by_finding.get(index):
            yield FindingOutcome(finding, "hit", match.expected, None if match.same else "it is described incorrectly")
            continue
        reason = "a known false positive" if index in known_wrong_indexes else None
        if assessment := score.assessments.get(index):
            reason = ": ".join(filter(None, (f"the judge ruled it {assessment.ruling}", assessment.reason)))
        yield FindingOutcome(finding, "ignored" if index in ignored_indexes else "noise", reason=reason)
