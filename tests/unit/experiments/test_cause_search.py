"""The search for causes, its bets and its losses, on simulated reviewers."""

from itertools import product

import numpy as np
import pytest

from goldgate.experiments.bisection.diagnosis import diagnose_regression
from goldgate.experiments.bisection.effect_model import EffectModel, GatedCase, HypothesisSet, SuspectCase, fit_prior
from goldgate.experiments.bisection.losses import GatedTrials, LossTerm, TrialOutcome, compute_losses, select_loss_terms
from goldgate_worker.domain import FindingCounts, MetricChange, TrialCounts
from tests.support.live_gate import build_trial

EDITS = frozenset(range(8))


def run_diagnosis(get_loss, *, case_count=16, max_probe_count=64, seed=0, failing_probe=None):
    """Diagnose a reviewer whose loss is `get_loss(case index, applied edits)`, or None for the baseline's edits."""
    cases = [
        GatedCase(EDITS, [get_loss(index, None) for _ in range(3)], [get_loss(index, EDITS)])
        for index in range(case_count)
    ]
    executed_probes = []

    def run_probes(probes):
        executed_probes.extend(probes)
        has_failed = failing_probe is not None and len(executed_probes) > failing_probe
        return None if has_failed else [get_loss(*probe) for probe in probes]

    diagnosis = diagnose_regression(
        cases, run_probes, edit_count=8, alpha=0.05, max_probe_count=max_probe_count, seed=seed
    )
    assert diagnosis.probe_count == len(executed_probes) <= max_probe_count
    return diagnosis


@pytest.mark.parametrize(
    ("is_harmed", "expected_causes", "expected_interactions"),
    [
        (lambda index, edits: 3 in edits, {3}, []),
        (lambda index, edits: (2 if index % 2 else 5) in edits, {2, 5}, []),
        (lambda index, edits: bool({1, 6} & edits), {1, 6}, []),
        (lambda index, edits: {0, 7} <= edits, {0, 7}, [(0, 7)]),
    ],
    ids=["one", "two in different cases", "either of two", "both of two"],
)
def test_causes_and_interactions_are_named(is_harmed, expected_causes, expected_interactions):
    diagnosis = run_diagnosis(lambda index, edits: int(edits is not None and index < 8 and is_harmed(index, edits)))
    assert {cause.edit for cause in diagnosis.causes} == expected_causes
    assert diagnosis.suspects == []
    assert diagnosis.interactions == expected_interactions
    assert diagnosis.residual_p_value is None


def test_a_rise_in_large_continuous_losses_is_traced():
    random = np.random.default_rng(0)
    diagnosis = run_diagnosis(lambda index, edits: 40 + index + random.normal() + 9 * (4 in (edits or ())))
    assert [cause.edit for cause in diagnosis.causes] == [4]


def test_cases_that_were_lost_by_chance_implicate_no_edit():
    random = np.random.default_rng(0)
    diagnoses = [
        run_diagnosis(lambda *_: int(random.random() < 0.4), case_count=24, max_probe_count=30, seed=seed)
        for seed in range(15)
    ]
    assert sum(bool(diagnosis.causes) for diagnosis in diagnoses) <= 1
    assert sum(diagnosis.residual_p_value is not None for diagnosis in diagnoses) <= 1


def test_a_failed_probe_turns_a_cause_into_a_suspect():
    diagnosis = run_diagnosis(lambda index, edits: int(3 in (edits or ())), failing_probe=18)
    assert (diagnosis.is_complete, diagnosis.causes) == (False, [])
    assert diagnosis.suspects[0].edit == 3
    assert diagnosis.suspects[0].p_value < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_each_bet_has_an_expectation_of_one_over_its_edits_coin(seed):
    random = np.random.default_rng(seed)
    edits = frozenset({0, 1, 3})
    cases = [GatedCase(edits, random.poisson(1, 3).tolist(), random.poisson(2, 2).tolist()) for _ in range(4)]
    suspects = list(map(SuspectCase, cases))
    subsets = [frozenset(np.compress(flags, sorted(edits)).tolist()) for flags in product((0, 1), repeat=3)]
    for suspect in suspects:
        suspect.probes += [(subsets[index], random.poisson(2)) for index in random.integers(8, size=5)]
    model = EffectModel(suspects, HypothesisSet(range(4)), fit_prior(cases)[0])
    for subset, edit, loss in product(subsets, edits, (0, 2, 50)):
        bets = [model.compute_bets(0, applied, loss)[:, edit] for applied in (subset | {edit}, subset - {edit})]
        assert np.mean(bets, axis=0) == pytest.approx(1)
    assert model.compute_bets(0, edits, 2)[:, 2] == pytest.approx(1)


@pytest.mark.parametrize(
    ("after", "expected_quantities"),
    [
        (build_trial(1, 2), ["false_positives"]),
        (build_trial(0, 1), ["recall"]),
        (build_trial(0, 2), ["false_positives", "recall"]),
    ],
)
def test_a_drop_in_precision_is_traced_through_the_counts_that_changed(after, expected_quantities):
    cases = [GatedTrials([TrialOutcome(build_trial(1, 1))] * 3, [TrialOutcome(after)])] * 5
    changes = [MetricChange(metric="precision", category=name, before=1, after=0, cases=5) for name in (None, "logic")]
    assert select_loss_terms(changes, cases) == list(map(LossTerm, expected_quantities))


def test_each_term_counts_only_its_own_quantity():
    counts = TrialCounts(
        {"logic": FindingCounts(3, 4, 2, 1), "style": FindingCounts(0, 1, 5)},
        severities={"critical": FindingCounts(fn=1), "high": FindingCounts(fn=2), "low": FindingCounts(fn=4)},
        repeated_false_positive_count=1,
    )
    expected_losses = {
        LossTerm("recall"): 7,
        LossTerm("recall", "logic"): 2,
        LossTerm("false_positives"): 5,
        LossTerm("clean_noise"): 0,
        LossTerm("detail"): 2,
        LossTerm("critical_recall"): 1,
        LossTerm("high_recall"): 3,
        LossTerm("known_false_positives"): 1,
        LossTerm("unusable"): 0,
    }
    assert {term: term.compute_loss(TrialOutcome(counts)) for term in expected_losses} == expected_losses
    cheap, costly = compute_losses(
        [LossTerm("cost")], [TrialOutcome(TrialCounts({}, cost_usd=x)) for x in (0.04, 0.05)]
    )
    assert costly - cheap == pytest.approx(1, abs=0.001)
