"""The adapter between the race, which deals in indices and arrays, and the evaluator."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from goldgate.experiments.evaluator import Evaluator
from goldgate.experiments.tournament.preparation import ExperimentSetup
from goldgate.experiments.tournament.racing import FIRST_CONFIRMATION_TRIAL, TrialBatch
from goldgate.experiments.tournament.scores import FloatArray
from goldgate.experiments.variant_run import CaseKey, TrialKey, TrialResult
from goldgate_worker.domain import Progress, TrialCounts, Usage
from goldgate_worker.util import format_count, format_truncated_list


@dataclass(slots=True)
class VariantTrials:
    """What the summary needs of one variant's trials."""

    counts: dict[CaseKey, list[TrialCounts]] = field(default_factory=lambda: defaultdict(list))
    first_usages: dict[CaseKey, Usage] = field(default_factory=dict)
    """The usage of each case's first review. A provider's prompt cache makes repeats cheaper than real reviews."""
    errors: Counter[str] = field(default_factory=Counter)

    def add_result(self, key: TrialKey, result: TrialResult) -> tuple[float, float, float]:
        """Record one trial, and return its tp, fp and fn, which are NaN if it errored."""
        if result.counts is None:
            self.errors[str(result.error)] += 1
            return np.nan, np.nan, np.nan
        self.counts[key.case].append(result.counts)
        if key.number == 0 and result.trial.answer and result.trial.answer.usage:
            self.first_usages[key.case] = result.trial.answer.usage
        categories = result.counts.categories.values()
        return (
            sum(item.tp for item in categories),
            sum(item.fp for item in categories),
            sum(item.fn for item in categories),
        )


class TrialLog:
    """Executes the race's rounds, and records their trials by variant."""

    def __init__(self, setup: ExperimentSetup, evaluator: Evaluator, progress: Progress) -> None:
        self._setup, self._evaluator, self._progress = setup, evaluator, progress
        self._round_count = 0
        self.variants = [VariantTrials() for _ in setup.runs]

    def run_round(self, batches: Mapping[int, TrialBatch]) -> dict[int, FloatArray]:
        runs, cases = self._setup.runs, self._setup.cases
        requests = {
            runs[variant]: [
                TrialKey(cases[case], number)
                for case, number in zip(batch.cases.tolist(), batch.numbers.tolist(), strict=True)
            ]
            for variant, batch in batches.items()
        }
        self._round_count += 1
        is_confirmation = next(iter(batches.values())).numbers[0] >= FIRST_CONFIRMATION_TRIAL
        self._progress.notice(
            f"{'Confirmation' if is_confirmation else f'Round {self._round_count}'}:"
            f" {format_count(sum(map(len, requests.values())), 'trial')} of"
            f" {format_truncated_list([run.variant.name for run in requests], 3)}"
        )
        results = self._evaluator.evaluate(requests)
        return {
            variant: np.array(
                [self.variants[variant].add_result(*item) for item in results[runs[variant]].items()], float
            )
            for variant in batches
        }
