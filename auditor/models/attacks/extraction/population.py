"""Rows as the real ones may well be, drawn from the published figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.encoding import figures
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.features import Feature, Rows, Statistics

LEVELS = 128


@dataclass(frozen=True)
class Population:
    statistics: Statistics
    quantiles: Array
    """Groups by features by levels."""

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        groups, width, _ = self.quantiles.shape
        level = rng.random((count, width)) * LEVELS
        group, column, below = rng.integers(groups, size=(count, 1)), np.arange(width), level.astype(int)
        low, high = self.quantiles[group, column, below], self.quantiles[group, column, below + 1]
        rows = low + (high - low) * (level - below)
        whole = [f.integer or bool(f.categories) for f in self.statistics.features]
        return np.where(whole, rows.round(), rows)


def population(statistics: Statistics) -> Population:
    groups: Sequence[Sequence[Feature]] = list(statistics.by_class.values()) or [statistics.features]
    return Population(statistics, np.array([[_quantiles(f) for f in group] for group in groups]))


def _quantiles(feature: Feature) -> Array:
    from scipy.special import betaincinv

    levels = np.linspace(0.001, 0.999, LEVELS + 1)
    if feature.categories:
        return np.searchsorted(np.cumsum(feature.shares)[:-1], levels)
    f = figures(feature)
    span = f.max - f.min
    if span <= 0 or f.std <= 0:
        return np.full(LEVELS + 1, f.mean)
    mean = np.clip((f.mean - f.min) / span, 1e-6, 1 - 1e-6)
    weight = max(mean * (1 - mean) * (span / f.std) ** 2 - 1, 0.01)
    return np.asarray(f.min + span * betaincinv(mean * weight, (1 - mean) * weight, levels))
