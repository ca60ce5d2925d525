"""Accuracy, error rates and cost of bisect and ablate: python -m benchmarks.causes [--runs N] [--only PART].

Simulated or resampled trials go to the gate's analysis, and then to the policies and tests that the commands use.
The real trials are read from repeated-trials/ under $GOLDGATE_PUBLIC_DATA.
"""

import argparse
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.edit_simulator import (
    Harm,
    NoiseModel,
    draw_cases,
    draw_noise_harm,
    draw_precision_harm,
    draw_recall_harm,
    draw_trials,
)
from benchmarks.gate_real_trials import RecordedCase
from benchmarks.gate_runner import SETTINGS, run_gate
from goldgate.experiments.ablation.effect_test import Effect, RuleSample, RuleTest
from goldgate.experiments.bisection.diagnosis import Diagnosis, compute_probe_limit, diagnose_regression
from goldgate.experiments.bisection.effect_model import GatedCase
from goldgate.experiments.bisection.losses import GatedTrials, TrialOutcome, compute_losses, select_loss_terms
from goldgate.experiments.bisection.search import Probe
from goldgate_worker.domain import CaseEvidence, FindingCounts, TrialCounts

SEED = 7321
"""The seed of the published results. Tune constants with a different one, given by --seed."""
EDIT_COUNT = 8
NOISE_MODELS: tuple[NoiseModel, ...] = ("independent", "together", "all or nothing", "erratic", "real")

_TRIGGERS = {"one": [{0}], "two": [{0}, {1}], "interaction": [{0, 1}], "outside": [set()], "false alarm": []}
"""For each harm, the edits that it needs."""
_NOISY_CASE_FRACTION = 0.2


class BisectScenario(NamedTuple):
    """The parameters of a simulated bisection. Its repr seeds the benchmark."""

    noise_model: NoiseModel
    cause: str = "one"
    harm: Literal["recall", "noise in a fifth of cases", "noise in every case"] = "recall"
    drop: float = 0.1
    case_count: int = 50
    reach: float = 1
    """The probability that an edit reaches a case."""
    limit_factor: int = 1
    """The multiple of the default for --max-reviews."""

    def compute_run_fraction(self) -> float:
        """Return the fraction of --runs to simulate. It takes about 30 gates to get one false alarm."""
        if (self.cause, self.harm) == ("one", "recall"):
            return 1
        return 0.1 if self.cause == "false alarm" else 0.4


BISECT_SCENARIOS = [
    *map(BisectScenario, (*NOISE_MODELS, "tau-bench")),
    BisectScenario("together", reach=0.3),
    BisectScenario("together", drop=0.25, case_count=12),
    BisectScenario("steady", drop=0.25, case_count=12),
    *(BisectScenario(model, harm="noise in a fifth of cases") for model in ("independent", "real")),
    *(BisectScenario(model, harm="noise in every case") for model in ("independent", "real")),
    BisectScenario("real", harm="noise in every case", limit_factor=3),
    *(BisectScenario("together", cause) for cause in ("two", "interaction", "outside", "false alarm")),
]


def simulate_bisection(scenario: BisectScenario, random: np.random.Generator) -> tuple[Diagnosis, int] | None:
    """Run a gate, and bisect it if it fails. Return the diagnosis and the gate's calls."""
    cases = draw_cases(scenario.noise_model, scenario.case_count, random)
    is_reached = random.random((EDIT_COUNT, len(cases))) < scenario.reach
    reaches = [frozenset(np.flatnonzero(column).tolist()) for column in is_reached.T]
    harms = [
        (edits, _draw_harm(scenario, cases, is_reached[list(edits)].all(axis=0), random))
        for edits in _TRIGGERS[scenario.cause]
    ]

    def review(probes: Sequence[Probe], count: int) -> list[list[TrialCounts]]:
        harmed_cases = [
            _apply_harms(cases[index], index, [harm for edits, harm in harms if edits <= applied_edits])
            for index, applied_edits in probes
        ]
        return draw_trials(harmed_cases, count, random)

    def list_outcomes(index: int, trials: Sequence[TrialCounts]) -> list[TrialOutcome]:
        return [TrialOutcome(trial, not cases[index].labels) for trial in trials]

    baselines = draw_trials(cases, SETTINGS.baseline_trials, random)
    candidates = review([Probe(*item) for item in enumerate(reaches)], SETTINGS.max_trials)
    # The cache gives the gate the baseline's own answer for a case that no edit reaches.
    evidence = [
        CaseEvidence(not case.labels, baseline, candidate)
        for case, baseline, candidate, edits in zip(cases, baselines, candidates, reaches, strict=True)
        if edits
    ]
    outcome, gate = run_gate({"team": evidence})
    if not outcome.failed_tenants:
        return None
    indices, round_count = [index for index, edits in enumerate(reaches) if edits], round(outcome.calls_per_case)
    trials = [
        GatedTrials(list_outcomes(index, baselines[index]), list_outcomes(index, candidates[index][:round_count]))
        for index in indices
    ]
    terms = select_loss_terms([change for change in gate.decide()[0]["team"].changes if change.regressed], trials)

    def run_probes(probes: Sequence[Probe]) -> list[float]:
        probes = [Probe(indices[index], applied_edits) for index, applied_edits in probes]
        reviews = zip(probes, review(probes, 1), strict=True)
        return [compute_losses(terms, list_outcomes(probe.case_index, counts))[0] for probe, counts in reviews]

    gate_call_count = round_count * len(indices)
    diagnosis = diagnose_regression(
        [
            GatedCase(reaches[index], *(compute_losses(terms, side) for side in sides))
            for index, sides in zip(indices, trials, strict=True)
        ],
        run_probes,
        edit_count=EDIT_COUNT,
        alpha=SETTINGS.false_alarm_rate,
        max_probe_count=scenario.limit_factor * compute_probe_limit(gate_call_count),
        seed=int(random.integers(2**63)),
    )
    return diagnosis, gate_call_count


def _draw_harm(
    scenario: BisectScenario, cases: list[RecordedCase], is_reached: np.ndarray, random: np.random.Generator
) -> Harm:
    if scenario.harm == "recall":
        return draw_recall_harm(cases, is_reached, scenario.drop, random)
    if scenario.harm == "noise in a fifth of cases":
        is_reached = is_reached & (random.permutation(len(cases)) < _NOISY_CASE_FRACTION * len(cases))
    return draw_precision_harm(cases, is_reached, scenario.drop, random)


def _apply_harms(case: RecordedCase, index: int, harms: Sequence[Harm]) -> RecordedCase:
    for harm in harms:
        case = harm.apply(case, index)
    return case


def measure_bisection(scenario: BisectScenario, run_count: int, random: np.random.Generator) -> Counter[str]:
    """Return the totals over `run_count` failed gates."""
    totals: Counter[str] = Counter()
    expected_edits = set().union(*_TRIGGERS[scenario.cause])
    while totals["runs"] < run_count:
        if not (result := simulate_bisection(scenario, random)):
            continue
        diagnosis, gate_call_count = result
        ranked_edits = [evidence.edit for evidence in (*diagnosis.causes, *diagnosis.suspects)]
        named_edits = set(ranked_edits[: len(diagnosis.causes)])
        totals.update(
            runs=1,
            right=named_edits == expected_edits,
            innocent=bool(named_edits - expected_edits),
            leading=bool(expected_edits.intersection(ranked_edits[:1])),
            interaction=bool(diagnosis.interactions),
            residual=diagnosis.residual_p_value is not None,
            calls=diagnosis.probe_count / gate_call_count,
        )
    return totals


class AblateScenario(NamedTuple):
    """The parameters of a simulated ablation of eight rules. Its repr seeds the benchmark."""

    noise_model: NoiseModel
    reached_case_count: int
    has_effects: bool = False
    """Whether one rule brings a third of its cases' findings, and one adds 0.7 false positives to each review."""


ABLATE_SCENARIOS = [
    *(AblateScenario(model, 50) for model in NOISE_MODELS),
    *(AblateScenario(model, count) for model in ("together", "real") for count in (2, 12)),
    *(AblateScenario(model, count, True) for model in ("together", "erratic", "real") for count in (12, 50)),
]


def simulate_ablation(scenario: AblateScenario, random: np.random.Generator) -> tuple[list[Effect], float]:
    """Return the effect of each of eight rules that reach the same cases, and their mean trials per case."""
    cases = draw_cases(scenario.noise_model, scenario.reached_case_count, random)
    without_rules = [cases] * EDIT_COUNT
    if scenario.has_effects:
        label_count = sum(len(case.labels) for case in cases)
        recall = sum(case.is_matched.mean(axis=0).sum() for case in cases) / label_count
        lost = draw_recall_harm(cases, np.ones(len(cases), bool), recall / 3, random)
        noise = draw_noise_harm(cases, np.full(len(cases), 0.7), random)
        noisy_cases = [noise.apply(case, index) for index, case in enumerate(cases)]
        weak_cases = [lost.apply(case, index) for index, case in enumerate(noisy_cases)]
        cases, without_rules = noisy_cases, [weak_cases, cases, *[noisy_cases] * (EDIT_COUNT - 2)]
    test = RuleTest(EDIT_COUNT, SETTINGS)
    with_all, effects, trial_total = _draw_counts(cases, test.trial_counts[-1], random), [], 0
    for rule_cases in without_rules:
        without_rule = _draw_counts(rule_cases, test.trial_counts[-1], random)
        for count in test.trial_counts:
            sides = zip(without_rule, with_all, strict=True)
            if (analysis := test.analyze([RuleSample(old[:count], new[:count]) for old, new in sides])).is_final:
                break
        effects.append(analysis.effect)
        trial_total += count
    return effects, trial_total / EDIT_COUNT


def _draw_counts(cases: list[RecordedCase], count: int, random: np.random.Generator) -> list[list[FindingCounts]]:
    rows = []
    for case in cases:
        indices = random.integers(len(case.is_matched), size=count)
        pairs = zip(case.is_matched[indices].sum(axis=1), case.false_positive_counts[indices], strict=True)
        rows.append([FindingCounts(tp, fp, len(case.labels) - tp) for tp, fp in pairs])
    return rows


def measure_ablation(scenario: AblateScenario, run_count: int, random: np.random.Generator) -> Counter[str]:
    expected_effects = ["helps", "hurts"] if scenario.has_effects else ["unclear"] * 2
    expected_effects += ["unclear"] * (EDIT_COUNT - 2)
    totals: Counter[str] = Counter()
    for _ in range(run_count):
        effects, mean_trial_count = simulate_ablation(scenario, random)
        pairs = zip(effects, expected_effects, strict=True)
        has_error = any(effect not in ("unclear", expected) for effect, expected in pairs)
        totals.update(
            errors=has_error, helps=effects[0] == "helps", hurts=effects[1] == "hurts", trials=mean_trial_count
        )
    return totals


def _print_bisect_table(run_count: int, seed: int) -> None:
    rate_names = "right", "innocent", "leading", "interaction", "residual"
    _print_heading("reviewer", "cases", "reach", "cause", "harm", "limit", "runs", *rate_names, "calls / the gate's")
    for scenario in filter(_has_data, BISECT_SCENARIOS):
        count = ceil(run_count * scenario.compute_run_fraction())
        totals = measure_bisection(scenario, count, _create_generator(scenario, seed))
        harm = f"{scenario.harm}, -{scenario.drop * 100:.0f}"
        setup = scenario.noise_model, scenario.case_count, f"{scenario.reach:.0%}", scenario.cause, harm
        rates = (f"{totals[name] / count:.0%}" for name in rate_names)
        _print_row(*setup, f"{2 * scenario.limit_factor}x", count, *rates, f"{totals['calls'] / count:.2f}")


def _print_ablate_table(run_count: int, seed: int) -> None:
    _print_heading("reviewer", "cases per rule", "any wrong effect", "finds helps", "finds hurts", "trials per case")
    for scenario in filter(_has_data, ABLATE_SCENARIOS):
        totals = measure_ablation(scenario, run_count, _create_generator(scenario, seed))
        errors, *powers = (f"{totals[name] / run_count:.1%}" for name in ("errors", "helps", "hurts"))
        _print_row(
            *scenario[:2],
            errors,
            *(powers if scenario.has_effects else ("", "")),
            f"{totals['trials'] / run_count:.1f}",
        )


def _print_heading(*names: str) -> None:
    _print_row(*names)
    _print_row(*["---"] * len(names))


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _has_data(scenario: BisectScenario | AblateScenario) -> bool:
    return scenario.noise_model not in ("real", "tau-bench") or "GOLDGATE_PUBLIC_DATA" in os.environ


def _create_generator(scenario: BisectScenario | AblateScenario, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(scenario).encode())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="simulated commands in each of the main rows")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--only", choices=("bisect", "ablate"))
    arguments = parser.parse_args()
    for name, print_table in (("bisect", _print_bisect_table), ("ablate", _print_ablate_table)):
        if arguments.only in (None, name):
            print_table(arguments.runs, arguments.seed)
            print()


if __name__ == "__main__":
    main()
