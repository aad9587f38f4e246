"""95% intervals from posterior draws: Jeffreys' intervals for shares, and the Bayesian bootstrap otherwise.

A statistic is computed once on the data and once on each draw. `interval` joins the two into a `Metric`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from auditor.core.measurements import Metric

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

DRAWS = 4000
"""Enough for a 2.5% tail to rest on 100 draws."""
TAIL = 0.025
JEFFREYS = 0.5
"""Jeffreys' prior adds half an observation to each outcome."""
BOOTSTRAP_BLOCKS = 1000
"""Users are exchangeable, so this many random blocks of them give the same spread for less work."""
MIN_SCORED = 30
"""With fewer rows or users than this outside the commonest class, a result is inconclusive."""


def interval(value: ArrayLike, draws: Floats, *, choices: int = 1) -> Metric:
    """Return the value with the percentile interval of its draws, stretched to hold the value.

    Where the best of several `choices` is picked on the same data, each tail is 2.5% / choices (Bonferroni).
    """
    point, draws = float(np.asarray(value)), draws[np.isfinite(draws)]
    if not np.isfinite(point) or not draws.size:
        return Metric()
    tail = TAIL / choices
    low, high = np.quantile(draws, [tail, 1 - tail])
    return Metric(value=point, low=min(low, point), high=max(high, point))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide, giving NaN (which a metric shows as undefined) where the denominator is zero."""
    above, below = np.broadcast_arrays(np.asarray(numerator, float), np.asarray(denominator, float))
    shares = np.full(above.shape, np.nan)
    np.divide(above, below, out=shares, where=below != 0)
    return shares


def advantage(attack: ArrayLike, baseline: ArrayLike) -> Floats:
    """Return (attack - baseline) / (1 - baseline), at least 0: the share of the possible gain achieved."""
    return np.maximum(ratio(np.subtract(attack, baseline), np.subtract(1, baseline)), 0)


def share_draws(hits: ArrayLike, totals: ArrayLike, rng: np.random.Generator) -> Floats:
    """Draw success rates from Jeffreys' posterior, Beta(hits + 1/2, misses + 1/2), along the first axis."""
    right = np.asarray(hits, float)
    return rng.beta(right + JEFFREYS, np.asarray(totals) - right + JEFFREYS, size=(DRAWS, *right.shape))


def total_draws(by_user: Floats, rng: np.random.Generator, draws: int = DRAWS) -> Floats:
    """Draw column totals by the Bayesian bootstrap (Rubin, 1981): each user gets an Exp(1) weight."""
    if len(by_user) > BOOTSTRAP_BLOCKS:
        shuffled = by_user[rng.permutation(len(by_user))]
        starts = np.linspace(0, len(shuffled), BOOTSTRAP_BLOCKS, endpoint=False, dtype=int)
        by_user = np.add.reduceat(shuffled, starts)
    return rng.standard_exponential((draws, len(by_user))) @ by_user


def repeated(outcomes: Floats, rng: np.random.Generator, *, choices: int = 1) -> Metric:
    """Return the mean over n repeats of a random attack, for a figure that cannot exceed 1.

    Each row is one repeat: its figure, then draws of it. The pooled draws span the luck that was seen.
    Each also gets the error of the mean, t s / sqrt n, with t from Student's distribution (n - 1 degrees).
    """
    values, draws = outcomes[:, 0], outcomes[:, 1:].ravel()
    error = values.std(ddof=1) / len(values) ** 0.5
    draws = draws + error * rng.standard_t(len(values) - 1, len(draws))
    return interval(values.mean(), np.minimum(draws, 1), choices=choices)


def class_agreement(
    truth: NDArray[Any], guess: NDArray[Any], rng: np.random.Generator, draws: int
) -> tuple[Floats, Floats]:
    """Return the share that agrees and Cohen's kappa, each as the observed figure followed by its draws.

    Kappa is 1 - (share that differs) / (share that would differ by chance). Draws come from the Dirichlet
    posterior of the confusion matrix.

    The prior is Jeffreys' half a row for each cell of the two commonest classes. Half a row for every cell of
    13 classes would add 78 invented mistakes, and pass a perfect copy.
    """
    classes, codes = np.unique(np.concatenate([truth, guess]), return_inverse=True)
    size = max(len(classes), 2)
    common = np.argsort(-np.bincount(codes, minlength=size), kind="stable")[:2]
    cells, counts = np.unique(codes[: len(truth)] * size + codes[len(truth) :], return_counts=True)
    true, guessed = np.divmod(np.append(cells, common[:, None] * size + common), size)
    posterior = rng.standard_gamma(np.append(counts, [JEFFREYS] * 4), (draws, len(true)))
    weights = np.vstack([np.append(counts, [0] * 4), posterior])
    shares, one_hot = ratio(weights, weights.sum(axis=1, keepdims=True)), np.eye(size)
    differ = shares @ (true != guessed)
    by_chance = 1 - ((shares @ one_hot[true]) * (shares @ one_hot[guessed])).sum(axis=1)
    return 1 - differ, 1 - ratio(differ, by_chance)


def value_agreement(
    truth: Floats, guess: Floats, rng: np.random.Generator, draws: int
) -> tuple[Floats, Floats]:
    """Return R² and Lin's concordance, each as the observed figure followed by its bootstrap draws.

    The concordance is kappa for squared differences: 1 - E(a - b)² / (var a + var b + (mean a - mean b)²).
    """
    if not len(truth):
        return np.full(draws + 1, np.nan), np.full(draws + 1, np.nan)
    a, b = truth - truth.mean(), guess - truth.mean()
    terms = np.column_stack([np.ones_like(a), a, b, a * a, b * b, (a - b) ** 2])
    totals = np.vstack([terms.sum(axis=0), total_draws(terms, rng, draws)])
    mean_a, mean_b, square_a, square_b, error = (totals[:, 1:] / totals[:, :1]).T
    by_chance = square_a + square_b - 2 * mean_a * mean_b
    return 1 - ratio(error, square_a - mean_a**2), 1 - ratio(error, by_chance)


def rank_correlation(a: Floats, b: Floats, rng: np.random.Generator, draws: int) -> Floats:
    """Return Spearman's correlation, followed by its bootstrap draws, in which the ranks stay fixed."""
    x, y = (_centered_ranks(values) for values in (a, b))
    terms = np.column_stack([x * y, x * x, y * y])
    product, square_x, square_y = np.vstack([terms.sum(axis=0), total_draws(terms, rng, draws)]).T
    return ratio(product, np.sqrt(square_x * square_y))


def _centered_ranks(values: Floats) -> Floats:
    """Return ranks with a mean of 0. Equal values share the mean of their ranks."""
    _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((ties.cumsum() - ties / 2 - len(values) / 2)[level])
