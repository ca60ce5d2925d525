"""The search for the edits that cause a regression: adaptive group testing with a sequential randomization test.

A probe is one new trial of a suspect case, in which a fair coin applies or reverts each edit. An edit that has no
effect is independent of the probe's loss, however the case was chosen, so regression to the mean on the cases that the
gate lost cannot implicate it. The evidence against an edit is an e-value: the wealth from betting on its coin, given
the loss. By Ville's inequality it reaches 1 / alpha with a probability of at most alpha, whenever the search stops.
See Shaer, Maman and Romano (2023), https://arxiv.org/abs/2210.00354.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from goldgate.experiments.bisection.effect_model import EffectModel, GatedCase, HypothesisSet, SuspectCase, fit_prior
from goldgate.experiments.bisection.loss_distributions import FloatArray

MAX_SUSPECT_CASES = 48

_MIN_ROUND_SIZE = 6
_ROUND_GROWTH = 1 / 6
_REPEAT_DISCOUNT = 0.4
"""Each probe that a case already has in a round lowers its priority by this much, which spreads the round."""
_MIN_INFORMATION, _MIN_FURTHER_INFORMATION = 0.005, 0.045
"""The search stops when no probe is worth this many nats: before the first cause, and after it."""
_STAKE = 0.95
"""The fraction of the wealth that a bet risks, so that one outlier cannot erase the evidence."""
_INITIAL_WEALTH = np.array([0.45, 0.25, 0.1, 0.2])
"""One account for each betting strategy, and one that starts after the first cause, whose cases cost the others."""
_MIN_SUSPECT_E_VALUE = 2


class Probe(NamedTuple):
    case_index: int
    applied_edits: frozenset[int]


class CauseSearch:
    """Plans rounds of probes, and accumulates the evidence against each edit. At least one case must have an edit."""

    def __init__(self, cases: Sequence[GatedCase], edit_count: int, alpha: float, random: np.random.Generator) -> None:
        self._alpha, self._random = alpha, random
        self._prior, information = fit_prior(cases)
        order = sorted(random.permutation(len(cases)).tolist(), key=lambda index: -information[index])
        self._case_indices = [index for index in order if cases[index].edits][:MAX_SUSPECT_CASES]
        self._cases = [SuspectCase(cases[index]) for index in self._case_indices]
        # A weighted Bonferroni correction gives most of alpha to the edits that reach the most suspect cases.
        weights = np.zeros(edit_count)
        for index in self._case_indices:
            weights[list(cases[index].edits)] += information[index] / len(cases[index].edits)
        self._alpha_weights = weights / weights.sum()
        self._wealth = np.outer(_INITIAL_WEALTH, np.ones(edit_count))
        self.probe_count = 0
        self._model = self._fit_model()

    def compute_p_values(self) -> list[float]:
        """Return each edit's p-value, adjusted for the number of edits and for optional stopping."""
        p_values: list[float] = (1 / np.maximum(self._wealth.sum(axis=0) * self._alpha_weights, 1)).tolist()
        return p_values

    def list_causes(self) -> list[int]:
        p_values = self.compute_p_values()
        return [edit for edit in self._rank_edits() if p_values[edit] <= self._alpha]

    def list_suspects(self) -> list[int]:
        """Return the edits that some evidence points to, strongest first, including the causes."""
        return [edit for edit in self._rank_edits() if self._wealth[:, edit].sum() >= _MIN_SUSPECT_E_VALUE]

    def list_interactions(self) -> list[tuple[int, ...]]:
        """Return the groups of causes that, by the model's estimate, do most of their harm only together."""
        hypotheses, effects = self._model.hypotheses, self._sum_probed_effects()
        is_confirmed = hypotheses.find_within(frozenset(self.list_causes()))
        return [
            group.edits
            for index, group in enumerate(hypotheses.items)
            if len(group.edits) > 1
            and group.needs_all
            and is_confirmed[index]
            and effects[index] > effects[hypotheses.count_members(frozenset(group.edits)) > 0].sum() / 2
        ]

    def list_harmed_cases(self, edit: int) -> dict[int, list[tuple[frozenset[int], float]]]:
        """Return the probes of each case whose harm the model attributes mostly to `edit`, by case index."""
        effects = self._model.effects
        fractions = effects @ self._model.hypotheses.membership[:, edit] / np.maximum(effects.sum(axis=1), 0.25)
        return {
            case_index: case.probes
            for case_index, case, fraction in zip(self._case_indices, self._cases, fractions, strict=True)
            if case.probes and fraction > 0.5
        }

    def estimate_outside_fraction(self) -> float:
        """Return the fraction of the probed cases' harm that seems to be present whichever edits are applied."""
        effects = self._sum_probed_effects()
        return float(effects[0] / max(effects.sum(), 1))

    def plan_round(self, max_probe_count: int) -> list[Probe]:
        """Return the most informative probes about the edits that are not yet causes, or none if the search is over."""
        causes = self.list_causes()
        information = self._model.information @ ~self._model.hypotheses.find_within(frozenset(causes))
        if information.max() < (_MIN_FURTHER_INFORMATION if causes else _MIN_INFORMATION):
            return []
        probes, probe_counts = [], np.zeros(len(information))
        for _ in range(min(max_probe_count, max(_MIN_ROUND_SIZE, int(self.probe_count * _ROUND_GROWTH)))):
            index = int(np.argmax(information / (1 + _REPEAT_DISCOUNT * probe_counts)))
            probe_counts[index] += 1
            applied_edits = frozenset(edit for edit in sorted(self._cases[index].edits) if self._random.random() < 0.5)
            probes.append(Probe(self._case_indices[index], applied_edits))
        return probes

    def add_round(self, probes: Sequence[Probe], losses: Sequence[float]) -> None:
        for (case_index, applied_edits), loss in zip(probes, losses, strict=True):
            index, has_cause = self._case_indices.index(case_index), bool(self.list_causes())
            factors = 1 + _STAKE * (self._model.compute_bets(index, applied_edits, loss) - 1)
            self._wealth[:-1] *= factors
            self._wealth[-1] *= factors[1] if has_cause else 1
            self._wealth.clip(max=1e100, out=self._wealth)
            self._cases[index].probes.append((applied_edits, loss))
        self.probe_count += len(probes)
        self._model = self._fit_model()

    def _rank_edits(self) -> list[int]:
        edits: list[int] = np.argsort(-self._wealth.sum(axis=0) * self._alpha_weights, kind="stable").tolist()
        return edits

    def _fit_model(self) -> EffectModel:
        return EffectModel(self._cases, HypothesisSet(self._rank_edits()), self._prior)

    def _sum_probed_effects(self) -> FloatArray:
        effects: FloatArray = np.array([bool(case.probes) for case in self._cases]) @ self._model.effects
        return effects
