"""The losses that boosting minimises, and which of them a regressor was trained on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from auditor.stats.intervals import Floats

Loss = Callable[[Floats], tuple[Floats, Floats]]
"""Given the scores, as candidates by outputs, returns the gradients and Hessians in the same shape.

A constant factor in a library's Hessian only changes the learning rate that the equations seem to have.
"""

TWEEDIE_POWERS = np.linspace(1, 2, 21)
"""From the Poisson loss to the gamma loss."""
HUBER_DELTA = 0.9
"""LightGBM's default."""
MAX_LOG_SCORE = 50
"""Larger scores are no logarithms, and their exponential would overflow."""


def label_scales(labels: Floats) -> Iterator[Floats]:
    """Yield a regressor's labels on each scale that it may have been fitted to."""
    yield labels
    if labels.min() > -1:
        yield np.log1p(labels)
    if labels.min() > 0:
        yield np.log(labels)


def possible_losses(labels: NDArray[Any]) -> list[Loss]:
    """Return the losses that suit these labels, the commonest first."""
    if labels.dtype.kind != "f":
        return [partial(_cross_entropy, labels[:, None])]
    column = labels[:, None]
    losses: list[Loss] = [partial(_huber, targets, np.inf) for targets in label_scales(column)]
    losses.append(partial(_huber, column, HUBER_DELTA))
    return losses + [partial(_tweedie, column, power) for power in TWEEDIE_POWERS if labels.min() >= 0]


def _cross_entropy(labels: NDArray[Any], scores: Floats) -> tuple[Floats, Floats]:
    outputs = scores.shape[1]
    fitted = expit(scores) if outputs == 1 else softmax(scores, axis=1)
    return fitted - (labels == (np.arange(outputs) if outputs > 1 else 1)), fitted * (1 - fitted)


def _huber(labels: Floats, delta: float, scores: Floats) -> tuple[Floats, Floats]:
    """With an infinite `delta`, this is the squared error."""
    return (scores - labels).clip(-delta, delta), np.ones_like(scores)


def _tweedie(labels: Floats, power: float, scores: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(scores.clip(-MAX_LOG_SCORE, MAX_LOG_SCORE))
    fitted, observed = mean ** (2 - power), labels * mean ** (1 - power)
    return fitted - observed, (2 - power) * fitted + (power - 1) * observed
