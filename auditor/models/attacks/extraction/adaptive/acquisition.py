"""Which rows to ask about next."""

import numpy as np

from auditor.models.attacks.extraction.adaptive.gaussian_process import Fit
from auditor.models.attacks.extraction.adaptive.likelihoods import label_steps
from auditor.models.attacks.extraction.strategy import Array

SHORTLIST = 192
PLANNED = 40
"""Past this many rows in a round, planning each gains no more than nearness to the boundary does."""


def choose(fit: Fit, pool: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices into the pool: a sample near the substitute's boundary, led by the most telling rows."""
    process, margins = fit.process, np.zeros(len(pool))
    if len(process.api.classes) > 1:
        second, first = np.sort(process.scores(pool), axis=1)[:, -2:].T
        # Where labels near the boundary are randomised, the edge of that zone may tell more.
        steepest, _ = max(label_steps(process.api).items(), key=lambda step: step[1])
        margins = np.abs((first - second) / (process.scale * 2**0.5) - abs(steepest))
    # Gumbel noise makes the order a sample, weighted by a bell around the boundary.
    order = np.argsort((margins / fit.spread) ** 2 / 2 - rng.gumbel(size=len(pool)))
    shortlist = order[:SHORTLIST]
    planned = _most_telling(fit, pool[shortlist], margins[shortlist], min(count, PLANNED))
    return np.append(order[planned], np.delete(order, planned))[:count]


def _most_telling(fit: Fit, inputs: Array, margins: Array, count: int) -> list[int]:
    """One by one, the row whose answer would remove most of the doubt about rows that may change class."""
    from scipy.special import log_ndtr

    doubt = fit.doubt(inputs)
    noise = fit.process.amplitudes[2] + 1e-3 * np.abs(doubt.diagonal()).mean()
    variance = doubt.diagonal().clip(0) + noise
    z = (margins / np.sqrt(variance)).clip(max=8)
    stakes = np.exp(-(z**2) / 2) / np.sqrt(variance)
    told = np.ones_like(z)
    if fit.process.api.output == "label":  # which tells only this share of what the score itself would
        told = np.exp(-(z**2) - log_ndtr(z) - log_ndtr(-z)) / (2 * np.pi)
    chosen: list[int] = []
    for _ in range(count):
        variance = doubt.diagonal().clip(0) + noise
        gains = stakes @ np.square(doubt) * told / variance
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        # No correlation exceeds 1, though once a copy is all but exact, rounding errors would say so.
        shared = (doubt[best] / variance[best] ** 0.5).clip(-(variance**0.5), variance**0.5)
        doubt -= np.outer(shared * told[best], shared)
    return chosen
