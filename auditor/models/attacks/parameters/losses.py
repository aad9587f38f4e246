"""The losses that boosting minimises, and which of them a regressor was trained on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from auditor.stats.intervals import Floats

Loss = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Given the scores and what a round of trees adds to them, returns the gradients and Hessians.

All four are candidates by outputs. A constant factor in a library's Hessian only changes the learning rate
that the equations seem to have.
"""

TWEEDIE_POWERS = np.linspace(1, 2, 21)
"""From the Poisson loss to the gamma loss."""
HUBER_DELTA = 0.9
"""LightGBM's default."""
MAX_LOG_SCORE = 50
"""Larger scores are no logarithms, and their exponential would overflow."""
QUANTILES = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
TIE = 1e-5
"""A residual this close to a quantile is that quantile, relative to the labels' size."""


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
    losses += [partial(_huber, column, HUBER_DELTA), partial(_pseudo_huber, column)]
    return losses + [partial(_tweedie, column, power) for power in TWEEDIE_POWERS if labels.min() >= 0]


def quantile_losses(labels: Floats, scores: Floats, leaf: NDArray[np.int32], steps: Floats) -> Iterator[Loss]:
    """Yield the quantile losses that best explain a second tree. At 0.5, that is the absolute error.

    Each of its leaves would hold the learning rate times a quantile of the members' residuals. `scores`,
    `leaf` and `steps` are of the members, who come first among the `labels`.
    """
    _, first = np.unique(leaf, return_index=True)
    for targets in label_scales(labels):
        residuals = targets[: len(leaf)] - scores
        quantiles = np.array([np.quantile(residuals[leaf == each], QUANTILES) for each in leaf[first]])
        with np.errstate(all="ignore"):
            rates = np.median(steps[first, None] / quantiles, axis=0)
            errors = np.nan_to_num(abs(quantiles - steps[first, None] / rates).mean(axis=0), nan=np.inf)
        for at in (at for at in np.argsort(errors)[:2] if 0 < rates[at] < np.inf):
            for rate in (rates[at], float(f"{rates[at]:.1g}"), float(f"{rates[at]:.2g}")):
                yield partial(_pinball, targets[:, None], QUANTILES[at], rate)


def _pinball(
    labels: Floats, level: float, rate: float, scores: Floats, steps: Floats
) -> tuple[Floats, Floats]:
    """Take the gradient after the full step, where it sums to about 0. The Hessian marks the kink."""
    excess = scores + steps / rate - labels
    side = np.sign(excess) * (abs(excess) > TIE * abs(labels).mean())
    return (side + 1) / 2 - level, 1 - abs(side)


def _cross_entropy(labels: NDArray[Any], scores: Floats, _steps: Floats) -> tuple[Floats, Floats]:
    outputs = scores.shape[1]
    fitted = expit(scores) if outputs == 1 else softmax(scores, axis=1)
    return fitted - (labels == (np.arange(outputs) if outputs > 1 else 1)), fitted * (1 - fitted)


def _huber(labels: Floats, delta: float, scores: Floats, _steps: Floats) -> tuple[Floats, Floats]:
    """With an infinite `delta`, this is the squared error."""
    return (scores - labels).clip(-delta, delta), np.ones_like(scores)


def _pseudo_huber(labels: Floats, scores: Floats, _steps: Floats) -> tuple[Floats, Floats]:
    root = np.hypot(scores - labels, 1)
    return (scores - labels) / root, root**-3


def _tweedie(labels: Floats, power: float, scores: Floats, _steps: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(scores.clip(-MAX_LOG_SCORE, MAX_LOG_SCORE))
    fitted, observed = mean ** (2 - power), labels * mean ** (1 - power)
    return fitted - observed, (2 - power) * fitted + (power - 1) * observed
