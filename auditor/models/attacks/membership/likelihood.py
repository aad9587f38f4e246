"""Likelihood ratios between the shadows that saw a person and those that did not.

This is online LiRA (Carlini et al., arXiv:2112.03570), changed in two ways so that it needs few shadows: the
variances are shrunk towards their mean, and Student's t replaces the normal distribution.
"""

from dataclasses import dataclass

import numpy as np

from auditor.models.candidates.pool import Mask
from auditor.stats.intervals import Floats

PRIOR_SHADOWS = 2
"""How many shadows' worth of weight the variance over all people has in each person's own."""
POOLING = 4
"""How many shadows' worth of weight a person's joint variance has in their in and out variances."""
DEGREES_OF_FREEDOM = 10
MAIN_FIGURES = 6
"""The first figures of the `evidence` suffice for a learner that has few examples."""
TINY = 1e-12


@dataclass(frozen=True)
class Comparison:
    """One model's figure for each person against the shadows' figures."""

    log_ratio: Floats
    z_in: Floats
    z_out: Floats
    mean_out: Floats
    gap: Floats
    """How much higher the shadows' figure is when they saw the person."""
    separation: Floats
    """The gap in standard deviations."""
    residuals: Floats
    """Shadows by people: each shadow's figure less the mean of its own side."""


def compare(own: Floats, shadows: Floats, seen: Mask) -> Comparison:
    """Compare a figure for each person with the shadows' figures; `seen` marks who was in each shadow."""
    sides = np.array([seen, ~seen])
    counts = sides.sum(axis=1)
    means = (shadows * sides).sum(axis=1) / counts
    residuals = shadows - np.where(seen, means[0], means[1])
    squares, free = (residuals**2 * sides).sum(axis=1), len(shadows) - 2
    overall = squares.sum(axis=0).mean() / free + TINY
    joint = (squares.sum(axis=0) + PRIOR_SHADOWS * overall) / (free + PRIOR_SHADOWS)
    variances = (squares + POOLING * joint) / (counts - 1 + POOLING)
    z = (own - means) / np.sqrt(variances)
    log_densities = (
        -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(z**2 / DEGREES_OF_FREEDOM) - np.log(variances) / 2
    )
    gap = means[0] - means[1]
    separation = gap / np.sqrt(variances.sum(axis=0))
    return Comparison(log_densities[0] - log_densities[1], z[0], z[1], means[1], gap, separation, residuals)


def evidence(own: Floats, shadows: Floats, seen: Mask) -> Floats:
    """Return people by figures: all that one model's answers say about each person, given the shadows'.

    `own` holds the margins and then summaries of the surroundings, each with a value for every person, and
    `shadows` holds the same for each shadow.
    """
    margin, *around = (compare(own[at], shadows[:, at], seen) for at in range(len(own)))
    # Take out of the margin the noise that the surroundings predict, by least squares over all people.
    noise = np.array([each.residuals.ravel() for each in around])
    slopes = np.linalg.lstsq(noise @ noise.T, noise @ margin.residuals.ravel())[0]
    mix = np.concatenate([[1], -slopes])
    denoised = compare(mix @ own, mix @ shadows, seen)
    figures = [
        denoised.z_out,
        margin.log_ratio,
        margin.z_in,
        margin.z_out,
        margin.mean_out,
        margin.separation,
    ]
    figures += [own[0], margin.gap, denoised.log_ratio, denoised.z_in, denoised.separation]
    return np.column_stack(
        [*figures, *(each.z_out for each in around), *(each.separation for each in around)]
    )
