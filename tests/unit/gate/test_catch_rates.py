"""Test which changes in a finding's catch rate count as lost."""

import random
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate_worker.domain.report import ReportedFinding
from goldgate_worker.gate.catch_changes import DropCollector
from goldgate_worker.gate.catch_rates import (
    CatchCounts,
    DropThresholdEstimator,
    compute_drop_p_value,
    is_significant_drop,
)


def list_lost(cases, is_recall_change_significant=False, tenant_count=1):
    estimator = DropThresholdEstimator()
    for findings in cases:
        estimator.add_case(findings)
    max_p_value = estimator.compute_max_p_value(is_recall_change_significant, tenant_count)
    return [counts for findings in cases for counts in findings if is_significant_drop(counts, max_p_value)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(*[st.lists(st.booleans(), min_size=1, max_size=5)] * 2)
def test_p_value_equals_the_fraction_of_permutations_with_as_few_catches(before, after):
    catch_counts = [sum(trials) for trials in combinations(before + after, len(after))]
    expected = sum(count <= sum(after) for count in catch_counts) / len(catch_counts)
    assert compute_drop_p_value(CatchCounts(sum(before), len(before), sum(after), len(after))) == expected


def test_unchanged_flaky_reviewer_rarely_has_a_lost_finding():
    rng = random.Random(1)

    def draw_counts(trial_count):
        probability = rng.betavariate(0.4, 0.4)
        return CatchCounts(
            rng.binomialvariate(3, probability), 3, rng.binomialvariate(trial_count, probability), trial_count
        )

    runs = [[[draw_counts(trial_count)] for _ in range(100)] for trial_count in (1, 3, 6) for _ in range(50)]
    assert sum(any(counts.is_large_drop for [counts] in cases) for cases in runs) > 100
    assert sum(bool(list_lost(cases)) for cases in runs) <= 15


def test_same_drop_needs_more_evidence_among_flaky_findings():
    drops = [[CatchCounts(3, 3, 0, 1)]] * 5
    assert len(list_lost([*drops, *[[CatchCounts(3, 3, 1, 1)]] * 30])) == 5
    assert list_lost([*drops, *[[CatchCounts(2, 3, 1, 1)]] * 30]) == []


def test_one_bad_trial_that_misses_many_findings_loses_none():
    assert list_lost([[CatchCounts(3, 3, 0, 1)] * 20], is_recall_change_significant=True) == []


def test_many_tenants_need_more_evidence_unless_recall_changed():
    cases = [[CatchCounts(3, 3, 0, 3)]]
    assert list_lost(cases) == list_lost(cases, True, tenant_count=200) == cases[0]
    assert list_lost(cases, tenant_count=200) == []


def test_collector_counts_every_drop_and_keeps_the_strongest():
    collector = DropCollector(3, is_exact=False)
    for index, caught in enumerate([2, 2, 2, 2, 0, 2, 0, 5]):
        finding = ReportedFinding(case=f"c{index}", detail="d")
        collector.add_case(finding.case, [CatchCounts(3, 3, caught, 6)], lambda _, finding=finding: finding)
    drops = collector.classify(0.02)
    assert (drops.significant.count, drops.inconclusive.count) == (2, 5)
    assert [finding.case for finding in drops.significant.items + drops.inconclusive.items] == ["c4", "c6", "c0"]
    assert drops.inconclusive_cases == {"c0", "c1", "c2", "c3", "c5"}
