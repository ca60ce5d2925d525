"""Decide which changes in the catch rates of single findings the trials support.

Each finding gets the p-value of a one-sided Fisher's exact test. A corpus has many findings and few trials of each, so
the threshold on those p-values is chosen to bound the estimated false discovery rate (FDR).
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb
from typing import NamedTuple

from goldgate_worker.domain import ScoredTrial

MAX_FDR = 0.1
"""The limit while recall shows no significant change. The tenants of a run divide it."""
MAX_FDR_AFTER_RECALL_CHANGE = 0.2
"""The limit for a tenant whose recall changed significantly, so that only the location of the change is in question."""


class CatchCounts(NamedTuple):
    """How many trials of each side caught one expected finding."""

    baseline_caught: int
    baseline_total: int
    caught: int
    total: int

    @property
    def has_dropped(self) -> bool:
        return self.baseline_caught * self.total > self.caught * self.baseline_total

    @property
    def is_large_drop(self) -> bool:
        """Whether the catch rate fell by more than 50 points."""
        scaled_drop = self.baseline_caught * self.total - self.caught * self.baseline_total
        return 2 * scaled_drop > self.baseline_total * self.total

    @property
    def is_total_drop(self) -> bool:
        """Whether every baseline trial caught the finding, and no candidate trial did."""
        return self.baseline_caught == self.baseline_total and not self.caught

    def invert(self) -> CatchCounts:
        """Return the counts of misses, in which a gain is a drop."""
        return CatchCounts(
            self.baseline_total - self.baseline_caught, self.baseline_total, self.total - self.caught, self.total
        )


def count_catches(trials: Iterable[ScoredTrial]) -> Counter[int]:
    """Count the trials that caught each expected finding, by its index."""
    return Counter(match.expected for trial in trials for match in trial.score.matches)


def compare_catches(label_count: int, before: list[ScoredTrial], after: list[ScoredTrial]) -> list[CatchCounts]:
    """Return the counts of each expected finding of a case."""
    old_counts, new_counts = count_catches(before), count_catches(after)
    return [CatchCounts(old_counts[index], len(before), new_counts[index], len(after)) for index in range(label_count)]


@lru_cache(maxsize=4096)
def compute_drop_p_value(counts: CatchCounts) -> float:
    """Return the probability of so few candidate catches, if the trials of both sides are exchangeable."""
    catch_count = counts.baseline_caught + counts.caught
    permutation_count = sum(
        comb(counts.total, caught) * comb(counts.baseline_total, catch_count - caught)
        for caught in range(counts.caught + 1)
    )
    return permutation_count / comb(counts.baseline_total + counts.total, catch_count)


def is_significant_drop(counts: CatchCounts, max_p_value: float) -> bool:
    return counts.is_large_drop and compute_drop_p_value(counts) <= max_p_value


class DropThresholdEstimator:
    """Chooses the p-value up to which a large drop is reported. Its memory does not grow with the number of cases."""

    def __init__(self) -> None:
        self._finding_counts: Counter[CatchCounts] = Counter()
        self._max_cluster_sizes: dict[float, int] = {}
        """By p-value, the largest number of large drops in one case that have at most that p-value."""

    def add_case(self, findings: Sequence[CatchCounts]) -> None:
        """Add every expected finding of a case, whether or not its catch rate dropped."""
        self._finding_counts.update(findings)
        p_values = sorted(compute_drop_p_value(counts) for counts in findings if counts.is_large_drop)
        for size, p_value in enumerate(p_values, 1):
            self._max_cluster_sizes[p_value] = max(size, self._max_cluster_sizes.get(p_value, 0))

    def compute_max_p_value(self, is_recall_change_significant: bool, tenant_count: int = 1) -> float:
        """Return the largest threshold whose estimated FDR is within the limit, or 0 if there is none.

        The limit applies to the findings that each increase of the threshold adds, so that many clear losses do not
        admit a few doubtful ones. As in Barber and Candès's Selective SeqStep+, the estimate assumes one more false
        discovery. That has the size of the largest cluster in one case, since one bad trial misses them together.
        """
        max_fdr = MAX_FDR_AFTER_RECALL_CHANGE if is_recall_change_significant else MAX_FDR / tenant_count
        max_p_value, cluster_size = 0.0, 0
        accepted_count, accepted_false_count = 0, 0.0
        for threshold, size in sorted(self._max_cluster_sizes.items()):
            cluster_size = max(cluster_size, size)
            discovery_count, false_count = self._estimate_discoveries(threshold)
            added_false_count = max(false_count - accepted_false_count, 0) + cluster_size * _compute_odds(threshold)
            if added_false_count <= max_fdr * (discovery_count - accepted_count):
                max_p_value, accepted_count, accepted_false_count = threshold, discovery_count, false_count
        return max_p_value

    def _estimate_discoveries(self, threshold: float) -> tuple[int, float]:
        """Return the number of findings that pass `threshold`, and an estimate of how many passed by chance.

        An unchanged finding passes with a known probability `a`. Each finding that did not pass therefore stands for
        a / (1 - a) that passed by chance.
        """
        discovery_count, false_count = 0, 0.0
        for counts, finding_count in self._finding_counts.items():
            if is_significant_drop(counts, threshold):
                discovery_count += finding_count
            else:
                attainable = _list_attainable_p_values(counts)
                false_count += finding_count * _compute_odds(attainable[bisect_right(attainable, threshold) - 1])
        return discovery_count, false_count


def _compute_odds(probability: float) -> float:
    return probability / (1 - probability)


@lru_cache(maxsize=4096)
def _list_attainable_p_values(counts: CatchCounts) -> list[float]:
    """Return 0 and the p-value of each permutation of the catches that is a large drop, in ascending order."""
    catch_count = counts.baseline_caught + counts.caught
    permutations = (
        counts._replace(baseline_caught=catch_count - caught, caught=caught)
        for caught in range(max(0, catch_count - counts.baseline_total), min(catch_count, counts.total) + 1)
    )
    return [0, *(compute_drop_p_value(permutation) for permutation in permutations if permutation.is_large_drop)]
