"""Count the findings that reports list as lost, on real repeated trials: python -m benchmarks.lost_findings [RUNS].

Each run has 50 cases and goes through the live gate, which decides its number of trials. It reads repeated-trials/
under $GOLDGATE_PUBLIC_DATA. "Large drops" are what a report would list without a test of significance.
"""

import sys
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.gate import SEED, create_generator, load_real_trials
from benchmarks.gate_real_trials import RealScenario, RealTrials
from benchmarks.gate_runner import SETTINGS, run_gate
from goldgate_worker.domain.counts import TrialCounts
from goldgate_worker.gate.catch_changes import has_recall_regressed
from goldgate_worker.gate.catch_rates import CatchCounts, DropThresholdEstimator, is_significant_drop

SCENARIOS = [
    RealScenario("real", 50, recall_drop=drop, baseline_trials=depth, has_severities=True)
    for drop in (0, 0.1)
    for depth in (3, 12)
]


class ListedCounts(NamedTuple):
    large_drops: int
    true_large_drops: int
    lost: int
    true_lost: int
    has_lost: bool
    has_failed_without_lost: bool


def number_labels(real_trials: RealTrials) -> None:
    """Replace each label's severity with its index, so that a trial's counts by severity identify its catches."""
    for model in real_trials.models:
        for key, case in model.items():
            labels = tuple((category, str(index)) for index, (category, _) in enumerate(case.labels))
            model[key] = case._replace(labels=labels)


def count_label_catches(trials: list[TrialCounts], label_index: int) -> tuple[int, int]:
    return int(sum(trial.severities[str(label_index)].tp for trial in trials)), len(trials)


def simulate_run(real_trials: RealTrials, scenario: RealScenario, random: np.random.Generator) -> ListedCounts:
    corpus = real_trials.draw_corpus(scenario, random)
    cases = corpus.draw_run(SETTINGS.max_trials, random)
    outcome, gate = run_gate({"team": cases})
    estimator, drops = DropThresholdEstimator(), []
    for case, recorded in zip(cases, corpus.candidate_cases, strict=True):
        trials = case.candidate[: round(outcome.calls_per_case)]
        catches = [
            CatchCounts(*count_label_catches(case.baseline, index), *count_label_catches(trials, index))
            for index in range(len(recorded.labels))
        ]
        estimator.add_case(catches)
        # A loss is true if none of the recorded trials that the candidate draws from catches the finding.
        is_true = (~recorded.is_matched.any(axis=0)).tolist()
        drops += [entry for entry in zip(catches, is_true, strict=True) if entry[0].is_large_drop]
    has_fallen = bool(outcome.failed_tenants) and has_recall_regressed(gate.decide()[0]["team"].changes)
    max_p_value = estimator.compute_max_p_value(has_fallen)
    lost = [is_true for counts, is_true in drops if is_significant_drop(counts, max_p_value)]
    true_drop_count = sum(is_true for _, is_true in drops)
    return ListedCounts(len(drops), true_drop_count, len(lost), sum(lost), bool(lost), has_fallen and not lost)


def main() -> None:
    run_count = int(sys.argv[1]) if sys.argv[1:] else 200
    real_trials = load_real_trials()
    number_labels(real_trials)
    print(
        "| Change | Baseline trials | Large drops (true) | Lost (true) | Runs with any lost | Failed with none lost |"
    )
    for scenario in SCENARIOS:
        random = create_generator(scenario, SEED)
        runs = [simulate_run(real_trials, scenario, random) for _ in range(run_count)]
        drops, true_drops, lost, true_lost, any_lost, unnamed = map(fmean, zip(*runs, strict=True))
        change = f"recall -{scenario.recall_drop * 100:.0f}" if scenario.recall_drop else "none"
        print(
            f"| {change} | {scenario.baseline_trials} | {drops:.1f} ({true_drops:.1f}) | {lost:.2f} ({true_lost:.2f})"
            f" | {any_lost:.1%} | {unnamed:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
