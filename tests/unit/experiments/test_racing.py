"""The race and its statistics, on simulated scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.experiment_simulator import draw_simulated_pool
from goldgate.experiments import CaseKey
from goldgate.experiments.tournament.preparation import order_cases
from goldgate.experiments.tournament.racing import Design, list_no_worse_variants, run_race
from goldgate.experiments.tournament.scores import ScoreTable
from goldgate_worker.domain import CaseEvidence, FindingCounts, TrialCounts
from goldgate_worker.gate import compute_paired_changes


def build_review(is_found):
    """Build a review function for one label per case. `is_found(variant, case, number)` is None for an error."""

    def review(batches):
        outcomes = {
            variant: np.array([is_found(variant, *trial) for trial in zip(*batch, strict=True)], float)
            for variant, batch in batches.items()
        }
        return {variant: np.stack([tp, 0 * tp, 1 - tp], axis=1) for variant, tp in outcomes.items()}

    return review


@settings(max_examples=25)
@given(st.integers(2, 9), st.integers(1, 70), st.sampled_from([0, 0, 1, 12]), st.integers(0, 2**32), st.data())
def test_any_race_keeps_its_budget_its_holdout_and_its_fresh_trials(
    variant_count, case_count, holdout_count, seed, data
):
    reference = data.draw(st.none() | st.integers(0, variant_count - 1))
    shape = variant_count, case_count, holdout_count
    min_reviews = Design(*shape, reference=reference).min_reviews
    design = Design(*shape, data.draw(st.none() | st.integers(min_reviews, min_reviews + 100)), reference=reference)
    random, trials = np.random.default_rng(seed), []
    rates = random.random(variant_count)

    def is_found(*trial):
        trials.append(trial)
        return random.random() < rates[trial[0]]

    result = run_race(design, build_review(is_found))
    assert len(set(trials)) == len(trials) <= design.max_reviews
    assert not result.selection.trial_counts[:, case_count:].any()
    assert result.selection.trial_counts[
        [result.winner, result.winner if reference is None else reference], :case_count
    ].all()
    confirmed_cases = np.flatnonzero(result.confirmation.trial_counts[result.winner]).tolist()
    assert confirmed_cases == list(range(case_count if holdout_count else 0, case_count + holdout_count))
    assert result.winner not in result.worse


def test_a_lead_of_ten_points_is_found_in_half_the_calls():
    random, success_count = np.random.default_rng(7), 0
    for index in range(24):
        pool = draw_simulated_pool("together", 100, np.roll([0.1] + [0] * 7, index), random)
        result = run_race(Design(8, 100), pool.review)
        assert result.combined.trial_counts.sum() <= 8 * 100 * 3 / 2
        success_count += result.winner == index % 8
    assert success_count >= 22


def test_equal_variants_tie_and_only_the_selection_is_biased():
    random = np.random.default_rng(7)
    results = [run_race(Design(8, 40), draw_simulated_pool("coin", 40, [0] * 8, random).review) for _ in range(80)]
    assert sum(bool(result.worse) for result in results) <= 6
    assert np.mean([result.selection.estimate_score(result.winner).value for result in results]) > 0.55
    confirmed = np.mean([result.confirmation.estimate_score(result.winner).value for result in results])
    assert confirmed == pytest.approx(0.5, abs=0.025)


def test_a_plainly_beaten_variant_stops_after_one_round_and_a_deterministic_tie_is_not_repeated():
    result = run_race(Design(3, 100), build_review(lambda variant, case, number: variant > 0))
    assert result.selection.trial_counts.sum(axis=1).tolist() == [20, 120, 120]
    assert (result.outcome, result.worse) == ("tie", {0})
    assert list_no_worse_variants(result, None) == list_no_worse_variants(result, 0.04) == [1, 2]
    assert list_no_worse_variants(result, 0.02) == [1]


def test_a_variant_that_starts_badly_returns_when_the_leaders_fall_back():
    def is_found(variant, case, number):
        return case >= 6 if variant == 0 else case < 20 or (case + variant) % 2

    assert run_race(Design(8, 100), build_review(is_found)).winner == 0


@pytest.mark.parametrize("errored_trial", [(0, 3, 0), (1, 3, 0), (1, 30, 0), (1, 0, 10_000)])
def test_one_errored_trial_prevents_a_winner(errored_trial):
    result = run_race(Design(2, 40), build_review(lambda *trial: None if trial == errored_trial else trial[0] == 1))
    assert (result.outcome, result.errored) == ("incomplete", {errored_trial[0]})
    assert list_no_worse_variants(result, None) == []


@pytest.mark.parametrize(("reversed_count", "outcome"), [(0, "winner"), (1, "tie"), (20, "contradicted")])
def test_a_holdout_that_reverses_the_lead_withdraws_the_claim(reversed_count, outcome):
    def is_found(variant, case, number):
        return variant == 0 if case < 40 else variant == 1 or case >= 40 + reversed_count

    result = run_race(Design(2, 40, holdout_case_count=20), build_review(is_found))
    assert (result.winner, result.outcome) == (0, outcome)


@settings(max_examples=25)
@given(st.integers(2, 30), st.integers(0, 2**32))
def test_a_difference_and_its_interval_equal_those_of_compare(case_count, seed):
    counts = np.random.default_rng(seed).integers(0, 4, (2, 2, case_count, 3)) + np.array([0, 0, 1])
    table = ScoreTable(2, case_count)
    for variant, trial in np.ndindex(2, 2):
        table.add_trials(variant, np.arange(case_count), counts[variant, trial].astype(float))
    evidence = [
        CaseEvidence(False, *([TrialCounts({"": FindingCounts(*row)}) for row in side] for side in case))
        for case in counts.transpose(2, 0, 1, 3).tolist()
    ]
    expected = next(change for change in compute_paired_changes(evidence) if change.metric == "f1")
    difference = table.estimate_difference(1, 0)
    assert difference.value == pytest.approx(expected.after - expected.before)
    assert difference.interval == pytest.approx(expected.interval)


def test_the_score_weights_recall_by_beta():
    table = ScoreTable(1, 1, beta=2)
    table.add_trials(0, np.array([0]), np.array([[3.0, 5, 1]]))
    assert table.estimate_score(0).value == pytest.approx(FindingCounts(3, 5, 1).compute_f_beta(2))


def test_every_prefix_of_the_case_order_is_stratified_by_tenant():
    cases = [CaseKey(tenant, str(index)) for tenant, count in (("a", 90), ("b", 10)) for index in range(count)]
    ordered = order_cases(cases)
    assert sorted(ordered) == sorted(cases)
    assert ordered == order_cases(cases[::-1])
    assert [sum(key.tenant == "b" for key in ordered[:length]) for length in (10, 20, 50)] == [1, 2, 5]
