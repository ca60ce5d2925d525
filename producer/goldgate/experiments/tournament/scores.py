"""The scores of several variants on the same cases, and paired comparisons between them.

The score is the F-beta of the per-case mean counts, as in a run's report. The case is the sampling unit, and variances
come from the delta method, as in `goldgate compare`.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from goldgate.experiments.tournament.results import Estimate
from goldgate_worker.gate import compute_t_critical_value

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]

_RULE_OF_THREE = 3.0


class ScoreTable:
    """The sums of tp, fp and fn over the scored trials, by variant and case."""

    def __init__(self, variant_count: int, case_count: int, beta: float = 1) -> None:
        self.beta = beta
        self.totals: FloatArray = np.zeros((variant_count, case_count, 3))
        self.trial_counts: IntArray = np.zeros((variant_count, case_count), np.intp)
        self.has_variance = [False] * variant_count
        """For each variant, whether two trials of a case have differed."""

    def add_trials(self, variant: int, cases: IntArray, counts: FloatArray) -> None:
        """Add one trial for each entry of `cases`. `counts` has a row of tp, fp and fn for each."""
        np.add.at(self.totals[variant], cases, counts)
        np.add.at(self.trial_counts[variant], cases, 1)
        is_varying = self.totals[variant, cases] != counts * self.trial_counts[variant, cases, None]
        self.has_variance[variant] |= bool(is_varying.any())

    def combine(self, other: ScoreTable) -> ScoreTable:
        """Return a table with the trials of both."""
        combined = ScoreTable(len(self.totals), 0, self.beta)
        combined.totals, combined.trial_counts = self.totals + other.totals, self.trial_counts + other.trial_counts
        return combined

    def select_cases(self, cases: list[int]) -> ScoreTable:
        selected = ScoreTable(len(self.totals), 0, self.beta)
        selected.totals, selected.trial_counts = self.totals[:, cases], self.trial_counts[:, cases]
        return selected

    def compute_mean_counts(self) -> FloatArray:
        """Return the mean tp, fp and fn of each variant on each case, or zeros where it has no trial."""
        return self.totals / np.maximum(self.trial_counts, 1)[..., None]

    def compute_z_scores(self) -> FloatArray:
        """Return, at [i, j], the z-score of variant i minus variant j on the cases that both have.

        The variance is not centred, which makes this a score test: n cases cannot give a z-score above sqrt(n).
        """
        terms, is_scored = self._compute_terms(), self.trial_counts > 0
        z_scores = np.zeros((len(terms[0]), len(terms[0])))
        for variant in range(len(z_scores) - 1):
            others = slice(variant + 1, None)
            is_shared = is_scored[variant] & is_scored[others]
            differences = _linearize(terms[:, variant, None], is_shared) - _linearize(terms[:, others], is_shared)
            norms = np.linalg.norm(differences, axis=1)
            z_scores[variant, others] = differences.sum(axis=1) / np.where(norms > 1e-12, norms, np.inf)
        return z_scores - z_scores.T

    def estimate_score(self, variant: int) -> Estimate | None:
        """Return the variant's score on the cases that it has, or None if it has none."""
        is_scored = self.trial_counts[variant] > 0
        return _build_estimate(_linearize(self._compute_terms()[:, variant], is_scored)[is_scored], min_value=0)

    def estimate_difference(self, variant: int, other: int) -> Estimate | None:
        """Return the score of `variant` minus that of `other` on the cases that both have, or None without any."""
        is_shared = (self.trial_counts[[variant, other]] > 0).all(axis=0)
        first, second = _linearize(self._compute_terms()[:, [variant, other]], is_shared)
        return _build_estimate((first - second)[is_shared], min_value=-1)

    def _compute_terms(self) -> FloatArray:
        """Return each case's terms of the score's numerator and denominator, in the shape (2, variants, cases)."""
        tp, fp, fn = np.moveaxis(self.compute_mean_counts(), 2, 0)
        weighted_tp = (1 + self.beta**2) * tp
        return np.stack([weighted_tp, weighted_tp + self.beta**2 * fn + fp])


def find_worse_variants(z_scores: FloatArray, winner: int, alpha: float) -> set[int]:
    """Return the variants that are significantly worse than `winner`, by a step-down procedure.

    The data chose the winner, so each step applies a Bonferroni correction for all ordered pairs of the variants that
    remain, and not only for the pairs with the winner.
    """
    rivals = [int(rival) for rival in np.argsort(z_scores[winner], kind="stable") if rival != winner]
    worse = set()
    while rivals and z_scores[winner, rivals[-1]] > compute_critical_z_score(len(rivals) + 1, alpha):
        worse.add(rivals.pop())
    return worse


def compute_critical_z_score(variant_count: int, alpha: float) -> float:
    """Return the z-score that some pair of `variant_count` equal variants exceeds with probability at most `alpha`."""
    return -NormalDist().inv_cdf(alpha / (variant_count * (variant_count - 1)))


def _linearize(terms: FloatArray, is_included: NDArray[np.bool_]) -> FloatArray:
    """Return each included case's first-order contribution to the score. The contributions sum to the score."""
    numerators, denominators = terms[0] * is_included, terms[1] * is_included
    total = np.maximum(denominators.sum(axis=-1, keepdims=True), 1e-12)
    score = numerators.sum(axis=-1, keepdims=True) / total
    case_counts = np.maximum(is_included.sum(axis=-1, keepdims=True), 1)
    contributions: FloatArray = (numerators - score * denominators) / total + score * is_included / case_counts
    return contributions


def _build_estimate(contributions: FloatArray, min_value: float) -> Estimate | None:
    if not (case_count := len(contributions)):
        return None
    value, degrees_of_freedom = round(float(contributions.sum()), 12), max(case_count - 1, 1)
    standard_error = contributions.std() * case_count / np.sqrt(degrees_of_freedom)
    critical_value = compute_t_critical_value(np.array([float(degrees_of_freedom)]))[0]
    margin = max(float(critical_value * standard_error), _RULE_OF_THREE / case_count)
    return Estimate(value=value, interval=(max(value - margin, min_value), min(value + margin, 1)), cases=case_count)
