"""Measure how much recall a series of small drops loses before the gate fails, with an update after each pass.

By default the trials go directly to the gate's analysis and to `decide_reference`. With --end-to-end, every gate and
every update is a whole `goldgate.run` on a temporary project. The `real` reviewer needs GOLDGATE_PUBLIC_DATA.

    python -m benchmarks.drift --reviewer together
    python -m benchmarks.drift --series 100 --step 0       # the false-alarm rate along a series of updates
"""

import argparse
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import goldgate
from benchmarks.gate_real_trials import RealTrials, RecordedCase
from benchmarks.gate_runner import SETTINGS, run_gate
from goldgate_worker.domain.counts import FindingCounts, TrialCounts
from goldgate_worker.domain.evidence import CaseEvidence
from goldgate_worker.gate import compute_deep_baseline_trials
from goldgate_worker.gate.reference import UpdateEvidence, decide_reference
from tests.support.projects import Project, build_finding, build_label, build_new_file_diff

CASE_COUNT = 50
STEP_COUNT = 10
MIN_REAL_RECALL = 0.25


class SimulatedReviewer:
    """A reviewer that resamples each case's recorded trials, and then drops each finding that it has lost."""

    active: SimulatedReviewer

    def __init__(self, cases: list[RecordedCase], random: np.random.Generator) -> None:
        self.cases, self._random = cases, random
        self.label_counts = [len(case.labels) for case in cases]
        self._probabilities = np.concatenate([case.is_matched.mean(axis=0) for case in cases])
        self._loss_order = random.permutation(len(self._probabilities))
        self.set_loss(0)

    def set_loss(self, points: float) -> None:
        """Lower the expected recall by exactly `points`, by losing findings in a fixed random order."""
        ordered = self._probabilities[self._loss_order]
        remaining = np.clip(np.cumsum(ordered) - points / 100 * len(ordered), 0, ordered)
        retention = np.empty_like(ordered)
        retention[self._loss_order] = np.divide(remaining, ordered, out=np.zeros_like(ordered), where=ordered > 0)
        self._retention_by_case = np.split(retention, np.cumsum(self.label_counts)[:-1])

    def draw_trials(self, case_index: int, count: int) -> Iterator[tuple[list[bool], int]]:
        """Yield the match flags and the number of false positives of `count` trials."""
        case = self.cases[case_index]
        indices = self._random.integers(len(case.is_matched), size=count)
        is_retained = self._random.random((count, len(case.labels))) < self._retention_by_case[case_index]
        is_matched = case.is_matched[indices] & is_retained
        yield from zip(is_matched.tolist(), case.false_positive_counts[indices].tolist(), strict=True)

    def draw_counts(self, trial_count: int) -> list[list[TrialCounts]]:
        """Return the counts of `trial_count` trials of each case."""
        return [
            [build_counts(sum(flags), fp, len(flags)) for flags, fp in self.draw_trials(index, trial_count)]
            for index in range(len(self.cases))
        ]


@cache
def build_counts(tp: int, fp: int, label_count: int) -> TrialCounts:
    return TrialCounts({"": FindingCounts(tp, fp, label_count - tp, tp)})


async def review(request: dict[str, str]) -> list[dict[str, object]]:
    [(flags, false_positive_count)] = SimulatedReviewer.active.draw_trials(int(request["title"]), 1)
    return [
        build_finding(line=line) for line, is_found in enumerate(flags + [True] * false_positive_count, 1) if is_found
    ]


def draw_together_cases(random: np.random.Generator) -> list[RecordedCase]:
    """Draw the reviewer that docs/gate.md calls `together`, as 500 recorded trials per case."""
    return [
        RecordedCase((("", ""),) * 3, random.random((500, 1)) < random.beta(0.4, 0.4, 3), random.poisson(rate, 500))
        for rate in random.gamma(1, 1, CASE_COUNT)
    ]


def read_real_models() -> list[list[RecordedCase]]:
    """Return the labelled cases of each real model that has enough cases, and enough recall to lose."""
    models = RealTrials(Path(os.environ["GOLDGATE_PUBLIC_DATA"], "repeated-trials")).models
    return [
        cases
        for cases in ([case for case in model.values() if case.labels] for model in models)
        if len(cases) >= CASE_COUNT and np.hstack([case.is_matched for case in cases]).mean() >= MIN_REAL_RECALL
    ]


def run_series(reviewer: SimulatedReviewer, step_points: float, resets_reference: bool) -> Iterator[bool]:
    """Yield whether the gate fails after each step, and then update the baseline."""
    deep_size = compute_deep_baseline_trials(SETTINGS.max_trials)
    reference = previous = reviewer.draw_counts(deep_size)
    for step in range(1, STEP_COUNT + 1):
        reviewer.set_loss(step * step_points)
        sides = zip(reference, reviewer.draw_counts(SETTINGS.max_trials), strict=True)
        has_failed = bool(run_gate({"t": [CaseEvidence(False, *trials) for trials in sides]})[0].failed_tenants)
        yield has_failed
        recorded = reviewer.draw_counts(SETTINGS.baseline_trials)
        cases = [UpdateEvidence(False, *trials) for trials in zip(reference, previous, recorded, strict=True)]
        if has_failed or resets_reference or decide_reference(cases, SETTINGS) != "keep":
            added_trials = reviewer.draw_counts(deep_size - SETTINGS.baseline_trials)
            reference = recorded = [[*first, *added] for first, added in zip(recorded, added_trials, strict=True)]
        previous = recorded


def run_series_end_to_end(reviewer: SimulatedReviewer, step_points: float, resets_reference: bool) -> Iterator[bool]:
    SimulatedReviewer.active = reviewer
    with TemporaryDirectory() as directory:
        project = Project(Path(directory))
        for case_index, label_count in enumerate(reviewer.label_counts):
            labels = [build_label(lines=[line, line]) for line in range(1, label_count + 1)]
            diff = build_new_file_diff(lines=label_count)
            project.write_case(f"t/{case_index}", labels, diff=diff, title=str(case_index))
        config = project.write_config(
            reviewer={"kind": "python", "function": f"{__name__}:review"}, scoring={"match": "location"}
        )
        for step in range(1, STEP_COUNT + 1):
            update = goldgate.run(config=config, live=True, update_baseline=True, reset_reference=resets_reference)
            assert update.verdict == "pass", update
            reviewer.set_loss(step * step_points)
            yield goldgate.run(config=config, live=True).verdict == "regression"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--reviewer", choices=("together", "real"), default="together")
    parser.add_argument("--step", type=float, default=1.5, help="points of recall lost in each step")
    parser.add_argument("--reset-reference", action="store_true", help="replace the reference in every update")
    parser.add_argument("--end-to-end", action="store_true")
    arguments = parser.parse_args()
    models = read_real_models() if arguments.reviewer == "real" else []
    run = run_series_end_to_end if arguments.end_to_end else run_series
    failure_count, losses = 0, []
    for seed in range(arguments.series):
        random = np.random.default_rng(seed)
        if models:
            model = models[seed % len(models)]
            cases = [model[index] for index in random.choice(len(model), CASE_COUNT, replace=False)]
        else:
            cases = draw_together_cases(random)
        failures = run(SimulatedReviewer(cases, random), arguments.step, arguments.reset_reference)
        if arguments.step:
            losses.append(next((step * arguments.step for step, failed in enumerate(failures, 1) if failed), math.inf))
        else:
            failure_count += sum(failures)
    if arguments.step:
        median, ninetieth = np.quantile(losses, [0.5, 0.9], method="inverted_cdf")
        print(f"Points lost, including the step that fails: median {median:g}, 90th percentile {ninetieth:g}")
        print("Series by points lost:", {loss: losses.count(loss) for loss in sorted(set(losses))})
    else:
        print(f"{failure_count:,} of {arguments.series * STEP_COUNT:,} gates failed")


if __name__ == "__main__":
    main()
