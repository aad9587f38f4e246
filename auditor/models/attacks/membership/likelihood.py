"""Likelihood ratios between the shadows that saw a person and those that did not.

This is online LiRA (Carlini et al., arXiv:2112.03570), changed in two ways so that it needs few shadows: the
variances are shrunk towards those of similar people, and Student's t replaces the normal distribution.
"""

from dataclasses import dataclass

import numpy as np

from auditor.models.candidates.margins import quantile_ranks
from auditor.models.candidates.record import Mask
from auditor.stats.intervals import Floats

LEVELS = 16
"""People are sorted into this many bins by the shadows' mean figure, on which its variance depends."""
SHAPE_PRIOR, SCALE_PRIOR = 15, 2
"""How many shadows' worth of weight a bin has in the ratio of a person's two variances, and in their size."""
DEGREES_OF_FREEDOM = 5
VARIANCE_FLOOR = 1e-3
"""As a share of the mean variance, for figures on which all shadows agree."""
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
    variances = _shrunk_variances((residuals**2 * sides).sum(axis=1), counts - 1, means.mean(axis=0))
    z = (own - means) / np.sqrt(variances)
    log_densities = (
        -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(z**2 / DEGREES_OF_FREEDOM) - np.log(variances) / 2
    )
    gap = means[0] - means[1]
    separation = gap / np.sqrt(variances.sum(axis=0))
    return Comparison(log_densities[0] - log_densities[1], z[0], z[1], means[1], gap, separation, residuals)


def _shrunk_variances(squares: Floats, free: Floats, level: Floats) -> Floats:
    """Return each person's in and out variances, from sums of squares with `free` degrees of freedom."""
    bins = (quantile_ranks(level, level) * LEVELS).astype(int)
    usual = np.array([np.bincount(bins, own)[bins] for own in squares / free]) / np.bincount(bins)[bins]
    usual += VARIANCE_FLOOR * usual.mean() + TINY
    scale = ((squares / usual).sum(axis=0) + SCALE_PRIOR) / (free.sum(axis=0) + SCALE_PRIOR)
    return np.asarray((squares + SHAPE_PRIOR * usual * scale) / (free + SHAPE_PRIOR))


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
