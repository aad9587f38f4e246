"""All interval arithmetic. A statistic is computed on the data and on draws; `interval` joins the two."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from auditor.core.measurements import Metric

Floats = NDArray[np.float64]

DRAWS = 4000
MIN_SCORED = 30
"""With fewer rows or users than this outside the commonest class, a result is inconclusive."""


def interval(value: ArrayLike, draws: Floats, *, choices: int = 1) -> Metric:
    """The central 95% of the draws, widened (Bonferroni) where the best of `choices` is picked on them."""
    point, draws = float(np.asarray(value)), draws[np.isfinite(draws)]
    if not np.isfinite(point) or not draws.size:
        return Metric()
    tail = 0.025 / choices
    low, high = np.quantile(draws, [tail, 1 - tail])
    return Metric(value=point, low=min(low, point), high=max(high, point))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """NaN, which a metric shows as undefined, where the denominator is zero."""
    above, below = np.broadcast_arrays(np.asarray(numerator, float), np.asarray(denominator, float))
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)


def advantage(attack: ArrayLike, baseline: ArrayLike) -> Floats:
    """How much of the way from the baseline to certainty the attack goes; never below 0."""
    return np.maximum(ratio(np.subtract(attack, baseline), np.subtract(1, baseline)), 0)


def confusion(truth: NDArray[Any], guess: NDArray[Any], classes: int) -> Floats:
    return np.bincount(truth * classes + guess, minlength=classes**2).reshape(classes, classes).astype(float)


def confusion_draws(counts: Floats, rng: np.random.Generator, draws: int = DRAWS) -> Floats:
    """Confusion matrices, as shares, from the Dirichlet posterior.

    The prior weighs as two rows in all, which is Jeffreys' half a cell for two classes. Half a cell for 13
    classes would add 78 invented mistakes, and pass a perfect copy.
    """
    weights = rng.standard_gamma(counts + 2 / counts.size, size=(draws, *counts.shape))
    return ratio(weights, weights.sum(axis=(-2, -1), keepdims=True))


def agreement(confusions: Floats) -> Floats:
    return ratio(np.trace(confusions, axis1=-2, axis2=-1), confusions.sum(axis=(-2, -1)))


def kappa(confusions: Floats) -> Floats:
    by_chance = (confusions.sum(-1) * confusions.sum(-2)).sum(-1) / confusions.sum(axis=(-2, -1)) ** 2
    return ratio(agreement(confusions) - by_chance, 1 - by_chance)


def share_draws(hits: ArrayLike, totals: ArrayLike, rng: np.random.Generator) -> Floats:
    """Shares of independent trials under Jeffreys' prior; draws run along the first axis."""
    right = np.asarray(hits, float)
    return rng.beta(right + 0.5, np.asarray(totals) - right + 0.5, size=(DRAWS, *right.shape))


def total_draws(by_user: Floats, rng: np.random.Generator) -> Floats:
    """Column totals under a Bayesian bootstrap of the rows, each a user or a random block of users."""
    blocks = 1000  # users are exchangeable, so blocks of them give the same spread for less work
    if len(by_user) > blocks:
        shuffled = by_user[rng.permutation(len(by_user))]
        by_user = np.add.reduceat(shuffled, np.linspace(0, len(shuffled), blocks, endpoint=False, dtype=int))
    return rng.standard_exponential((DRAWS, len(by_user))) @ by_user
