"""The finite family of distributions from which the effect model draws a case's loss, with and without the harm."""

from collections.abc import Sequence
from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]

LEVEL_COUNT = 10
"""A loss is quantized to this many levels."""

_LEVELS = np.arange(LEVEL_COUNT)
_MAX_GATE_LEVEL = 7
_OUTLIER_PROBABILITY = 0.01


class LossDistributions(NamedTuple):
    """Probability mass functions, indexed by base distribution, harm and level. The first harm is none."""

    log_masses: FloatArray
    harm_priors: FloatArray
    """Alternative priors on the harm of a case, from large harms in few cases to a small one in all."""
    information: FloatArray
    """The mutual information, in nats, between one loss and a fair coin that applies the harm."""
    effects: FloatArray
    """The rise in the mean level."""


class Quantizer(NamedTuple):
    """Maps one case's losses to levels. It leaves small counts as they are."""

    offset: float
    step: float

    @classmethod
    def from_losses(cls, losses: Sequence[float]) -> Quantizer:
        step = max((max(losses) - min(losses)) / (_MAX_GATE_LEVEL - 1), 1)
        return cls(max(min(losses) - step, 0), step)

    def quantize(self, loss: float) -> int:
        return min(max(round((loss - self.offset) / self.step), 0), LEVEL_COUNT - 1)


@cache
def build_distributions() -> LossDistributions:
    bases = np.array(
        [
            *(_build_two_point(low, low + 1, rate) for low in range(3) for rate in (0, 0.15, 0.5, 0.85)),
            *(_build_two_point(0, high, rate) for high in (2, 3) for rate in (0.2, 0.6)),
            *(_build_poisson(mean) for mean in (0.4, 0.8, 1.4, 2.2, 3.5)),
            _build_poisson(1) @ _build_addition(_build_two_point(1, 2, 0)),
        ]
    )
    # Each harm is a transition matrix between levels, with its weight among the harmed cases of a sparse regression.
    diffuse_harms = [(_build_addition(_build_poisson(mean)), 1.0) for mean in (0.15, 0.4, 0.9, 2)]
    harms = [
        (np.eye(LEVEL_COUNT), 0.0),
        *((np.eye(LEVEL_COUNT)[np.maximum(_LEVELS, floor)], 2) for floor in (1, 2, 3)),
        *((_build_addition(_build_two_point(0, 1, rate)), weight) for rate, weight in ((0.5, 2.5), (1, 6))),
        *((_build_addition(_build_two_point(0, rise, 1)), weight) for rise, weight in ((2, 2), (3, 1), (5, 1))),
        *diffuse_harms,
    ]
    harmed = np.stack([bases @ transitions for transitions, _ in harms], axis=1)
    harmed += _OUTLIER_PROBABILITY * (1 / LEVEL_COUNT - harmed)
    unharmed = harmed[:, :1]
    mixture_entropy = _compute_entropy((harmed + unharmed) / 2)
    information = mixture_entropy - (_compute_entropy(harmed) + _compute_entropy(unharmed)) / 2
    weights, one_hot = np.array([weight for _, weight in harms]), np.eye(len(harms))
    sparse_priors = [(1 - rate) * one_hot[0] + rate * weights / weights.sum() for rate in (0.1, 0.25, 0.5, 0.9)]
    diffuse_priors = 0.95 * one_hot[-len(diffuse_harms) :] + 0.05 * sparse_priors[2]
    priors = np.vstack([sparse_priors, diffuse_priors])
    return LossDistributions(np.log(harmed), priors, information, (harmed - unharmed) @ _LEVELS)


def _build_two_point(low: int, high: int, high_probability: float) -> FloatArray:
    masses = np.zeros(LEVEL_COUNT)
    masses[[low, high]] = 1 - high_probability, high_probability
    return masses


def _build_poisson(mean: float) -> FloatArray:
    masses = np.array([mean**level / factorial(level) for level in range(LEVEL_COUNT)])
    return masses / float(masses.sum())


def _build_addition(addend: FloatArray) -> FloatArray:
    """Return the transition matrix that adds a draw from `addend` to a level, up to the highest level."""
    return np.array([np.bincount(np.minimum(level + _LEVELS, LEVEL_COUNT - 1), addend) for level in _LEVELS])


def _compute_entropy(masses: FloatArray) -> FloatArray:
    entropy: FloatArray = -(masses * np.log(masses)).sum(axis=-1)
    return entropy
