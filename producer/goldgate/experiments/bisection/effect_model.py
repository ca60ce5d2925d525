"""A Bayesian model of which edits raise the loss of each case. It selects probes and sizes bets, and decides nothing.

Each case has a base distribution of losses, a harm that shifts that distribution, and a hypothesis about the edits that
trigger the harm. The cases share a Dirichlet prior on the hypotheses, so what one case reveals applies to the others.
A poor fit costs statistical power, and cannot raise the error rate of the search.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goldgate.experiments.bisection.loss_distributions import LEVEL_COUNT, FloatArray, Quantizer, build_distributions

type BoolArray = NDArray[np.bool_]

_BASE_PSEUDOCOUNT = 10
_DIRICHLET_CONCENTRATION = 1.5
_EXPLORATION_WEIGHT = 0.2
"""The fraction of a case's prior that ignores the other cases, so that a second cause is still looked for."""
_FOCUS = 0.7
"""The fraction of the prior that the second strategy moves to the hypotheses that contain the edit."""
_ITERATION_COUNT = 10
_MAX_COMBINED_EDITS = 5
_PRIOR_BY_SIZE = np.array([0.1, 0.75, 0.12, 0.03])
"""The prior of all the hypotheses with 0, 1, 2 and 3 edits."""


class Hypothesis(NamedTuple):
    """The edits that trigger a harm. With none, its cause is outside the edits, and every new trial has it."""

    edits: tuple[int, ...]
    needs_all: bool = True
    """Whether the harm needs all of the edits. Otherwise any one is enough."""


class HypothesisSet:
    """Each single edit, each small combination of the leading edits, and a cause outside the edits."""

    def __init__(self, ranked_edits: Sequence[int]) -> None:
        leaders = sorted(ranked_edits[:_MAX_COMBINED_EDITS])
        groups = [*combinations(leaders, 2), *combinations(leaders, 3)]
        self.items = [
            Hypothesis(()),
            *(Hypothesis((edit,)) for edit in sorted(ranked_edits)),
            *(Hypothesis(group, needs_all) for group in groups for needs_all in (True, False)),
        ]
        self.membership = np.zeros((len(self.items), len(ranked_edits)), int)
        for row, hypothesis in zip(self.membership, self.items, strict=True):
            row[list(hypothesis.edits)] = 1
        self._sizes = self.membership.sum(axis=1)
        self.thresholds = np.array([len(item.edits) if item.needs_all else 1 for item in self.items])
        """How many of each hypothesis's edits must be applied to trigger the harm."""
        self.prior: FloatArray = _PRIOR_BY_SIZE[self._sizes] / np.bincount(self._sizes)[self._sizes]

    def count_members(self, edits: frozenset[int]) -> NDArray[np.int_]:
        """Return, for each hypothesis, how many of its edits are in `edits`."""
        counts: NDArray[np.int_] = self.membership[:, sorted(edits)].sum(axis=1)
        return counts

    def find_within(self, edits: frozenset[int]) -> BoolArray:
        """Return a mask of the hypotheses whose edits are all in `edits`."""
        return np.equal(self.count_members(edits), self._sizes)


class GatedCase(NamedTuple):
    """The losses that the gate saw in one case, and the indices of the revertible edits that reach it."""

    edits: frozenset[int]
    baseline_losses: Sequence[float]
    gate_losses: Sequence[float]

    def count_levels(self) -> tuple[tuple[int, ...], ...]:
        """Return the histograms of the baseline's and of the gate's quantized losses."""
        quantize = self.build_quantizer().quantize
        sides = [*map(quantize, self.baseline_losses)], [*map(quantize, self.gate_losses)]
        return tuple(tuple(map(levels.count, range(LEVEL_COUNT))) for levels in sides)

    def build_quantizer(self) -> Quantizer:
        return Quantizer.from_losses([*self.baseline_losses, *self.gate_losses])


class SuspectCase:
    """A gated case, with the applied edits and the loss of each of its probes."""

    def __init__(self, case: GatedCase) -> None:
        self.edits, self.quantizer = case.edits, case.build_quantizer()
        self.probes: list[tuple[frozenset[int], float]] = []
        self._histograms = np.array(case.count_levels())

    def compute_likelihoods(self, hypotheses: HypothesisSet) -> FloatArray:
        """Return the relative likelihood by hypothesis, base and harm. Without probes, one row stands for all."""
        harmed_counts, total_counts = self._histograms[1:], self._histograms.sum(axis=0)
        for applied_edits, loss in self.probes:
            histogram = np.eye(LEVEL_COUNT)[self.quantizer.quantize(loss)]
            is_harmed = hypotheses.count_members(applied_edits) >= hypotheses.thresholds
            harmed_counts, total_counts = harmed_counts + np.outer(is_harmed, histogram), total_counts + histogram
        return _compute_likelihoods(harmed_counts, total_counts)


def fit_prior(cases: Sequence[GatedCase]) -> tuple[FloatArray, FloatArray]:
    """Estimate the prior on bases and harms from the gate's trials (empirical Bayes).

    Returns that prior, and the information that one probe of each case is expected to give.
    """
    distributions, histograms = build_distributions(), [case.count_levels() for case in cases]
    case_counts = Counter(histograms)
    likelihoods = np.concatenate([_compute_likelihoods(np.array(key[1:]), np.sum(key, axis=0)) for key in case_counts])
    weights, priors, log_evidence = np.array(list(case_counts.values())), [], []
    for harm_prior in distributions.harm_priors:
        base_likelihoods = likelihoods @ harm_prior
        base_prior = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
        for _ in range(_ITERATION_COUNT):
            base_counts = weights @ _normalize(base_likelihoods * base_prior) + _BASE_PSEUDOCOUNT / len(base_prior)
            base_prior = base_counts / base_counts.sum()
        priors.append(np.outer(base_prior, harm_prior))
        log_evidence.append(weights @ np.log(base_likelihoods @ base_prior))
    prior = np.average(priors, axis=0, weights=np.exp(np.array(log_evidence) - max(log_evidence)))
    information = np.tensordot(likelihoods, prior * distributions.information) / np.tensordot(likelihoods, prior)
    information_by_histogram = dict(zip(case_counts, information, strict=True))
    return prior, np.array([information_by_histogram[key] for key in histograms])


class EffectModel:
    """The posterior, given the trials so far. Its arrays are indexed by case and hypothesis."""

    def __init__(self, cases: Sequence[SuspectCase], hypotheses: HypothesisSet, prior: FloatArray) -> None:
        self.hypotheses = hypotheses
        self._cases, self._prior = cases, prior
        distributions, shape = build_distributions(), (len(cases), len(hypotheses.items))
        unharmed, (harmed, information, effects) = np.zeros((len(cases), 1)), np.zeros((3, *shape))
        measures = np.array([distributions.information.ravel(), distributions.effects.ravel()])
        for index, case in enumerate(cases):
            joint = case.compute_likelihoods(hypotheses) * prior
            unharmed[index], harmed[index] = joint[0, :, 0].sum(), joint[..., 1:].sum(axis=(1, 2))
            information[index], effects[index] = measures @ joint.reshape(len(joint), -1).T
        is_applicable = np.array([hypotheses.find_within(case.edits) for case in cases])
        is_probed = np.array([[bool(case.probes)] for case in cases])
        own_priors = _normalize(hypotheses.prior * is_applicable)
        # Collapsed variational Bayes: each case's prior counts the hypotheses of the other cases.
        counts = np.zeros(shape)
        for _ in range(_ITERATION_COUNT):
            other_counts = np.maximum(counts.sum(axis=0) - counts, 0) * is_applicable
            priors = _normalize(other_counts + _DIRICHLET_CONCENTRATION * own_priors)
            priors += _EXPLORATION_WEIGHT * (own_priors - priors)
            weights = priors / (unharmed + (priors * harmed).sum(axis=1, keepdims=True))
            counts = weights * harmed * is_probed
        self._hypothesis_priors = priors
        self.information: FloatArray = weights * information
        """The expected information of one more probe, split by the hypothesis that it would be evidence for."""
        self.effects: FloatArray = weights * effects
        """The expected rise in the case's loss, split by the hypothesis that explains it."""

    def compute_bets(self, case_index: int, applied_edits: frozenset[int], loss: float) -> FloatArray:
        """Return, by strategy and edit, the probability of `loss` divided by its mean over both states of the edit.

        If an edit has no effect and a fair coin sets its state, this ratio has an expectation of 1, whatever the model.
        The strategies assume that the edit is the only cause, that it is probably among the causes, and nothing.
        """
        hypotheses, case, priors = self.hypotheses, self._cases[case_index], self._hypothesis_priors[case_index]
        joint = case.compute_likelihoods(hypotheses) * self._prior
        masses = np.exp(build_distributions().log_masses[..., case.quantizer.quantize(loss)])
        if_harmed, if_unharmed = np.tensordot(joint, masses), joint.sum(axis=2) @ masses[:, 0]
        membership, counts = hypotheses.membership.T, hypotheses.count_members(applied_edits)
        is_applied = np.isin(np.arange(len(membership)), list(applied_edits))[:, None]
        flipped_counts = counts + np.where(is_applied, -membership, membership)
        own_priors = priors * membership
        sole_priors = own_priors * (membership.sum(axis=0) == 1)
        strategies = np.array([1e-9, 1 - _FOCUS, 1])[:, None, None] * priors + np.array(
            [_normalize(sole_priors), _FOCUS * _normalize(own_priors), 0 * own_priors]
        )
        observed, flipped = (
            (strategies * np.where(applied_counts >= hypotheses.thresholds, if_harmed, if_unharmed)).sum(axis=2)
            for applied_counts in (counts, flipped_counts)
        )
        bets: FloatArray = 2 * observed / (observed + flipped)
        return bets


def _compute_likelihoods(harmed_counts: NDArray[np.number], total_counts: NDArray[np.number]) -> FloatArray:
    """Return the likelihood by row of `harmed_counts`, base and harm, scaled to a maximum of 1."""
    log_masses = build_distributions().log_masses
    harmed_terms = (harmed_counts @ log_masses.reshape(-1, LEVEL_COUNT).T).reshape(-1, *log_masses.shape[:2])
    log_likelihoods = harmed_terms + ((total_counts - harmed_counts) @ log_masses[:, 0].T)[..., None]
    likelihoods: FloatArray = np.exp(np.maximum(log_likelihoods - log_likelihoods.max(), -200))
    return likelihoods


def _normalize(rows: FloatArray) -> FloatArray:
    normalized: FloatArray = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)
    return normalized
