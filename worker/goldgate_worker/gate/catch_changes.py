"""Collect a tenant's lost and gained findings, and separate them from the changes that chance can explain."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NamedTuple

from goldgate_worker.domain import FindingList, MetricChange, ReportedFinding
from goldgate_worker.gate.catch_rates import (
    CatchCounts,
    DropThresholdEstimator,
    compute_drop_p_value,
    is_significant_drop,
)

_MAX_SMALL_DROPS = 10


def has_recall_regressed(changes: Iterable[MetricChange]) -> bool:
    """Return whether the gate failed on recall: overall, in a category, for a severity or as a part of F-beta."""
    return any(
        change.regressed and change.metric in ("recall", "critical_recall", "high_recall", "f_beta")
        for change in changes
    )


class ClassifiedDrops(NamedTuple):
    significant: FindingList
    inconclusive: FindingList
    significant_cases: set[str]
    inconclusive_cases: set[str]


class DropCollector:
    """Keeps the findings whose catch rates dropped with the smallest p-values, and counts all the others.

    Gains are collected by a second instance, from inverted counts.
    """

    def __init__(self, max_items: int, *, is_exact: bool) -> None:
        self._max_items, self._is_exact = max_items, is_exact
        self._estimator = DropThresholdEstimator()
        self._large_drop_counts: Counter[CatchCounts] = Counter()
        self._large_drops: list[tuple[float, ReportedFinding]] = []
        self._small_drops: list[tuple[float, ReportedFinding]] = []
        self._min_p_values_by_case: dict[str, float] = {}

    def add_case(self, name: str, findings: list[CatchCounts], describe: Callable[[int], ReportedFinding]) -> None:
        """Add the counts of each expected finding of a case. `describe` builds the finding at an index."""
        if not self._is_exact:
            self._estimator.add_case(findings)
        for index, counts in enumerate(findings):
            if not counts.has_dropped:
                continue
            p_value = 0 if self._is_exact else compute_drop_p_value(counts)
            drops, max_items = self._small_drops, _MAX_SMALL_DROPS
            if counts.is_large_drop:
                drops, max_items = self._large_drops, self._max_items
                self._large_drop_counts[counts] += 1
                self._min_p_values_by_case[name] = min(p_value, self._min_p_values_by_case.get(name, 1))
            if len(drops) < max_items or p_value < drops[-1][0]:
                insort(drops, (p_value, describe(index)), key=itemgetter(0))
                del drops[max_items:]

    def compute_max_p_value(self, *, is_recall_change_significant: bool, tenant_count: int) -> float:
        if self._is_exact:
            return 1
        return self._estimator.compute_max_p_value(is_recall_change_significant, tenant_count)

    def classify(self, max_p_value: float, *, requires_examples: bool = False) -> ClassifiedDrops:
        """Divide the large drops at `max_p_value`.

        If there are none and `requires_examples` is set, the most significant smaller drops are listed as inconclusive.
        """
        if requires_examples and not self._large_drops:
            items = [finding for _, finding in self._small_drops]
            examples = FindingList(count=len(items), items=items)
            return ClassifiedDrops(FindingList(), examples, set(), {finding.case for finding in items})
        significant, inconclusive = FindingList(), FindingList()
        for counts, finding_count in self._large_drop_counts.items():
            (significant if is_significant_drop(counts, max_p_value) else inconclusive).count += finding_count
        for p_value, finding in self._large_drops:
            (significant if p_value <= max_p_value else inconclusive).items.append(finding)
        cases = {name for name, p_value in self._min_p_values_by_case.items() if p_value <= max_p_value}
        return ClassifiedDrops(significant, inconclusive, cases, self._min_p_values_by_case.keys() - cases)
