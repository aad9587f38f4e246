"""Raw rows as the inputs of a learner, normalised by the published figures alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Feature, Rows

Normalisation = Literal["standard", "minmax"]
NORMALISATIONS: tuple[Normalisation, ...] = ("standard", "minmax")

MAX_CATEGORIES = 200
"""Only this many of a feature's commonest categories get a column each."""
BOUND_STDS = 6
"""An unpublished bound is taken to lie this many standard deviations from the mean."""
MAX_ENCODED = 1e6
"""Keeps the squares of encoded values finite in single precision."""


@dataclass(frozen=True)
class Figures:
    """The mean, standard deviation and range of a numeric feature, with none missing."""

    mean: float
    std: float
    min: float
    max: float


def figures(feature: Feature) -> Figures:
    """Return all four figures of a numeric feature, estimating those not published from the rest."""
    mean, std, low, high = feature.mean, feature.std, feature.min, feature.max
    known = [figure for figure in (low, mean, high) if figure is not None]
    if not known:
        known = [0.0, 1.0] if std is None else [0.0]
        low, high = (0.0, 1.0) if std is None else (None, None)
    if low is not None and high is not None:
        mean = (low + high) / 2 if mean is None else mean
        # A flat spread where the mean is central, and an exponential one where it is near a bound.
        std = min((high - low) / 12**0.5, mean - low, high - mean) if std is None else std
    if std is None:
        std = (known[-1] - known[0] or abs(known[0]) or 1.0) / 2
    if mean is None:
        mean = known[0] + 2 * std * ((low is not None) - (high is not None))
    low, high = (
        mean - BOUND_STDS * std if low is None else low,
        mean + BOUND_STDS * std if high is None else high,
    )
    return Figures(mean, max(std, 0.0), low, high)


def without_figures(feature: Feature) -> Feature:
    """Return the feature as the API's documentation alone describes it: its name and categories."""
    shares = tuple(1 / len(feature.categories) for _ in feature.categories)
    return replace(feature, mean=None, std=None, min=None, max=None, shares=shares)


@dataclass(frozen=True)
class Encoding:
    """Turns raw rows into a learner's inputs: scaled numbers and one-hot categories.

    Each array has one entry for each output column.
    """

    feature: NDArray[np.int64]
    category: NDArray[np.int64]
    """-1 for a numeric feature."""
    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    missing: NDArray[np.float64]

    def __call__(self, rows: Rows) -> NDArray[np.float32]:
        """Return the encoded rows. A missing number becomes the published mean."""
        cells = rows[:, self.feature]
        cells = np.where(self.category < 0, cells, cells == self.category)
        cells = np.where(np.isfinite(cells), cells, self.missing)
        return np.asarray(((cells - self.center) / self.scale).clip(-MAX_ENCODED, MAX_ENCODED), np.float32)


def encoding(features: Sequence[Feature], normalisation: Normalisation = "standard") -> Encoding:
    """Return the encoding that the published figures of these features imply."""
    columns: list[tuple[int, int, float, float, float]] = []
    for index, feature in enumerate(features):
        if feature.categories:
            commonest = np.argsort(np.negative(feature.shares), kind="stable")[:MAX_CATEGORIES]
            columns += [(index, int(category), 0, 1, 0) for category in np.sort(commonest)]
        else:
            f = figures(feature)
            center, scale = (f.mean, f.std) if normalisation == "standard" else (f.min, f.max - f.min)
            columns.append((index, -1, center, scale or 1, f.mean))
    return Encoding(*map(np.array, zip(*columns, strict=True)))
