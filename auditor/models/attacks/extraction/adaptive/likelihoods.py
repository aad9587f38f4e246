"""Turn an API's answers into Gaussian pseudo-observations ("sites") of the victim's hidden scores."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

LOGITS, SOFT_LOGITS, VOTES = OFFSETS = (0.0, 0.03, 1.0)
"""Scores are log(probability + offset): logits without an offset, and nearly a forest's votes with 1."""
ZONE = 0.5
"""The margin within which a defence randomises labels. Labels have no scale, so this merely sets the unit."""
FLOAT32_RESOLUTION = 1e-7

# Tuned on the development tables of `benchmarks.art`.
LABEL_NOISE = 1e-3
"""The chance of a label that the scores do not explain."""
DAMPING = 0.7
"""The weight of the new sites. All are updated at once, which would overshoot without it."""
MIN_GAIN, MAX_GAIN = 1e-6, 0.95
"""Bounds on the share of the cavity's variance that one label removes."""
OUTLIER_GAIN = 0.1
"""A label that looks flipped would get a negative variance, so it keeps this share of its squared pull."""


@dataclass(frozen=True)
class Gaussians:
    """Independent normal distributions of scores: means (rows by classes), and one variance for each row."""

    mean: Array
    variance: Array


def label_likelihood(api: Api) -> dict[float, float]:
    """Return the chance that a class is answered, as a staircase in its margin: {margin: rise}."""
    lie = 1 - api.truth_rate
    return {-ZONE: lie, 0: 1 - 2 * lie, ZONE: lie} if lie else {0: 1}


def label_sites(labels: Array, api: Api, cavity: Gaussians) -> Gaussians:
    """Return the sites of one-hot labels, by one step of expectation propagation (Minka, 2001).

    The cavity is what all other rows say of each row. A label says that its class beats each rival. If the
    margin over a rival, (f_label - f_rival) / sqrt 2, is N(m, v) in the cavity, the label has the likelihood
    Z = sum_k rise_k Phi(z_k) + LABEL_NOISE, with z_k = (m - margin_k) / sqrt v. Matching moments moves the
    mean by a sqrt v and removes the share g = a^2 + sum_k rise_k z_k phi(z_k) / Z of the variance, where
    a = sum_k rise_k phi(z_k) / Z. The site that does so is N(m + a sqrt v / g, v (1 / g - 1)).
    """
    from scipy.special import ndtr

    margins = ((cavity.mean * labels).sum(axis=1, keepdims=True) - cavity.mean) / 2**0.5
    places, rises = np.array(list(label_likelihood(api).items())).T
    z = (margins[..., None] - places) / np.sqrt(cavity.variance)[:, None, None]
    density = np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5
    per_rival = (1 - labels) / (ndtr(z) @ rises + LABEL_NOISE)
    push = density @ rises * per_rival
    gains = np.maximum(push**2 + (z * density) @ rises * per_rival, OUTLIER_GAIN * push**2)
    gain = gains.max(axis=1).clip(MIN_GAIN, MAX_GAIN)  # classes share one variance: the closest rival's
    pull = labels * push.sum(axis=1, keepdims=True) - push
    mean = cavity.mean + pull * (np.sqrt(cavity.variance / 2) / gain)[:, None]
    return Gaussians(mean, cavity.variance * (1 / gain - 1))


def damp_sites(old: Gaussians, new: Gaussians) -> Gaussians:
    """Return the weighted mean of old and new sites in their natural parameters."""
    a, b = (1 - DAMPING) / old.variance, DAMPING / new.variance
    return Gaussians((a[:, None] * old.mean + b[:, None] * new.mean) / (a + b)[:, None], 1 / (a + b))


def smallest_probability(api: Api) -> float:
    """Return the probability below which rounding, or single precision, shows a zero."""
    return FLOAT32_RESOLUTION if api.decimals is None else max(0.5 * 10.0**-api.decimals, FLOAT32_RESOLUTION)


def probability_sites(shares: Array, api: Api, offset: float, expected: Array) -> Gaussians:
    """Return centered log(probability + offset), with the API's rounding as its variance.

    A probability too small to show is only an upper bound on its logit. There the score that the other rows
    predict, `expected`, stands if it is lower.
    """
    least = smallest_probability(api)
    shown = np.maximum(shares, least) + offset
    scores = np.log(shown)
    rounding = (least**2 / 6 / np.sort(shown, axis=1)[:, -2:] ** 2).sum(axis=1)
    if offset == LOGITS:
        behind = expected - np.take_along_axis(expected, shares.argmax(axis=1)[:, None], axis=1)
        predicted = scores.max(axis=1, keepdims=True) + behind
        scores = np.where(shares < least, np.minimum(scores, predicted), scores)
        # The further below the bound the runner-up is predicted to be, the less this answer tells.
        rounding += (np.log(least) - np.sort(scores, axis=1)[:, -2:][:, 0]).clip(0) ** 2
    return Gaussians(scores - scores.mean(axis=1, keepdims=True), rounding)


def value_sites(values: Array, api: Api) -> Gaussians:
    """Return a regressor's values, with the variance of uniform rounding: step^2 / 12."""
    return Gaussians(values, np.full(len(values), 0 if api.decimals is None else 100.0**-api.decimals / 12))


def scores_to_answers(scores: Array, api: Api, offset: float) -> Array:
    """Return the probabilities that scores stand for, or a regressor's values unchanged."""
    from scipy.special import softmax

    if not api.classes:
        return scores
    return np.asarray(softmax(scores, axis=1) * (1 + scores.shape[1] * offset) - offset)
