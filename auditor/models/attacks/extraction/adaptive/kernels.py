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
        """The features that `main`, `inner` and `tune` take."""

    def main(self, features: Array) -> Array:
        """Vectors whose inner products are the covariances of the main effect."""

    def inner(self, features: Array) -> Array:
        """What `joint` takes."""

    def joint(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The covariances of the interactions, and their slope in the inner product."""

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

    def main(self, features: Array) -> Array:
        # In double precision, so that a linear victim is copied exactly.
        return np.hstack([features / self.variance.sum() ** 0.5, features @ self.leads], dtype=float)

    def inner(self, features: Array) -> Array:
        """A direction, then its length."""
        scaled = np.hstack([features * self.relevance, np.full_like(features[:, :1], 0.7)])
        length = np.linalg.norm(scaled, axis=1, keepdims=True)
        return np.hstack([scaled / length, length])

    def joint(self, a: Array, b: Array) -> tuple[Array, Array]:
        import torch  # its arc cosine is five times as fast as NumPy's

        minus_cosine = -a[:, :-1] @ b[:, :-1].T
        minus_cosine.clip(-1, 1, out=minus_cosine)
        angle = torch.from_numpy(minus_cosine).acos().numpy()
        network = np.square(minus_cosine)
        np.sqrt(np.subtract(1, network, out=network), out=network)
        network -= np.multiply(angle, minus_cosine, out=minus_cosine)
        network *= a[:, -1:] / np.pi
        network *= b[:, -1].copy()
        return network, angle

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

    def main(self, features: Array) -> Array:
        return np.asarray(features * np.sqrt(self.alone))

    def inner(self, features: Array) -> Array:
        return np.asarray(features * np.sqrt(self.together / 2))

    def joint(self, a: Array, b: Array) -> tuple[Array, Array]:
        inner = a @ b.T
        inner += 0.5
        slope = inner * inner
        return np.multiply(slope, inner, out=inner), slope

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
