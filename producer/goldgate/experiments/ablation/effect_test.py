"""The group-sequential test of one rule's effect, from trials of its cases with and without it.

It uses the gate's stratified permutation test and Pocock boundary, in both directions, on three quantities: the
expected findings that are caught, the false positives, and their net effect on F-beta.
"""

from collections.abc import Sequence
from itertools import count
from math import ceil, comb, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goldgate_worker.config import GateSettings
from goldgate_worker.domain import FindingCounts
from goldgate_worker.gate import SampleSizes, compute_nominal_alpha, is_significant

type Effect = Literal["helps", "hurts", "unclear"]

_ANALYSIS_COUNT = 3
_ALPHA_WEIGHTS = np.array([0.4, 0.4, 0.2])
"""For the findings, the false positives and the net effect."""
_MIN_NET_Z_SCORE = 1.645
"""A significant change in only one of findings and false positives decides if the net effect agrees this strongly."""
_MIN_TESTED_Z_SCORE = 1.5
"""Below this, the exact test is not worth its time."""
_FUTILITY_Z_SCORE = 1.3
"""An effect that `max_trials` would barely detect is abandoned at an earlier analysis about a tenth of the time."""
_F_BETA_BOUNDS = 0.2, 0.95
"""At an F-beta of 0, as on clean cases, false positives would cost nothing."""
_P_VALUE_HEADROOM = 5
"""Exceeds the factor by which the Pocock boundary lowers the significance level."""


class RuleSample(NamedTuple):
    """The trials of one case, with as many on each side."""

    without_rule: Sequence[FindingCounts]
    with_rule: Sequence[FindingCounts]


class Estimate(NamedTuple):
    """What the rule adds to one review of each of its cases, summed, with the 95% margin of error."""

    value: float
    margin_of_error: float


class RuleAnalysis(NamedTuple):
    effect: Effect
    is_final: bool
    findings: Estimate
    false_positives: Estimate


class RuleTest:
    """`trial_counts` has the number of trials per case and side at each analysis."""

    def __init__(self, rule_count: int, settings: GateSettings, repeats: int | None = None) -> None:
        """A Bonferroni correction over `rule_count` rules holds the family-wise error rate at `false_alarm_rate`."""
        one_sided_alphas = settings.false_alarm_rate / rule_count / 2 * _ALPHA_WEIGHTS
        counts = {ceil(settings.max_trials * step / _ANALYSIS_COUNT) for step in range(1, _ANALYSIS_COUNT + 1)}
        # A rule often matters in only one case, so a last round has enough trials for that to be significant.
        needed_count = next(
            size for size in count(1) if comb(2 * size, size) * one_sided_alphas[0] >= _P_VALUE_HEADROOM
        )
        self.trial_counts = [repeats] if repeats else sorted(counts | {max(settings.max_trials, needed_count)})
        self._max_trials = settings.max_trials
        self._nominal_alphas: list[float] = compute_nominal_alpha(one_sided_alphas, self.trial_counts).tolist()
        self._beta = settings.f_beta or 1

    def analyze(self, samples: Sequence[RuleSample]) -> RuleAnalysis:
        trial_count = len(samples[0].with_rule)
        rows = [[(trial.tp, trial.fp, trial.fn) for side in sample for trial in side] for sample in samples]
        tp, fp, fn = np.array(rows, float).transpose(2, 0, 1)
        # The F-beta of both sides combined is the same in every permutation. Its gradient gives the exchange rate.
        f_beta = FindingCounts(tp.sum(), fp.sum(), fn.sum()).compute_f_beta(self._beta) or 0
        f_beta = min(max(f_beta, _F_BETA_BOUNDS[0]), _F_BETA_BOUNDS[1])
        gains = tp, -fp, (1 + self._beta**2 - f_beta) * tp - f_beta * fp
        z_scores = [_compute_z_score(values) for values in gains]
        *directions, net_direction = map(_find_direction, gains, z_scores, self._nominal_alphas, strict=True)
        if not net_direction and (sign := int(np.sign(sum(directions)))) * z_scores[-1] >= _MIN_NET_Z_SCORE:
            net_direction = sign
        information_fraction = min(trial_count / self._max_trials, 1)
        critical_z_score = -NormalDist().inv_cdf(self._nominal_alphas[0])
        is_futile = max(map(abs, z_scores)) < critical_z_score * sqrt(information_fraction) - _FUTILITY_Z_SCORE
        return RuleAnalysis(
            "unclear" if not net_direction else "helps" if net_direction > 0 else "hurts",
            bool(net_direction) or is_futile or trial_count >= self.trial_counts[-1],
            _estimate_difference(tp),
            _estimate_difference(fp),
        )


def _find_direction(values: NDArray[np.float64], z_score: float, alpha: float) -> int:
    """Return 1 or -1 if the second half of each row is significantly higher or lower than the first, and else 0."""
    sign, trial_count = int(np.sign(z_score)), values.shape[1] // 2
    sizes = SampleSizes(trial_count, trial_count)
    return sign if abs(z_score) >= _MIN_TESTED_Z_SCORE and is_significant({sizes: sign * values}, alpha) else 0


def _compute_z_score(values: NDArray[np.float64]) -> float:
    """Return the normal approximation of the permutation test that the second half of each row is higher."""
    without_rule, with_rule = np.hsplit(values, 2)
    variance = values.var(axis=1, ddof=1).sum() * values.shape[1]
    return float((with_rule - without_rule).sum() / sqrt(variance)) if variance > 1e-12 else 0.0


def _estimate_difference(values: NDArray[np.float64]) -> Estimate:
    """The margin is never below what the rule of three allows, since equal trials do not prove determinism."""
    sides, trial_count = np.hsplit(values, 2), values.shape[1] // 2
    variance = sum(side.var(axis=1, ddof=1).sum() for side in (sides if trial_count > 1 else [values, values]))
    margin_of_error = max(1.96 * sqrt(variance / trial_count), 3 / trial_count)
    return Estimate(float((sides[1] - sides[0]).sum() / trial_count), margin_of_error)
