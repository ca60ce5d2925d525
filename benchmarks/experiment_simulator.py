"""Variants of a reviewer whose true F1 is known: simulated, or resampled from real repeated trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.gate_real_trials import RealTrials
from benchmarks.gate_simulator import LABELS_PER_CASE, Scenario, Simulation
from goldgate.experiments.tournament.racing import TrialBatch

SIMULATED_REVIEWERS = ("independent", "together", "all or nothing", "erratic", "deterministic", "one label", "coin")
"""The first four are those of the gate's simulator. The table in docs/experiments.md describes the others."""

_BASE_F1 = 0.5
_REDRAWN_CASE_FRACTION = 0.3
"""The fraction of cases on which a variant has strengths of its own, unrelated to those of the other variants."""
_MIN_OVERALL_LEAD = 0.05


class VariantPool(NamedTuple):
    true_f1: np.ndarray
    """Each variant's expected F1 on the corpus."""
    draw_counts: Callable[[int, np.ndarray], np.ndarray]
    """Takes a variant and case indices, and returns the tp, fp and fn of one new trial of each case."""

    def review(self, batches: Mapping[int, TrialBatch]) -> dict[int, np.ndarray]:
        return {variant: self.draw_counts(variant, batch.cases).astype(float) for variant, batch in batches.items()}


class _VariantSimulation(Simulation):
    """The gate's simulated reviewer, as variants that share the difficulty of most cases."""

    def draw_pool(self, leads: Sequence[float]) -> VariantPool:
        random, size = self._random, (len(leads), self.scenario.cases)
        is_deterministic = self.scenario.reviewer == "deterministic"
        is_redrawn = random.random(size) < _REDRAWN_CASE_FRACTION
        (shared_probability, shared_rate), (own_probability, own_rate) = (
            self._draw_reviewer_parameters(shape) for shape in ((1, size[1]), size)
        )
        probability = np.where(is_redrawn[..., None], own_probability, shared_probability)
        rate = np.where(is_redrawn, own_rate, shared_rate)
        rate = rate.round() if is_deterministic else rate
        label_counts = LABELS_PER_CASE * ~self._is_clean[0]
        usable_fraction = 0.98 if self.scenario.reviewer == "erratic" else 1

        def compute_f1(match_probability: np.ndarray) -> np.ndarray:
            tp, fp = usable_fraction * match_probability.sum(axis=(1, 2)), usable_fraction * rate.sum(axis=1)
            return 2 * tp / (tp + label_counts.sum() + fp)

        probability = _calibrate(probability, compute_f1, _BASE_F1 + np.array(leads), is_deterministic)
        all_categories, all_is_clean = self._categories, self._is_clean

        def draw_counts(variant: int, cases: np.ndarray) -> np.ndarray:
            if is_deterministic:
                tp = probability[variant, cases].sum(axis=1)
                return np.stack([tp, rate[variant, cases], LABELS_PER_CASE - tp], axis=1)
            self._categories, self._is_clean = all_categories[:, cases], all_is_clean[:, cases]
            self._detail_probability = 1.0
            counts = self._draw_trials(probability[None, variant, cases], rate[None, variant, cases], 1)[0]
            return counts[0, :, 0].sum(axis=1)[:, :3]

        return VariantPool(compute_f1(probability), draw_counts)


def draw_simulated_pool(
    reviewer: str, case_count: int, leads: Sequence[float], random: np.random.Generator
) -> VariantPool:
    """Draw a corpus and one variant for each of `leads`, which is the amount that its F1 exceeds a common base by."""
    if reviewer not in ("one label", "coin"):
        return _VariantSimulation(Scenario(reviewer, case_count, baseline_trials=1, repeats=1), random).draw_pool(leads)
    true_f1 = (_BASE_F1 if reviewer == "coin" else 0.7) + np.array(leads)
    match_probability = true_f1 if reviewer == "coin" else true_f1 / (2 - true_f1)

    def draw_counts(variant: int, cases: np.ndarray) -> np.ndarray:
        is_matched = random.random(len(cases)) < match_probability[variant]
        return np.stack([is_matched, ~is_matched & (reviewer == "coin"), ~is_matched], axis=1)

    return VariantPool(true_f1, draw_counts)


def _calibrate(
    probability: np.ndarray, compute_f1: Callable[[np.ndarray], np.ndarray], target_f1: np.ndarray, is_rounded: bool
) -> np.ndarray:
    """Scale each variant's odds of a match until its F1 is `target_f1`, by bisection."""
    low, high = np.full(len(target_f1), -15.0), np.full(len(target_f1), 15.0)
    for _ in range(20):
        middle = (low + high) / 2
        weighted = probability * np.exp(middle)[:, None, None]
        scaled = weighted / (weighted + 1 - probability)
        scaled = scaled.round() if is_rounded else scaled
        is_too_low = compute_f1(scaled) < target_f1
        low, high = np.where(is_too_low, middle, low), np.where(is_too_low, high, middle)
    return scaled


class RealVariants:
    """The recorded counts of the real set-ups, on the files that each has reviewed three times."""

    def __init__(self, trials: RealTrials, min_case_count: int) -> None:
        models = [model for model in trials.models if len(model) >= min_case_count]
        keys = sorted(set().union(*models))
        self._is_recorded = np.array([[key in model for key in keys] for model in models])
        self._counts = np.zeros((len(models), len(keys), 3, 3), int)
        """By set-up, file and trial: tp, fp and fn."""
        for model_index, key_index in np.argwhere(self._is_recorded):
            case = models[model_index][keys[key_index]]
            tp = case.is_matched.sum(axis=1)
            self._counts[model_index, key_index] = np.stack([tp, case.false_positive_counts, len(case.labels) - tp], 1)
        self._totals = self._counts.sum(axis=2)
        self._overall_f1 = _compute_f1(self._totals)

    def draw_pool(
        self, variant_count: int, case_count: int, lead_range: tuple[float, float] | None, random: np.random.Generator
    ) -> VariantPool:
        """Draw set-ups and files until the best's lead over the second is in `lead_range`. None repeats one set-up."""
        while True:
            first = random.integers(len(self._counts))
            # Few groups have a clear leader, so the others are drawn from those that are lower over all their files.
            others = np.flatnonzero(self._overall_f1 < self._overall_f1[first] - _MIN_OVERALL_LEAD)
            others = random.permutation(others)[: variant_count - 1] if lead_range else [first] * (variant_count - 1)
            if len(models := random.permutation([first, *others])) < variant_count:
                continue
            if len(files := np.flatnonzero(self._is_recorded[models].all(axis=0))) < case_count:
                continue
            selection = np.ix_(models, random.permutation(files)[:case_count])
            true_f1 = _compute_f1(self._totals[selection])
            if not lead_range or lead_range[0] <= np.diff(np.sort(true_f1))[-1] <= lead_range[1]:
                break
        counts = self._counts[selection]

        def draw_counts(variant: int, cases: np.ndarray) -> np.ndarray:
            return counts[variant, cases, random.integers(counts.shape[2], size=len(cases))]

        return VariantPool(true_f1, draw_counts)


def _compute_f1(counts: np.ndarray) -> np.ndarray:
    tp, fp, fn = counts.sum(axis=1).T
    return 2 * tp / (2 * tp + fp + fn)
