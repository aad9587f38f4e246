"""What an API's answers say of the victim's hidden scores, as noisy readings of them."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

OFFSETS = (0.0, 0.03, 1.0)
"""Scores are log(probability + offset): logits without an offset, and nearly a forest's votes with 1."""
ZONE = 0.5
"""The margin within which a defence randomises labels. Labels have no scale, so this merely sets the unit."""
FLIP = 1e-3
"""The chance of a label that nothing explains."""
DAMPING = 0.7


@dataclass(frozen=True)
class Belief:
    """Normal beliefs about scores: means (rows by classes), and one variance for each row."""

    mean: Array
    variance: Array


def label_steps(api: Api) -> dict[float, float]:
    """The chance that a class is given rises with its margin in steps: where, and by how much."""
    lie = 1 - api.truth_rate
    return {-ZONE: lie, 0: 1 - 2 * lie, ZONE: lie} if lie else {0: 1}


def read_labels(labels: Array, api: Api, others: Belief) -> Belief:
    """Expectation propagation (Minka 2001): readings that move a belief as far as the labels would.

    `others` is what all other rows say of each row. A label says that its class beats every rival.
    """
    from scipy.special import ndtr

    margins = ((others.mean * labels).sum(axis=1, keepdims=True) - others.mean) / 2**0.5
    places, rises = np.array(list(label_steps(api).items())).T
    z = (margins[..., None] - places) / np.sqrt(others.variance)[:, None, None]
    density = np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5
    weight = (1 - labels) / (ndtr(z) @ rises + FLIP)
    push = density @ rises * weight
    # The share of the variance that the label removes; a label that looks flipped still removes a little.
    gain = np.maximum(push**2 + (z * density) @ rises * weight, 0.1 * push**2).max(axis=1).clip(1e-6, 0.95)
    pull = labels * push.sum(axis=1, keepdims=True) - push
    mean = others.mean + pull * (np.sqrt(others.variance / 2) / gain)[:, None]
    return Belief(mean, others.variance * (1 / gain - 1))


def damped(old: Belief, new: Belief) -> Belief:
    """All labels are read again at once, which would overshoot."""
    a, b = (1 - DAMPING) / old.variance, DAMPING / new.variance
    return Belief((a[:, None] * old.mean + b[:, None] * new.mean) / (a + b)[:, None], 1 / (a + b))


def least_shown(api: Api) -> float:
    """Smaller probabilities are lost to rounding, be it only that of single precision."""
    return 1e-7 if api.decimals is None else max(0.5 * 10.0**-api.decimals, 1e-7)


def read_probabilities(shares: Array, api: Api, offset: float, others: Array) -> Belief:
    """A probability too small to show is only a bound, so there the other rows' opinion stands if lower."""
    least = least_shown(api)
    shown = np.maximum(shares, least) + offset
    scores = np.log(shown)
    rounding = (least**2 / 6 / np.sort(shown, axis=1)[:, -2:] ** 2).sum(axis=1)
    if not offset:
        behind = others - np.take_along_axis(others, shares.argmax(axis=1)[:, None], axis=1)
        opinion = scores.max(axis=1, keepdims=True) + behind
        scores = np.where(shares < least, np.minimum(scores, opinion), scores)
        # An answer that shows one class alone says the less, the further off the others put its rival.
        rounding += (np.log(least) - np.sort(scores, axis=1)[:, -2:][:, 0]).clip(0) ** 2
    return Belief(scores - scores.mean(axis=1, keepdims=True), rounding)


def read_values(values: Array, api: Api) -> Belief:
    return Belief(values, np.full(len(values), 0 if api.decimals is None else 100.0**-api.decimals / 12))


def as_answers(scores: Array, api: Api, offset: float) -> Array:
    """Probabilities, or a regressor's values."""
    if not api.classes:
        return scores
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True) * (1 + scores.shape[1] * offset) - offset)
