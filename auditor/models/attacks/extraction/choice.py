"""Which rows to ask about next."""

import numpy as np

from auditor.models.attacks.extraction.process import Fit
from auditor.models.attacks.extraction.strategy import Array

SHORTLIST = 256
PLANNED = 64
"""Past this many rows in a round, planning each gains no more than nearness to the boundary does."""
WIDE = 1.0


def choose(fit: Fit, pool: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices into the pool: a sample near the substitute's boundary, led by the most telling rows."""
    process = fit.process
    margins = np.zeros(len(pool))
    if len(process.api.classes) > 1:
        second, first = np.sort(process.scores(pool), axis=1)[:, -2:].T
        margins = (first - second) / (process.scale * 2**0.5)
    # Gumbel noise makes the order a sample, weighted by a bell around the boundary.
    order = np.argsort((margins / fit.spread / WIDE) ** 2 / 2 - rng.gumbel(size=len(pool)))
    shortlist = order[:SHORTLIST]
    planned = _most_telling(fit, pool[shortlist], margins[shortlist], min(count, PLANNED))
    return np.append(order[planned], np.delete(order, planned))[:count]


def _most_telling(fit: Fit, inputs: Array, margins: Array, count: int) -> list[int]:
    """One by one, the row whose answer would remove most of the doubt about rows that may change class."""
    from scipy.special import log_ndtr

    doubt = fit.doubt(inputs)
    noise = fit.process.amplitudes[2] + 1e-3 * np.abs(doubt.diagonal()).mean()
    variance = doubt.diagonal().clip(0) + noise
    z = margins / np.sqrt(variance)
    stakes = np.exp(-(z**2 - (z**2).min()) / 2) / np.sqrt(variance)
    # A label tells this share of what the score itself would.
    told = np.exp(-(z**2) - log_ndtr(z) - log_ndtr(-z)) / (2 * np.pi)
    told = told if fit.process.api.output == "label" else np.ones_like(z)
    chosen: list[int] = []
    for _ in range(count):
        worth = told / (doubt.diagonal().clip(0) + noise)
        gains = stakes @ np.square(doubt) * worth
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        doubt -= np.outer(doubt[best] * worth[best], doubt[best])
    return chosen
