"""Two beliefs about a victim, as kernels that learn which features matter: it is smooth, or it has steps."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from auditor.models.attacks.extraction.strategy import Array

MAX_STEPS = 1200
STEPS_PER_FEATURE = 64


class Kernel(Protocol):
    ROUNDING: ClassVar[float]
    """The relative error to allow for in the main effect's covariances."""

    def expand(self, inputs: Array) -> Array:
        """The features that the other two methods take."""

    def parts(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """Covariances of a main effect and of interactions, and the latter's slope in its inner product."""

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        """A better kernel, given a fit's weights (rows by outputs) and its inverse covariance."""


@dataclass(frozen=True)
class Smooth:
    """A linear model, plus an infinitely wide network of rectified units (the arc-cosine kernel)."""

    ROUNDING: ClassVar[float] = 1e-9
    center: Array
    variance: Array
    leads: Array
    """Directions that the figures for each class point to, columns by classes."""
    relevance: Array

    def expand(self, inputs: Array) -> Array:
        return np.asarray(inputs - self.center)

    def parts(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        u, v = (np.hstack([x * self.relevance, np.full_like(x[:, :1], 0.7)]) for x in (a, b))
        length_u, length_v = np.linalg.norm(u, axis=1)[:, None], np.linalg.norm(v, axis=1)[:, None]
        cosine = ((u / length_u) @ (v / length_v).T).clip(-1, 1)
        angle = np.arccos(-cosine)
        network = np.sqrt(1 - cosine * cosine)
        network += angle * cosine
        network *= length_u / np.pi
        network *= length_v.T
        # In double precision, so that a linear victim is copied exactly.
        u, v = (np.hstack([x / self.variance.sum() ** 0.5, x @ self.leads], dtype=float) for x in (a, b))
        return u @ v.T, network, angle

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        # The power under 1 fades what earlier rounds found, lest chance add up.
        sizes = (self.relevance**2) ** 0.8 * _support(features, slope, weights, precision) ** 1.5
        return replace(self, relevance=np.sqrt(sizes / (sizes @ self.variance)))


@dataclass(frozen=True)
class Steps:
    """Sums of steps and of products of up to three, as in trees, each step with a relevance of its own."""

    ROUNDING: ClassVar[float] = 1e-5
    column: Array
    threshold: Array
    share: Array
    """Of the rows above each threshold."""
    prior: Array
    alone: Array
    together: Array

    def expand(self, inputs: Array) -> Array:
        return np.asarray((inputs[:, self.column] > self.threshold) - self.share)

    def parts(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        inner = _inner(a, b, self.together / 2)
        inner += 0.5
        slope = inner * inner
        return _inner(a, b, self.alone), slope * inner, slope

    def tune(self, features: Array, slope: Array, weights: Array, precision: Array) -> Self:
        alone = _normalised(self.alone * _support(features, 1.0, weights, precision), self.share)
        together = _normalised(self.together * _support(features, slope, weights, precision), self.share)
        # A step that matters in one way may matter in the other, and none is ruled out for good.
        return replace(
            self,
            alone=0.83 * alone + 0.15 * together + 0.02 * self.prior,
            together=0.83 * together + 0.15 * alone + 0.02 * self.prior,
        )


def smooth(sample: Array, groups: Array) -> Smooth:
    """From encoded draws of the population, and the group whose figures each was drawn from."""
    center, variance = sample.mean(axis=0), sample.var(axis=0) + 1e-6
    means = np.array([sample[groups == group].mean(axis=0) for group in np.unique(groups)], float)
    leads = ((means - means.mean(axis=0)) / (variance + 0.05)).T
    leads /= np.sqrt((sample @ leads).var(axis=0).sum()) or 1
    return Smooth(center, variance, leads, np.full_like(center, variance.sum() ** -0.5))


def steps(sample: Array) -> Steps:
    """Thresholds between the quantiles of each column."""
    numeric = max((np.ptp(sample, axis=0) > 1).sum(), 1)
    places = np.linspace(0, len(sample) - 1, np.clip(MAX_STEPS // numeric, 4, STEPS_PER_FEATURE), dtype=int)
    cuts = []
    for quantiles in np.sort(sample, axis=0)[places].T:
        levels = np.unique(quantiles.round(2))
        cuts.append((levels[1:] + levels[:-1]) / 2 if len(levels) > 1 else levels)
    sizes = np.array(list(map(len, cuts)))
    column, threshold = np.repeat(np.arange(len(cuts)), sizes), np.concatenate(cuts)
    share = (sample[:, column] > threshold).mean(axis=0, dtype=np.float32)
    prior = _normalised((np.minimum(sizes, 4) / sizes)[column].astype(np.float32), share)
    return Steps(column, threshold, share, prior, prior, prior)


def _support(features: Array, slope: Array | float, weights: Array, precision: Array) -> Array:
    """MacKay's fixed point: how much of each feature the answers show, over how much chance would."""
    found, by_chance = (
        np.einsum("ij,ij->j", (matrix * slope) @ features, features).clip(0) + 1e-9
        for matrix in (weights @ weights.T, precision)
    )
    return np.asarray((found / by_chance).clip(1 / 4, 4))


def _normalised(relevance: Array, share: Array) -> Array:
    return np.asarray(relevance / (relevance @ (share * (1 - share) + 1e-3)))


def _inner(a: Array, b: Array, relevance: Array) -> Array:
    if a is b:  # NumPy then computes half of the product
        scaled = a * np.sqrt(relevance)
        return np.asarray(scaled @ scaled.T)
    return np.asarray((a * relevance) @ b.T)
