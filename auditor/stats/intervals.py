"""All interval arithmetic. A statistic is computed on the data and on draws; `interval` joins the two."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from auditor.core.measurements import Metric

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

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
    shares = np.full(above.shape, np.nan)
    np.divide(above, below, out=shares, where=below != 0)
    return shares


def advantage(attack: ArrayLike, baseline: ArrayLike) -> Floats:
    """How much of the way from the baseline to certainty the attack goes; never below 0."""
    return np.maximum(ratio(np.subtract(attack, baseline), np.subtract(1, baseline)), 0)


def share_draws(hits: ArrayLike, totals: ArrayLike, rng: np.random.Generator) -> Floats:
    """Shares of independent trials under Jeffreys' prior; draws run along the first axis."""
    right = np.asarray(hits, float)
    return rng.beta(right + 0.5, np.asarray(totals) - right + 0.5, size=(DRAWS, *right.shape))


def cell_shares(counts: NDArray[Any], rng: np.random.Generator) -> Floats:
    """The shares of a few cells: on the data in the first row, then from Dirichlet(counts + 1/2)."""
    weights = np.vstack([counts, rng.standard_gamma(counts + 0.5, (DRAWS, len(counts)))])
    return ratio(weights, weights.sum(axis=1, keepdims=True))


def total_draws(by_user: Floats, rng: np.random.Generator, draws: int = DRAWS) -> Floats:
    """Column totals under a Bayesian bootstrap of the rows, each a user or a random block of users."""
    blocks = 1000  # users are exchangeable, so blocks of them give the same spread for less work
    if len(by_user) > blocks:
        shuffled = by_user[rng.permutation(len(by_user))]
        by_user = np.add.reduceat(shuffled, np.linspace(0, len(shuffled), blocks, endpoint=False, dtype=int))
    return rng.standard_exponential((draws, len(by_user))) @ by_user


def repeated(outcomes: Floats, rng: np.random.Generator, *, choices: int = 1) -> Metric:
    """The mean over repeats of a random attack, for a figure that cannot exceed 1.

    Each row is one repeat: its figure, then draws of it. Pooling the draws spans the luck that was seen, and
    Student's t adds how little a few repeats say of their mean.
    """
    values, draws = outcomes[:, 0], outcomes[:, 1:].ravel()
    error = values.std(ddof=1) / len(values) ** 0.5
    draws = draws + error * rng.standard_t(len(values) - 1, len(draws))
    return interval(values.mean(), np.minimum(draws, 1), choices=choices)


def class_agreement(
    truth: NDArray[Any], guess: NDArray[Any], rng: np.random.Generator, draws: int
) -> tuple[Floats, Floats]:
    """The share that agrees and Cohen's kappa: each on the data, then under the Dirichlet posterior.

    The prior is Jeffreys' half a row for each cell of the two commonest classes. Half a row for every cell of
    13 classes would add 78 invented mistakes, and pass a perfect copy.
    """
    classes, codes = np.unique(np.concatenate([truth, guess]), return_inverse=True)
    size = max(len(classes), 2)
    common = np.argsort(-np.bincount(codes, minlength=size), kind="stable")[:2]
    cells, counts = np.unique(codes[: len(truth)] * size + codes[len(truth) :], return_counts=True)
    true, guessed = np.divmod(np.append(cells, common[:, None] * size + common), size)
    posterior = rng.standard_gamma(np.append(counts, [0.5] * 4), (draws, len(true)))
    weights = np.vstack([np.append(counts, [0] * 4), posterior])
    shares, one_hot = ratio(weights, weights.sum(axis=1, keepdims=True)), np.eye(size)
    differ = shares @ (true != guessed)
    by_chance = 1 - ((shares @ one_hot[true]) * (shares @ one_hot[guessed])).sum(axis=1)
    return 1 - differ, 1 - ratio(differ, by_chance)


def value_agreement(
    truth: Floats, guess: Floats, rng: np.random.Generator, draws: int
) -> tuple[Floats, Floats]:
    """R² and Lin's concordance, which is kappa for squared differences: on the data, then bootstrapped."""
    if not len(truth):
        return np.full(draws + 1, np.nan), np.full(draws + 1, np.nan)
    a, b = truth - truth.mean(), guess - truth.mean()
    terms = np.column_stack([np.ones_like(a), a, b, a * a, b * b, (a - b) ** 2])
    totals = np.vstack([terms.sum(axis=0), total_draws(terms, rng, draws)])
    mean_a, mean_b, square_a, square_b, error = (totals[:, 1:] / totals[:, :1]).T
    by_chance = square_a + square_b - 2 * mean_a * mean_b
    return 1 - ratio(error, square_a - mean_a**2), 1 - ratio(error, by_chance)
