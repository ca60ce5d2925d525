"""False alarms, power and cost of the live gate: python -m benchmarks.gate [--gates N] [--only PART].

The reviewers are simulated, or resampled from the real trials in repeated-trials/ under $GOLDGATE_PUBLIC_DATA.
"""

import argparse
import os
import sys
import time
import tracemalloc
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.gate_real_trials import RealScenario, RealTrials
from benchmarks.gate_runner import SETTINGS, SimulationOutcome, find_failed_runs, run_gate
from benchmarks.gate_simulator import Scenario, Simulation
from goldgate_worker.domain.evidence import CaseEvidence
from goldgate_worker.gate.statistics.alpha_spending import compute_deep_baseline_trials
from goldgate_worker.gate.statistics.design import SequentialDesign
from goldgate_worker.gate.statistics.live_gate import LiveGate
from goldgate_worker.gate.statistics.paired import compute_paired_changes
from goldgate_worker.gate.statistics.table import TrialTable, TrialTableBuilder

SEED = 4096
"""The seed of the published results. Tune constants with a different one, given by --seed."""

DEEP_BASELINE_TRIALS = compute_deep_baseline_trials(SETTINGS.max_trials)
REVIEWERS = ("independent", "together", "all or nothing", "erratic")

_RUNS_PER_BASELINE = 200
_SCREENING_RUNS_PER_BASELINE = 40


class Target(NamedTuple):
    min_failure_rate: float = 0
    max_failure_rate: float = 1
    max_calls: float | None = None

    def describe(self, failure_rate: float, calls_per_case: float) -> str:
        parts = [f"at least {self.min_failure_rate:.0%}"] * (self.min_failure_rate > 0)
        parts += [f"at most {self.max_failure_rate:.0%}"] * (self.max_failure_rate < 1)
        parts += [f"{self.max_calls} calls"] * (self.max_calls is not None)
        is_met = self.min_failure_rate <= failure_rate <= self.max_failure_rate
        return ", ".join(parts) + _format_target_suffix(is_met and calls_per_case <= (self.max_calls or np.inf))


UNCHANGED = Target(max_failure_rate=0.05)


class BenchmarkRow(NamedTuple):
    change: str
    scenario: Scenario | RealScenario
    target: Target = Target()


def build_real_rows() -> Iterator[BenchmarkRow]:
    scenario = RealScenario("real", 50)
    yield BenchmarkRow("none", scenario, UNCHANGED._replace(max_calls=1.25))
    yield BenchmarkRow("swap, precision -5 to -12", replace(scenario, swap="precision -5 to -12"), Target(0.7))
    yield BenchmarkRow("recall -10", replace(scenario, recall_drop=0.1))
    yield BenchmarkRow("precision -10", replace(scenario, precision_drop=0.1))
    yield BenchmarkRow("swap, either -10 or more", replace(scenario, swap="either -10 or more"))
    yield BenchmarkRow("swap, both up", replace(scenario, swap="both up"))
    yield BenchmarkRow("none", replace(scenario, cases=12), UNCHANGED)
    yield BenchmarkRow("none, with severities", replace(scenario, has_severities=True), UNCHANGED)
    yield BenchmarkRow("none", RealScenario("tau-bench", 50), UNCHANGED)


def build_deep_baseline_rows() -> Iterator[BenchmarkRow]:
    scenario = RealScenario("real", 50, baseline_trials=DEEP_BASELINE_TRIALS)
    yield BenchmarkRow("none", scenario, UNCHANGED._replace(max_calls=1.25))
    yield BenchmarkRow("swap, precision -5 to -12", replace(scenario, swap="precision -5 to -12"), Target(0.7))
    yield BenchmarkRow("recall -10", replace(scenario, recall_drop=0.1))
    yield BenchmarkRow("precision -10", replace(scenario, precision_drop=0.1))
    simulated_scenario = Scenario("together", 50, baseline_trials=DEEP_BASELINE_TRIALS)
    yield BenchmarkRow("none", simulated_scenario, UNCHANGED)
    yield BenchmarkRow("recall -10", replace(simulated_scenario, recall_drop=0.1), Target(0.93, max_calls=1.8))


def build_margin_rows() -> Iterator[BenchmarkRow]:
    scenario = RealScenario("real", 500, margin=10)
    yield BenchmarkRow("none, --margin 10", scenario, UNCHANGED._replace(max_calls=0.15))
    yield BenchmarkRow("recall -10, --margin 10", replace(scenario, recall_drop=0.1), Target(0.95, max_calls=0.15))
    yield BenchmarkRow("precision -10, --margin 10", replace(scenario, precision_drop=0.1))


def build_power_rows() -> Iterator[BenchmarkRow]:
    targets = {
        ("together", "recall", 3): Target(0.93, max_calls=1.8),
        ("all or nothing", "recall", 3): Target(0.85),
        ("all or nothing", "recall", 12): Target(0.95),
        ("erratic", "precision", 3): Target(0.55),
        ("erratic", "precision", 12): Target(0.7),
    }
    others = [(reviewer, metric, 3) for reviewer in REVIEWERS for metric in ("recall", "precision")]
    for key in dict.fromkeys([*targets, *others]):
        reviewer, metric, baseline_size = key
        scenario = Scenario(reviewer, 50, baseline_trials=baseline_size, **{f"{metric}_drop": 0.1})
        suffix = "" if baseline_size == SETTINGS.baseline_trials else f", {baseline_size} baseline trials"
        yield BenchmarkRow(f"{metric} -10{suffix}", scenario, targets.get(key, Target()))
    yield BenchmarkRow("recall -10, --repeats 3", Scenario("together", 50, recall_drop=0.1, repeats=3))
    yield BenchmarkRow("recall -25", Scenario("together", 12, recall_drop=0.25))
    yield BenchmarkRow("recall -10 in one", Scenario("together", 50, tenants=3, recall_drop=0.1, harmed_tenants=1))


def build_unchanged_rows() -> Iterator[BenchmarkRow]:
    yield from (BenchmarkRow("none", Scenario(name, count), UNCHANGED) for name in REVIEWERS for count in (12, 50))
    yield BenchmarkRow("none", Scenario("together", 12, tenants=3), UNCHANGED)
    yield from (BenchmarkRow("none", Scenario("steady", 12, count), UNCHANGED) for count in (1, 3, 20))
    for case_count, label_count in (50, 61), (77, 230):
        scenario = Scenario("independent", case_count, must_catch_count=label_count)
        yield BenchmarkRow(f"none, {label_count} must_catch labels", scenario, UNCHANGED)


def build_large_tenant_rows() -> Iterator[BenchmarkRow]:
    yield BenchmarkRow("none", RealScenario("real", 500), UNCHANGED)
    yield from (BenchmarkRow("none", Scenario(reviewer, 500), UNCHANGED) for reviewer in REVIEWERS)
    yield BenchmarkRow("recall -10", RealScenario("real", 500, recall_drop=0.1))


def build_sweep_rows() -> Iterator[BenchmarkRow]:
    yield from (BenchmarkRow("none", Scenario(reviewer, 20, tenants=200), UNCHANGED) for reviewer in REVIEWERS[:2])


def build_sweep_power_rows() -> Iterator[BenchmarkRow]:
    sweep = Scenario("together", 20, tenants=200)
    yield BenchmarkRow("recall -2 in all", replace(sweep, recall_drop=0.02), Target(0.9))
    yield BenchmarkRow("recall -25 in one", replace(sweep, recall_drop=0.25, harmed_tenants=1), Target(0.9))


def build_small_tenant_rows() -> Iterator[BenchmarkRow]:
    for case_count in 1, 3:
        scenario = Scenario("together", case_count, tenants=200)
        yield BenchmarkRow("none", scenario, UNCHANGED)
        yield BenchmarkRow("one catches nothing", replace(scenario, recall_drop=1, harmed_tenants=1))


def build_severity_rows() -> Iterator[BenchmarkRow]:
    for reviewer in "independent", "together", "erratic":
        scenario = Scenario(reviewer, 50, has_severities=True)
        yield from (BenchmarkRow("none", replace(scenario, cases=count), UNCHANGED) for count in (12, 50))
    scenario = Scenario("together", 50, has_severities=True)
    yield BenchmarkRow("none", replace(scenario, cases=12, tenants=3), UNCHANGED)
    yield BenchmarkRow("critical swapped for low", replace(scenario, swaps_critical=True))
    yield BenchmarkRow("recall -10", replace(scenario, recall_drop=0.1))
    yield BenchmarkRow("precision -10", replace(scenario, precision_drop=0.1))


ROW_BUILDERS = {
    "real": build_real_rows,
    "deep": build_deep_baseline_rows,
    "margin": build_margin_rows,
    "power": build_power_rows,
    "unchanged": build_unchanged_rows,
    "large": build_large_tenant_rows,
    "severity": build_severity_rows,
    "sweep": build_sweep_rows,
    "sweep-power": build_sweep_power_rows,
    "tiny": build_small_tenant_rows,
}


@cache
def load_real_trials() -> RealTrials:
    if not (data_directory := os.environ.get("GOLDGATE_PUBLIC_DATA")):
        sys.exit("Set GOLDGATE_PUBLIC_DATA to the directory that contains repeated-trials/.")
    return RealTrials(Path(data_directory, "repeated-trials"))


def create_generator(scenario: Scenario | RealScenario, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(scenario).encode())])


def generate_simulations(scenario: Scenario, run_count: int, seed: int) -> Iterator[Simulation]:
    random = create_generator(scenario, seed)
    return (Simulation(scenario, random) for _ in range(run_count))


def simulate_run(scenario: Scenario | RealScenario, random: np.random.Generator) -> SimulationOutcome:
    if isinstance(scenario, Scenario):
        return Simulation(scenario, random).run_packed()
    cases = load_real_trials().draw_corpus(scenario, random).draw_run(SETTINGS.max_trials, random)
    return run_gate({"tenant-0": cases}, SETTINGS.override_margin(scenario.margin))[0]


def report_rows(rows: Iterator[BenchmarkRow], run_count: int, seed: int) -> None:
    print(
        f"\n{run_count} gates per row\n| Reviewer | Tenants x cases | Change | Runs failed | Calls per case | Target |"
    )
    print("|---|---|---|---|---|---|")
    for change, scenario, target in rows:
        random = create_generator(scenario, seed)
        outcomes = [simulate_run(scenario, random) for _ in range(run_count)]
        failure_rate = fmean(_is_failure(outcome, scenario) for outcome in outcomes)
        calls_per_case = fmean(outcome.calls_per_case for outcome in outcomes)
        _print_table_row(
            scenario.reviewer,
            f"{scenario.tenants} x {scenario.cases}",
            change,
            f"{failure_rate:.1%}",
            f"{calls_per_case:.2f}",
            target.describe(failure_rate, calls_per_case),
        )


def report_baselines(baseline_size: int, baseline_count: int, seed: int) -> None:
    """Print the fraction of baselines against which more than 10% of an unchanged reviewer's runs fail."""
    print(
        f"\n{baseline_count} baselines per row\n| Reviewer | Baseline trials | Over 10% | Target |\n|---|---|---|---|"
    )
    for scenario in RealScenario("real", 50), Scenario("together", 50), Scenario("erratic", 50):
        random, deep_scenario = create_generator(scenario, seed), replace(scenario, baseline_trials=baseline_size)
        fraction = fmean(_has_frequent_false_alarms(deep_scenario, random) for _ in range(baseline_count))
        target = "at most 2%" + _format_target_suffix(fraction <= 0.02)
        _print_table_row(scenario.reviewer, baseline_size, f"{fraction:.1%}", target)


def _has_frequent_false_alarms(scenario: Scenario | RealScenario, random: np.random.Generator) -> bool:
    """Draw a baseline and gate unchanged runs against it. It gets all its runs if 2 of the first few fail."""
    if isinstance(scenario, Scenario):
        simulation = Simulation(replace(scenario, tenants=_RUNS_PER_BASELINE, shares_baseline=True), random)
        build_table = simulation.build_table
    else:
        corpus = load_real_trials().draw_corpus(scenario, random)

        def build_table(run_indices: range) -> TrialTable:
            builder = TrialTableBuilder()
            for index in run_indices:
                for case in corpus.draw_run(SETTINGS.max_trials, random):
                    builder.add(f"tenant-{index}", case)
            return builder.build()

    def count_failures(run_indices: range) -> int:
        max_trials = {f"tenant-{index}": SETTINGS.max_trials for index in run_indices}
        return len(find_failed_runs(build_table(run_indices), SequentialDesign(SETTINGS, max_trials, False)))

    failure_count = count_failures(range(_SCREENING_RUNS_PER_BASELINE))
    if failure_count >= 2:
        failure_count += count_failures(range(_SCREENING_RUNS_PER_BASELINE, _RUNS_PER_BASELINE))
    return failure_count > 0.1 * _RUNS_PER_BASELINE


def report_intervals(run_count: int, seed: int) -> None:
    """Print the coverage of recall's intervals, and the power at the stated minimum detectable effect."""
    print("\n| Reviewer | Cases | Gate interval holds | Compare interval holds | Stated drop | Such a drop fails |")
    print("|---|---|---|---|---|---|")
    for scenario in (Scenario(reviewer, cases) for reviewer in ("independent", "together") for cases in (5, 12, 50)):
        gate_changes, paired_changes = [], []
        for simulation in generate_simulations(scenario, run_count, seed):
            gate_changes.append(simulation.run_gate()[1]["tenant-0"].changes[0])
            single_trial_cases = (
                CaseEvidence(case.is_clean, case.baseline[:1], case.candidate[:1])
                for _, case in simulation.build_evidence()
            )
            paired_changes.append(compute_paired_changes(single_trial_cases)[0])
        coverage_rates = (
            fmean(change.interval[0] <= 0 <= change.interval[1] for change in changes)
            for changes in (gate_changes, paired_changes)
        )
        detectable_effect = float(np.median([change.detectable or 1 for change in gate_changes]))
        degraded_simulations = generate_simulations(replace(scenario, recall_drop=detectable_effect), run_count, seed)
        power = fmean(bool(simulation.run_packed().failed_tenants) for simulation in degraded_simulations)
        _print_table_row(
            scenario.reviewer, scenario.cases, *(f"{rate:.1%}" for rate in (*coverage_rates, detectable_effect, power))
        )


def report_speed(seed: int) -> None:
    (sweep,) = generate_simulations(Scenario("together", 20, tenants=200, recall_drop=0.25, harmed_tenants=1), 1, seed)
    start_time = time.process_time()
    sweep.run_gate()
    elapsed_s = time.process_time() - start_time
    target = f"target: under 5 s{_format_target_suffix(elapsed_s < 5)}"
    print(f"\n200 tenants of 20 cases, every round: {elapsed_s:.2f} s ({target})")

    cases = [case for _, case in sweep.build_evidence()]
    start_time = time.process_time()
    _analyze_large_corpus(cases)
    elapsed_s = time.process_time() - start_time
    tracemalloc.start()
    _analyze_large_corpus(cases)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"100,000 cases, one analysis at 3 + 6 trials: {elapsed_s:.1f} s, {peak_mb:.0f} MB at the peak")


def _analyze_large_corpus(cases: list[CaseEvidence]) -> None:
    tenant_names = [f"tenant-{index}" for index in range(200)]
    gate = LiveGate(SETTINGS, dict.fromkeys(tenant_names, SETTINGS.max_trials), is_fixed_sample=False)
    for index in range(100_000):
        gate.add(tenant_names[index // 500], cases[index % len(cases)])
    gate.decide()


def _is_failure(outcome: SimulationOutcome, scenario: Scenario | RealScenario) -> bool:
    """Return whether the run failed. If only one tenant is degraded, the run must fail that tenant."""
    if isinstance(scenario, Scenario) and scenario.harmed_tenants:
        return "tenant-0" in outcome.failed_tenants
    return bool(outcome.failed_tenants) or outcome.pooled_failed


def _format_target_suffix(is_target_met: bool) -> str:
    return "" if is_target_met else ": MISSED"


def _print_table_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=1000, help="runs per row, or baselines per row")
    parser.add_argument("--seed", type=int, default=SEED)
    all_parts = (*ROW_BUILDERS, "baselines", "deep-baselines", "intervals", "speed")
    parser.add_argument("--only", choices=all_parts, action="append", help="a part to run; all by default")
    options = parser.parse_args()
    parts = options.only or all_parts
    for part in parts:
        if part in ROW_BUILDERS:
            report_rows(ROW_BUILDERS[part](), options.gates, options.seed)
    if "baselines" in parts:
        report_baselines(SETTINGS.baseline_trials, options.gates, options.seed)
    if "deep-baselines" in parts:
        report_baselines(DEEP_BASELINE_TRIALS, options.gates, options.seed)
    if "intervals" in parts:
        report_intervals(options.gates, options.seed)
    if "speed" in parts:
        report_speed(options.seed)


if __name__ == "__main__":
    main()
