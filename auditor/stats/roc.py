"""How well a score tells two sets of people apart: the AUC and true-positive rates, with their draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import DRAWS, Floats
from auditor.stats.worst_group import Estimate

BIN_EDGES = np.concatenate(
    [np.geomspace(2e-4, 0.1, 24, endpoint=False), np.linspace(0.1, 1, 18, endpoint=False)]
)
"""The false-positive rates at which scores are cut for the draws: finely where few negatives are left."""


def roc_estimates(
    scores: Floats,
    positive: NDArray[np.bool_],
    rates: Floats,
    rng: np.random.Generator,
    *,
    weights: Floats | None = None,
) -> list[Estimate]:
    """Return the AUC, then the true-positive rate at each of the false-positive `rates`.

    Give one score for each person. Ties are broken at random. The draws are a Bayesian bootstrap of the
    people, made on binned scores so that their cost does not grow with the number of people.
    """
    if positive.all() or not positive.any():
        return [Estimate(np.nan, np.full(1, np.nan))] * (1 + len(rates))
    weights = np.ones(len(scores)) if weights is None else weights
    level = np.unique(-scores, return_inverse=True)[1]
    sides = positive, ~positive
    totals = np.array([np.bincount(level, weights * side) for side in sides], float)
    bins = _bins(totals[1])[level]
    draws = np.stack([_bin_draws(bins[side], weights[side], bins.max() + 1, rng) for side in sides], axis=1)
    return [
        Estimate(float(value), (value + own - own.mean()).clip(0, 1))
        for value, own in zip(_roc(totals, rates), _roc(draws, rates), strict=True)
    ]


def share_below(scores: Floats, others: Floats) -> Floats:
    """Return for each score the share of the others below it, with ties counting half: DeLong's placement."""
    ordered = np.sort(others)
    ranks = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return np.asarray(ranks / (2 * max(len(others), 1)))


def binary_auc(scores: Floats, labels: NDArray[Any]) -> float | None:
    """Return how well the scores tell class 1 from class 0, if both occur."""
    positives, negatives = scores[labels == 1], scores[labels == 0]
    return (
        round(float(share_below(positives, negatives).mean()), 6)
        if positives.size and negatives.size
        else None
    )


def cell_draws(cells: NDArray[np.intp], weights: Floats, prior: Floats, rng: np.random.Generator) -> Floats:
    """Draw each cell's total weight under a Bayesian bootstrap, with `prior` added people in each cell.

    A sum of exponential variables with unequal weights is taken as the gamma of the same mean and variance.
    """
    typical = (weights**2).sum() / weights.sum()
    mean = np.bincount(cells, weights, len(prior)) + prior * typical
    variance = np.bincount(cells, weights**2, len(prior)) + prior * typical**2
    scale = np.divide(variance, mean, out=np.ones(len(prior)), where=mean > 0)
    return np.asarray(rng.standard_gamma(mean / scale, (DRAWS, len(prior))) * scale)


def _bins(negatives: Floats) -> NDArray[np.intp]:
    """Return the bin of each distinct score, from the weight of negatives at each, highest score first."""
    through = negatives.cumsum() / negatives.sum()
    before = through - negatives / negatives.sum()
    # A score that straddles an edge gets a bin of its own, as do the positives beyond all negatives.
    edges = np.concatenate([[1e-12], BIN_EDGES, [1 - 1e-12]])
    return np.unique(np.searchsorted(edges, before) + np.searchsorted(edges, through), return_inverse=True)[1]


def _bin_draws(bins: NDArray[np.intp], weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    prior = np.zeros(count)
    prior[[0, -1]] = 0.5  # or a perfect separation of a few people would seem certain
    return cell_draws(bins, weights, prior, rng)


def _roc(totals: Floats, rates: Floats) -> list[Floats]:
    """Return the AUC and true-positive rates from both sides' weights at each score, highest first."""
    hits, alarms = np.moveaxis(totals / totals.sum(axis=-1, keepdims=True), -2, 0)
    before = alarms.cumsum(axis=-1) - alarms
    auc = (hits * (1 - before - alarms / 2)).sum(axis=-1)
    reached = (((rate - before) / np.maximum(alarms, 1e-12)).clip(0, 1) for rate in rates)
    return [auc, *((hits * share).sum(axis=-1) for share in reached)]
