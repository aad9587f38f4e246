"""The distribution of candidate queries: independent features that meet the published statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from auditor.models.attacks.extraction.strategy import Array
from auditor.models.data.encoding import figures
from auditor.models.data.features import Feature, Rows, Statistics

LEVELS = 256
"""A numeric feature is drawn by interpolating between this many quantiles."""

# Tuned on the development tables of `benchmarks.art`.
ROUNDED_SHARE = 0.85
"""Whole bounds hint at whole values. They may mislead, so only this share of the rows is rounded."""
UNSEEN_SHARE = 0.01
"""Spread over all categories, so that one with a published share of 0 is still asked about."""
CONSTANT_UP_TO = 0.997
"""A feature that the statistics call constant may vary in other rows, so it does above this quantile."""


@dataclass(frozen=True)
class Marginal:
    """A feature's distribution, where more is known of it than the statistics say."""

    quantiles: Array
    """Equally likely values, in ascending order."""
    missing: float
    """The share of rows without a value."""


@dataclass(frozen=True)
class QueryDistribution:
    """An even mix of groups: the whole population, and each class that has figures of its own."""

    features: tuple[Feature, ...]
    tables: tuple[Array, ...]
    """For each feature, a row for each group: its quantiles, or the cumulative shares of its categories."""
    marginals: Mapping[int, Marginal] = field(default_factory=dict)
    """By the index of a feature, what takes the place of its table."""

    def groups(self, count: int) -> Array:
        """Return the group of each of `count` draws."""
        return np.arange(count) % len(self.tables[0])

    def draw(self, count: int, rng: np.random.Generator, *, tails: bool = False) -> Rows:
        """Draw rows. With `tails`, extreme values and rare categories are common."""
        groups, levels = self.groups(count), rng.random((len(self.features), count))
        if tails:
            levels = levels**3 / (levels**3 + (1 - levels) ** 3)
        rounded = rng.random(count) < ROUNDED_SHARE
        for index, (level, feature, table) in enumerate(zip(levels, self.features, self.tables, strict=True)):
            if known := self.marginals.get(index):
                places = np.minimum((level * len(known.quantiles)).astype(int), len(known.quantiles) - 1)
                level[:] = np.where(rng.random(count) < known.missing, np.nan, known.quantiles[places])
                continue
            if feature.categories:
                width = table.shape[1]
                drawn = np.searchsorted((table + np.arange(len(table))[:, None]).ravel(), level + groups)
                level[:] = rng.integers(width, size=count) if tails else drawn % width
                continue
            below = np.minimum((level * LEVELS).astype(int), LEVELS - 1)
            low, high = table[groups, below], table[groups, below + 1]
            level[:] = low + (high - low) * (level * LEVELS - below)
            if feature.integer or _whole_bounds(feature):
                level[:] = np.where(rounded | feature.integer, level.round(), level)
        return levels.T


def query_distribution(statistics: Statistics) -> QueryDistribution:
    """Return the distribution that matches the statistics of the whole population and of each class."""
    groups = zip(statistics.features, *statistics.by_class.values(), strict=True)
    return QueryDistribution(
        statistics.features, tuple(np.array(list(map(_quantiles, group))) for group in groups)
    )


def _quantiles(feature: Feature) -> Array:
    """Return cumulative shares, or the quantiles of the Beta distribution with the feature's four figures.

    Matching mean, standard deviation, minimum and maximum lets it take on skew, or a spike at a bound.
    """
    from scipy.special import betaincinv

    if feature.categories:
        shares = np.cumsum(np.add(feature.shares, UNSEEN_SHARE / len(feature.shares)))
        return np.asarray(shares / shares[-1])
    f = figures(feature)
    span = f.max - f.min
    levels = np.linspace(0.0005, 0.9995, LEVELS + 1)
    if span <= 0 or f.std <= 0:
        return np.asarray(f.mean + 1.0 * (levels > CONSTANT_UP_TO))
    mean = np.clip((f.mean - f.min) / span, 1e-6, 1 - 1e-6)
    concentration = np.clip(mean * (1 - mean) * (span / f.std) ** 2 - 1, 0.01, 1e12)
    return np.asarray(f.min + span * betaincinv(mean * concentration, (1 - mean) * concentration, levels))


def _whole_bounds(feature: Feature) -> bool:
    low, high = feature.min, feature.max
    return low is not None and high is not None and low % 1 == high % 1 == 0 and high - low > 1
