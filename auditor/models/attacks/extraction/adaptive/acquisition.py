"""Choose the next queries: uncertainty sampling, led by the rows that reduce the variance most."""

import numpy as np

from auditor.models.attacks.extraction.adaptive.gaussian_process import Posterior
from auditor.models.attacks.extraction.adaptive.likelihoods import label_likelihood
from auditor.models.attacks.extraction.strategy import Array

# Tuned on the development tables of `benchmarks.art`.
SHORTLIST = 192
"""The candidates whose joint covariance is computed."""
MAX_GREEDY = 40
"""Past this many rows in a round, picking each greedily gains no more than nearness to the boundary does."""
NOISE_FLOOR = 1e-3
"""As a share of the mean posterior variance."""
MAX_Z = 8
"""Normal tails beyond this underflow."""


def choose_queries(posterior: Posterior, pool: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` indices into the pool: a sample near the copy's boundary, most informative first."""
    process, margins = posterior.process, np.zeros(len(pool))
    if len(process.api.classes) > 1:
        second, first = np.sort(process.predict_scores(pool), axis=1)[:, -2:].T
        # Where labels near the boundary are randomised, the edge of that zone may tell more.
        steepest, _ = max(label_likelihood(process.api).items(), key=lambda step: step[1])
        margins = np.abs((first - second) / (process.scale * 2**0.5) - abs(steepest))
    # Gumbel noise makes the order a sample, weighted by a normal density around the boundary.
    order = np.argsort((margins / posterior.typical_error) ** 2 / 2 - rng.gumbel(size=len(pool)))
    shortlist = order[:SHORTLIST]
    best = _reduce_variance(posterior, pool[shortlist], margins[shortlist], min(count, MAX_GREEDY))
    return np.append(order[best], np.delete(order, best))[:count]


def _reduce_variance(posterior: Posterior, inputs: Array, margins: Array, count: int) -> list[int]:
    """Greedily pick the rows that remove most posterior variance from rows that may change class.

    Row j gains sum_i stake_i C_ij^2 / C_jj, where C is the posterior covariance and the stake is the density
    of row i's margin at zero. A label counts by its Fisher information, phi(z)^2 / (Phi(z) Phi(-z)).
    """
    from scipy.special import log_ndtr

    covariance = posterior.covariance(inputs)
    noise = posterior.process.noise + NOISE_FLOOR * np.abs(covariance.diagonal()).mean()
    variance = covariance.diagonal().clip(0) + noise
    z = (margins / np.sqrt(variance)).clip(max=MAX_Z)
    stakes = np.exp(-(z**2) / 2) / np.sqrt(variance)
    information = np.ones_like(z)
    if posterior.process.api.output == "label":
        information = np.exp(-(z**2) - log_ndtr(z) - log_ndtr(-z)) / (2 * np.pi)
    chosen: list[int] = []
    for _ in range(count):
        variance = covariance.diagonal().clip(0) + noise
        gains = stakes @ np.square(covariance) * information / variance
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        # Once a copy is all but exact, rounding errors would give correlations above 1.
        shared = (covariance[best] / variance[best] ** 0.5).clip(-(variance**0.5), variance**0.5)
        covariance -= np.outer(shared * information[best], shared)
    return chosen
