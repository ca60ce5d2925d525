"""The test of one rule's effect."""

import numpy as np
import pytest

from goldgate.experiments.ablation.effect_test import RuleSample, RuleTest
from goldgate_worker.config import GateSettings
from goldgate_worker.domain import FindingCounts


def run_test(get_trial, case_count, settings=None, rule_count=8):
    """Return the final analysis, where `get_trial(has_rule)` gives the tp and fp of a case with four labels."""
    test = RuleTest(rule_count, settings or GateSettings())
    cases = [
        [[get_trial(has_rule) for _ in range(test.trial_counts[-1])] for has_rule in (False, True)]
        for _ in range(case_count)
    ]
    for count in test.trial_counts:
        samples = [
            RuleSample(*([FindingCounts(tp, fp, 4 - tp) for tp, fp in side[:count]] for side in case)) for case in cases
        ]
        if (analysis := test.analyze(samples)).is_final:
            return analysis, count
    raise AssertionError("the last analysis must be final")


@pytest.mark.parametrize(
    ("with_rule", "f_beta", "expected_effect"),
    [
        ((3, 1), None, "helps"),
        ((2, 0), None, "helps"),
        ((1, 1), None, "hurts"),
        ((2, 2), None, "hurts"),
        ((3, 2), None, "helps"),
        ((3, 6), None, "hurts"),
        ((3, 6), 3, "helps"),
    ],
)
def test_the_effect_is_the_direction_of_f_beta(with_rule, f_beta, expected_effect):
    analysis, _ = run_test(lambda has_rule: with_rule if has_rule else (2, 1), 5, GateSettings(f_beta=f_beta))
    assert analysis.effect == expected_effect
    assert analysis.findings.value == 5 * (with_rule[0] - 2)
    assert analysis.false_positives.value == 5 * (with_rule[1] - 1)


def test_a_rule_with_one_case_gets_enough_trials_among_many_rules():
    analysis, trial_count = run_test(lambda has_rule: (has_rule, 0), 1, rule_count=200)
    assert analysis.effect == "helps"
    assert trial_count > 6


def test_a_rule_that_changes_nothing_stops_after_one_round():
    analysis, trial_count = run_test(lambda has_rule: (2, 1), 5)
    assert (analysis.effect, trial_count) == ("unclear", 2)
    assert analysis.findings.margin_of_error > 0


def test_the_error_rate_holds_across_rules():
    random = np.random.default_rng(0)
    effects = [run_test(lambda _: (random.binomial(4, 0.5), random.poisson(1)), 6)[0].effect for _ in range(240)]
    # These are 30 commands of 8 rules. Without the correction, about 10 rules would have an effect.
    assert sum(effect != "unclear" for effect in effects) <= 3
