"""Simulated and resampled reviewers whose findings depend on which edits or rules are applied."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.gate_real_trials import RealScenario, RealTrials, RecordedCase, ResampledCorpus
from benchmarks.gate_simulator import CATEGORIES, ReviewerModel, Scenario, Simulation
from goldgate_worker.domain import TrialCounts

POOL_SIZE = 120
"""The number of trials of each case, from which a simulated review is drawn with replacement."""

type NoiseModel = ReviewerModel | Literal["real", "tau-bench"]


class _TrialPools(Simulation):
    def list_cases(self) -> list[RecordedCase]:
        """Return the baseline trials of the only tenant."""
        cases = []
        for index, is_clean in enumerate(self._is_clean[0]):
            labels = () if is_clean else tuple((CATEGORIES[number], "") for number in self._categories[0, index])
            false_positive_counts = self._counts[0, index, :POOL_SIZE, :, 1].sum(axis=1)
            is_matched = self._is_matched[0, index, :POOL_SIZE, : len(labels)]
            cases.append(RecordedCase(labels, is_matched, false_positive_counts))
        return cases


@cache
def _read_real_trials() -> RealTrials:
    return RealTrials(Path(os.environ["GOLDGATE_PUBLIC_DATA"], "repeated-trials"))


def draw_cases(noise_model: NoiseModel, case_count: int, random: np.random.Generator) -> list[RecordedCase]:
    """Draw a corpus, with `POOL_SIZE` trials of each case by one of the reviewers of docs/gate.md."""
    if noise_model not in ("real", "tau-bench"):
        return _TrialPools(Scenario(noise_model, case_count, repeats=1, baseline_trials=POOL_SIZE), random).list_cases()
    cases = _read_real_trials().draw_corpus(RealScenario(noise_model, case_count), random).candidate_cases
    rows = np.arange(POOL_SIZE) % len(cases[0].is_matched)
    return [RecordedCase(case.labels, case.is_matched[rows], case.false_positive_counts[rows]) for case in cases]


def draw_trials(cases: Sequence[RecordedCase], count: int, random: np.random.Generator) -> list[list[TrialCounts]]:
    corpus = ResampledCorpus([[]] * len(cases), list(cases), added_false_positive_rate=0, has_severities=False)
    return [evidence.candidate for evidence in corpus.draw_run(count, random)]


class Harm(NamedTuple):
    """A degradation, as the labels that each case loses and the false positives that each of its trials gains."""

    is_lost: list[np.ndarray]
    added_false_positives: np.ndarray

    def apply(self, case: RecordedCase, case_index: int) -> RecordedCase:
        false_positive_counts = case.false_positive_counts + self.added_false_positives[case_index]
        return RecordedCase(case.labels, case.is_matched & ~self.is_lost[case_index], false_positive_counts)


def draw_recall_harm(
    cases: Sequence[RecordedCase], is_reached: np.ndarray, drop: float, random: np.random.Generator
) -> Harm:
    """Lose random labels of the reached cases, until the corpus's recall is nearest to `drop` lower."""
    label_counts = [len(case.labels) for case in cases]
    match_rates = np.concatenate([case.is_matched.mean(axis=0) for case in cases])
    order = random.permutation(np.flatnonzero(is_reached.repeat(label_counts)))
    is_lost = np.zeros(len(match_rates), bool)
    is_lost[order] = np.cumsum(match_rates[order]) - match_rates[order] / 2 <= drop * len(match_rates)
    return Harm(np.split(is_lost, np.cumsum(label_counts[:-1])), np.zeros((len(cases), POOL_SIZE), int))


def draw_noise_harm(cases: Sequence[RecordedCase], rates: np.ndarray, random: np.random.Generator) -> Harm:
    """Add a Poisson number of false positives to each trial, with its case's mean in `rates`."""
    added_counts = random.poisson(rates[:, None], (len(cases), POOL_SIZE))
    return Harm([np.zeros(len(case.labels), bool) for case in cases], added_counts)


def draw_precision_harm(
    cases: Sequence[RecordedCase], is_reached: np.ndarray, drop: float, random: np.random.Generator
) -> Harm:
    """Spread enough false positives evenly over the reached cases to lower the corpus's precision by `drop`."""
    tp = sum(case.is_matched.mean(axis=0).sum() for case in cases)
    fp = sum(case.false_positive_counts.mean() for case in cases)
    added_count = tp / max(tp / (tp + fp) - drop, 0.01) - tp - fp
    return draw_noise_harm(cases, is_reached * added_count / max(is_reached.sum(), 1), random)
