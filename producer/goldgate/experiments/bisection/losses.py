"""The loss of a trial: one number that rises with whatever failed the gate, in units of about one finding."""

from collections.abc import Iterable, Sequence
from math import log, sqrt
from statistics import fmean
from typing import Literal, NamedTuple

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import SEVERITIES_BY_METRIC, Case, Metric, MetricChange, ScoredTrial, TrialCounts
from goldgate_worker.scoring import tally_score

type Quantity = Metric | Literal["false_positives", "must_catch"]

_USAGE_LOG_BASE = 1.25
"""A rise of 25% in cost or latency is one unit of loss."""


class TrialOutcome(NamedTuple):
    counts: TrialCounts
    is_clean: bool = False
    missed_must_catch: frozenset[int] = frozenset()
    """Indices into the case's expected findings."""

    @classmethod
    def from_trial(cls, case: Case, trial: ScoredTrial, scoring: ScoringSettings) -> TrialOutcome:
        counts = tally_score(case.expected, trial.answer, trial.score, scoring, case.false_positives)
        if usage := trial.answer.usage:
            counts = counts._replace(cost_usd=usage.cost_usd, latency_s=usage.seconds)
        required = frozenset(index for index, label in enumerate(case.expected) if label.must_catch)
        return cls(counts, not case.expected, required - {match.expected for match in trial.score.matches})


class GatedTrials(NamedTuple):
    """The trials of one case that the gate compared."""

    baseline: Sequence[TrialOutcome]
    candidate: Sequence[TrialOutcome]


class LossTerm(NamedTuple):
    quantity: Quantity
    category: str | None = None

    def compute_loss(self, outcome: TrialOutcome) -> float:
        trial = outcome.counts
        selected = [counts for name, counts in trial.categories.items() if self.category in (None, name)]
        match self.quantity:
            case "false_positives" | "clean_noise":
                return sum(counts.fp for counts in selected) * (outcome.is_clean or self.quantity != "clean_noise")
            case "detail":
                return sum(counts.tp - counts.detail_matches for counts in selected)
            case "critical_recall" | "high_recall" as metric:
                return sum(
                    counts.fn for name, counts in trial.severities.items() if name in SEVERITIES_BY_METRIC[metric]
                )
            case "unusable":
                return trial.is_unusable
            case "known_false_positives":
                return trial.repeated_false_positive_count
            case "must_catch":
                return len(outcome.missed_must_catch)
            case "cost":
                return log(1 + 1e6 * (trial.cost_usd or 0), _USAGE_LOG_BASE)
            case "latency":
                return log(1 + 1e3 * (trial.latency_s or 0), _USAGE_LOG_BASE)
            case _:
                return sum(counts.fn for counts in selected)


def compute_losses(terms: Sequence[LossTerm], outcomes: Iterable[TrialOutcome]) -> list[float]:
    return [sum(term.compute_loss(outcome) for term in terms) for outcome in outcomes]


def select_loss_terms(regressions: Iterable[MetricChange], cases: Sequence[GatedTrials]) -> list[LossTerm]:
    """Return the terms that account for `regressions` and for any lost must_catch finding.

    Precision and F-beta fall through either misses or false positives. A term that rose much less than the other
    would only add variance, so it is left out.
    """
    terms = []
    for change in regressions:
        if change.metric in ("precision", "f_beta"):
            options = LossTerm("false_positives", change.category), LossTerm("recall", change.category)
            z_scores = [_compute_z_score(term, cases) for term in options]
            threshold = min(max(z_scores), max(z_scores) / 2)
            terms += [term for term, z_score in zip(options, z_scores, strict=True) if z_score >= threshold]
        else:
            terms.append(LossTerm(change.metric, change.category))
    if any(map(_has_lost_must_catch, cases)):
        terms.append(LossTerm("must_catch"))
    # A category's term is part of the overall one.
    return [term for term in dict.fromkeys(terms) if term.category is None or LossTerm(term.quantity) not in terms]


def _has_lost_must_catch(case: GatedTrials) -> bool:
    before, after = ([outcome.missed_must_catch for outcome in side] for side in case)
    return bool(frozenset.intersection(*after).difference(*before))


def _compute_z_score(term: LossTerm, cases: Sequence[GatedTrials]) -> float:
    """Return the z-score of a sign-flip test on the rise of `term` in each case."""
    rises = [fmean(map(term.compute_loss, after)) - fmean(map(term.compute_loss, before)) for before, after in cases]
    return sum(rises) / (sqrt(sum(rise**2 for rise in rises)) or 1)
