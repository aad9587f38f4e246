"""What an API's answers say of the victim's hidden scores, as noisy readings of them."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

OFFSETS = (0.0, 0.03, 1.0)
"""Scores are log(probability + offset): logits without an offset, and nearly a forest's votes with 1."""
FLIP = 1e-3


@dataclass(frozen=True)
class Belief:
    """Normal beliefs about scores: means (rows by classes), and one variance for each row."""

    mean: Array
    variance: Array


def read_labels(labels: Array, others: Belief) -> Belief:
    """Expectation propagation (Minka 2001): readings that move a belief as far as the labels would.

    `others` is what all other rows say of each row. A label says that its class beats every rival.
    """
    from scipy.special import ndtr

    lead = ((others.mean * labels).sum(axis=1, keepdims=True) - others.mean) / np.sqrt(2 * others.variance)[
        :, None
    ]
    push = (1 - labels) * np.exp(-(lead**2) / 2) / (2 * np.pi) ** 0.5 / (ndtr(lead) + FLIP)
    # The share of the variance that the label removes. A label that looks flipped removes little.
    gain = np.maximum(push * (lead + push), 0.1 * push**2).max(axis=1).clip(1e-6, 0.95)
    pull = labels * push.sum(axis=1, keepdims=True) - push
    return Belief(
        others.mean + pull * (np.sqrt(others.variance / 2) / gain)[:, None], others.variance * (1 / gain - 1)
    )


def read_probabilities(shares: Array, api: Api, offset: float, others: Array) -> Belief:
    """A probability too small to show is only a bound, so there the other rows' opinion stands if lower."""
    least = 1e-7 if api.decimals is None else max(0.5 * 10.0**-api.decimals, 1e-7)
    shown = np.maximum(shares, least) + offset
    scores = np.log(shown)
    if not offset:
        behind = others - np.take_along_axis(others, shares.argmax(axis=1)[:, None], axis=1)
        scores = np.where(
            shares < least, np.minimum(scores, scores.max(axis=1, keepdims=True) + behind), scores
        )
    rounding = (least**2 / 6 / np.sort(shown, axis=1)[:, -2:] ** 2).sum(axis=1)
    return Belief(scores - scores.mean(axis=1, keepdims=True), rounding)


def probabilities(scores: Array, offset: float) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True) * (1 + scores.shape[1] * offset) - offset)
