"""The two kernels of the Gaussian-process attack: one for smooth victims, and one for trees.

Each has a main effect, which is linear in some features, and an interaction term. Both learn which features
matter by automatic relevance determination, with MacKay's fixed-point update of the marginal likelihood.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from auditor.models.attacks.extraction.strategy import Array

# Tuned on the development tables of `benchmarks.art`.
MAX_STEPS = 1200
"""All numeric columns share this many thresholds."""
MIN_STEPS_PER_COLUMN, MAX_STEPS_PER_COLUMN = 4, 64
BIAS_INPUT = 0.7
"""The constant input that gives the units of the infinite network a bias."""
RELEVANCE_MEMORY = 0.8
"""A power under 1 fades the relevance found in earlier rounds, so that chance findings do not add up."""
RELEVANCE_STEP = 1.5
CLASS_MEAN_RIDGE = 0.05
"""Added to a column's variance, so that a rare category cannot dominate the direction between classes."""
OWN_SHARE, OTHER_SHARE, PRIOR_SHARE = 0.83, 0.15, 0.02
"""A step's new relevance in one term mixes its updates in both terms and its prior."""
MAX_UPDATE = 4
"""One fixed-point update changes a variance by at most this factor."""


class Kernel(Protocol):
    """A covariance function in two terms: the main effect and the interactions."""

    ROUNDING: ClassVar[float]
    """The relative error to allow for in the main effect's covariances."""

    def expand(self, inputs: Array) -> Array:
        """Return the features that `main_vectors`, `interaction_vectors` and `tune` take."""

    def main_vectors(self, features: Array) -> Array:
        """Return vectors whose inner products are the covariances of the main effect."""

    def interaction_vectors(self, features: Array) -> Array:
        """Return the vectors that `interactions` takes."""

    def interactions(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Return the interactions' covariances and, up to a factor, their slope in the inner product."""

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        """Return the kernel with updated relevances, given a fit's weights and its inverse covariance."""


@dataclass(frozen=True)
class SmoothKernel:
    """A linear model, plus an infinitely wide layer of rectified units.

    The layer is the arc-cosine kernel of degree 1 (Cho and Saul, 2009). For inputs u and v, scaled by
    their relevance, at an angle t: k(u, v) = |u| |v| (sin t + (pi - t) cos t) / pi.
    """

    ROUNDING: ClassVar[float] = 1e-9
    center: Array
    variance: Array
    class_directions: Array
    """Columns by classes: where each class's published means lie from the center."""
    relevance: Array

    def expand(self, inputs: Array) -> Array:
        """Center the inputs."""
        return np.asarray(inputs - self.center)

    def main_vectors(self, features: Array) -> Array:
        """Return the features at unit total variance, and their projections on the class directions."""
        # In double precision, so that a linear victim is copied exactly.
        scaled = features / self.variance.sum() ** 0.5
        return np.hstack([scaled, features @ self.class_directions], dtype=float)

    def interaction_vectors(self, features: Array) -> Array:
        """Return each row's direction, with its length in the last column."""
        scaled = np.hstack([features * self.relevance, np.full_like(features[:, :1], BIAS_INPUT)])
        length = np.linalg.norm(scaled, axis=1, keepdims=True)
        return np.hstack([scaled / length, length])

    def interactions(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Return the arc-cosine kernel, computed in place, and pi - t."""
        import torch  # its arc cosine is five times as fast as NumPy's

        minus_cosine = -a[:, :-1] @ b[:, :-1].T
        minus_cosine.clip(-1, 1, out=minus_cosine)
        supplement = torch.from_numpy(minus_cosine).acos().numpy()
        covariance = np.square(minus_cosine)
        np.sqrt(np.subtract(1, covariance, out=covariance), out=covariance)
        covariance -= np.multiply(supplement, minus_cosine, out=minus_cosine)
        covariance *= a[:, -1:] / np.pi
        covariance *= b[:, -1].copy()
        return covariance, supplement

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        """Update each column's relevance, keeping the scaled inputs at unit total variance."""
        update = _relevance_update(features, slope, weights, precision)
        sizes = (self.relevance**2) ** RELEVANCE_MEMORY * update**RELEVANCE_STEP
        return replace(self, relevance=np.sqrt(sizes / (sizes @ self.variance)))


@dataclass(frozen=True)
class StepKernel:
    """Sums of step functions and of products of up to three, as in an ensemble of shallow trees.

    With the centered steps s_j(x) = [x_column > threshold] - share, the main effect is
    sum_j m_j s_j(x) s_j(y), and the interactions are ((1 + sum_j r_j s_j(x) s_j(y)) / 2)^3.
    """

    ROUNDING: ClassVar[float] = 1e-5
    column: Array
    threshold: Array
    share: Array
    """The share of rows above each threshold."""
    prior: Array
    main_relevance: Array
    interaction_relevance: Array

    def expand(self, inputs: Array) -> Array:
        """Return the centered steps."""
        return np.asarray((inputs[:, self.column] > self.threshold) - self.share)

    def main_vectors(self, features: Array) -> Array:
        """Scale the steps by their relevance for the main effect."""
        return np.asarray(features * np.sqrt(self.main_relevance))

    def interaction_vectors(self, features: Array) -> Array:
        """Scale the steps by their relevance for the interactions."""
        return np.asarray(features * np.sqrt(self.interaction_relevance / 2))

    def interactions(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Return the cubic polynomial kernel, and a third of its slope."""
        inner = a @ b.T
        inner += 0.5
        slope = inner * inner
        return np.multiply(slope, inner, out=inner), slope

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        """Update each step's relevance in both terms."""
        main, joint = (
            _unit_variance(relevance * _relevance_update(features, its_slope, weights, precision), self.share)
            for relevance, its_slope in ((self.main_relevance, 1.0), (self.interaction_relevance, slope))
        )
        # A step that matters in one term may matter in the other, and none is ruled out for good.
        return replace(
            self,
            main_relevance=OWN_SHARE * main + OTHER_SHARE * joint + PRIOR_SHARE * self.prior,
            interaction_relevance=OWN_SHARE * joint + OTHER_SHARE * main + PRIOR_SHARE * self.prior,
        )


def smooth_kernel(sample: Array, groups: Array) -> SmoothKernel:
    """Build the untuned kernel from encoded draws, and the group whose statistics each was drawn from."""
    center, variance = sample.mean(axis=0), sample.var(axis=0) + 1e-6
    means = np.array([sample[groups == group].mean(axis=0) for group in np.unique(groups)], float)
    directions = ((means - means.mean(axis=0)) / (variance + CLASS_MEAN_RIDGE)).T
    directions /= np.sqrt((sample @ directions).var(axis=0).sum()) or 1
    return SmoothKernel(center, variance, directions, np.full_like(center, variance.sum() ** -0.5))


def step_kernel(sample: Array) -> StepKernel:
    """Build the untuned kernel from encoded draws, with thresholds between each column's quantiles."""
    numeric = max((np.ptp(sample, axis=0) > 1).sum(), 1)
    per_column = np.clip(MAX_STEPS // numeric, MIN_STEPS_PER_COLUMN, MAX_STEPS_PER_COLUMN)
    cuts = []
    for quantiles in np.sort(sample, axis=0)[np.linspace(0, len(sample) - 1, per_column, dtype=int)].T:
        levels = np.unique(quantiles.round(2))
        cuts.append((levels[1:] + levels[:-1]) / 2 if len(levels) > 1 else levels)
    sizes = np.array(list(map(len, cuts)))
    column, threshold = np.repeat(np.arange(len(cuts)), sizes), np.concatenate(cuts)
    share = (sample[:, column] > threshold).mean(axis=0, dtype=np.float32)
    # A column with many thresholds weighs no more in all than one with few.
    weight = (np.minimum(sizes, MIN_STEPS_PER_COLUMN) / sizes)[column].astype(np.float32)
    prior = _unit_variance(weight, share)
    return StepKernel(column, threshold, share, prior, prior, prior)


def _relevance_update(features: Array, slope: Array | float, weights: Array, precision: Array) -> Array:
    """Return MacKay's factor for each feature: w' D w / trace(K^-1 D), where D = dK / d relevance."""
    observed, expected = (
        np.einsum("ij,ij->j", (matrix * slope) @ features, features).clip(0) + 1e-9
        for matrix in (weights @ weights.T, precision)
    )
    return np.asarray((observed / expected).clip(1 / MAX_UPDATE, MAX_UPDATE))


def _unit_variance(relevance: Array, share: Array) -> Array:
    return np.asarray(relevance / (relevance @ (share * (1 - share) + 1e-3)))
