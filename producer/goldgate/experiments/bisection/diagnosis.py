"""The policy of a bisection: search among the edits, and test whether the regression remains without any of them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from goldgate.experiments.bisection.effect_model import GatedCase
from goldgate.experiments.bisection.search import CauseSearch, Probe
from goldgate_worker.gate import SampleSizes, compute_p_value

type ProbeRunner = Callable[[Sequence[Probe]], Sequence[float] | None]
"""Returns the loss of each probe, or None if any has no score."""

_MIN_PROBE_LIMIT = 24
"""Naming one edit among eight takes at least eight probes, even from a deterministic reviewer."""
_MIN_PROBES_FOR_OUTSIDE_FRACTION = 12
_SUSPICIOUS_OUTSIDE_FRACTION, _DOMINANT_OUTSIDE_FRACTION = 0.45, 0.7
_MAX_RESIDUAL_PROBES, _MAX_RESIDUAL_PROBES_PER_CASE = 300, 6
_MIN_WORSE_LOSS = 0.5
_MAX_FURTHER_P_VALUE = 0.5


class WorseTrialCounts(NamedTuple):
    """How many trials were worse than their case's baseline, of how many."""

    worse_count: int
    trial_count: int


class EditEvidence(NamedTuple):
    edit: int
    p_value: float
    case_indices: list[int]
    applied: WorseTrialCounts
    reverted: WorseTrialCounts


@dataclass(slots=True)
class Diagnosis:
    is_complete: bool = True
    causes: list[EditEvidence] = field(default_factory=list)
    suspects: list[EditEvidence] = field(default_factory=list)
    interactions: list[tuple[int, ...]] = field(default_factory=list)
    residual_p_value: float | None = None
    """Set if the regression is significant with every revertible edit reverted."""
    probe_count: int = 0


def compute_probe_limit(gate_trial_count: int) -> int:
    return max(2 * gate_trial_count, _MIN_PROBE_LIMIT)


def diagnose_regression(
    cases: Sequence[GatedCase],
    run_probes: ProbeRunner,
    *,
    edit_count: int,
    alpha: float,
    max_probe_count: int,
    seed: int,
) -> Diagnosis:
    """Search for the causes among `edit_count` edits, of which at least one reaches a case.

    The probability of naming any edit that has no effect is at most `alpha`, and so is that of a false residual.
    """
    random, diagnosis = np.random.default_rng(seed), Diagnosis()
    search, has_tested_residual = CauseSearch(cases, edit_count, alpha, random), False
    while (remaining_count := max_probe_count - diagnosis.probe_count) > 0:
        outside_fraction = search.estimate_outside_fraction() * (search.probe_count >= _MIN_PROBES_FOR_OUTSIDE_FRACTION)
        if diagnosis.residual_p_value is not None and outside_fraction > _DOMINANT_OUTSIDE_FRACTION:
            break
        is_residual_round = outside_fraction > _SUSPICIOUS_OUTSIDE_FRACTION and not has_tested_residual
        if is_residual_round:
            probes = _plan_residual_probes(cases, min(remaining_count, max_probe_count // 2), random)
        elif not (probes := search.plan_round(remaining_count)):
            break
        diagnosis.probe_count += len(probes)
        if (losses := run_probes(probes)) is None:
            diagnosis.is_complete, diagnosis.residual_p_value = False, None
            break
        if is_residual_round:
            has_tested_residual, p_value = True, _test_residual(cases, probes, losses)
            diagnosis.residual_p_value = p_value if p_value <= alpha else None
        else:
            search.add_round(probes, losses)
    causes = search.list_causes() if diagnosis.is_complete else []
    diagnosis.causes = [_collect_evidence(search, cases, edit) for edit in causes]
    suspects = (_collect_evidence(search, cases, edit) for edit in search.list_suspects() if edit not in causes)
    # Once a cause explains the regression, weak evidence against another edit is most likely chance.
    diagnosis.suspects = [suspect for suspect in suspects if not causes or suspect.p_value < _MAX_FURTHER_P_VALUE]
    diagnosis.interactions = search.list_interactions() if causes else []
    return diagnosis


def _plan_residual_probes(cases: Sequence[GatedCase], max_count: int, random: np.random.Generator) -> list[Probe]:
    """Plan trials with every edit reverted, on the cases that have the highest losses in the gate.

    These are compared with the baseline, so the choice must not depend on it: cases that were chosen for a good
    baseline would look worse in any later trial.
    """
    indices = [index for index in random.permutation(len(cases)).tolist() if any(cases[index].gate_losses)]
    indices.sort(key=lambda index: -fmean(cases[index].gate_losses))
    count = min(max_count, _MAX_RESIDUAL_PROBES, _MAX_RESIDUAL_PROBES_PER_CASE * len(indices))
    return [Probe(index, frozenset()) for index in islice(cycle(indices), count)]


def _test_residual(cases: Sequence[GatedCase], probes: Sequence[Probe], losses: Sequence[float]) -> float:
    """Return the p-value of the gate's permutation test of `losses` against the baseline."""
    losses_by_case: dict[int, list[float]] = defaultdict(list)
    for probe, loss in zip(probes, losses, strict=True):
        losses_by_case[probe.case_index].append(loss)
    rows: dict[SampleSizes, list[list[float]]] = defaultdict(list)
    for index, case_losses in losses_by_case.items():
        baseline_losses = cases[index].baseline_losses
        rows[SampleSizes(len(baseline_losses), len(case_losses))].append([*baseline_losses, *case_losses])
    return compute_p_value({sizes: np.array(size_rows, float) for sizes, size_rows in rows.items()})


def _collect_evidence(search: CauseSearch, cases: Sequence[GatedCase], edit: int) -> EditEvidence:
    case_indices, applied_flags, reverted_flags = [], [], []
    for index, probes in sorted(search.list_harmed_cases(edit).items()):
        threshold = fmean(cases[index].baseline_losses) + _MIN_WORSE_LOSS
        applied_flags += (flags := [loss >= threshold for applied_edits, loss in probes if edit in applied_edits])
        reverted_flags += [loss >= threshold for applied_edits, loss in probes if edit not in applied_edits]
        case_indices += [index] * any(flags)
    applied, reverted = (WorseTrialCounts(sum(flags), len(flags)) for flags in (applied_flags, reverted_flags))
    return EditEvidence(edit, search.compute_p_values()[edit], case_indices, applied, reverted)
