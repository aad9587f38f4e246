"""The published statistics: all that an attacker knows of a model's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from auditor.tables.files import FileRead

Rows = NDArray[np.float64]
"""Raw feature values, one column for each feature of the statistics, in their order.

A categorical feature holds the index of its category. Real rows may hold NaN for a missing value, and an
index past the published categories for one that was not published.
"""


@dataclass(frozen=True)
class Feature:
    """The published figures of one feature. A figure that was not published is None."""

    name: str
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    categories: tuple[str, ...] = ()
    """Empty for a numeric feature."""
    shares: tuple[float, ...] = ()
    """One for each category; they add up to 1."""
    integer: bool = False
    """The API takes whole numbers only."""

    @property
    def is_blank(self) -> bool:
        """Whether no figure of it was published."""
        return self == Feature(self.name, integer=self.integer)


@dataclass(frozen=True)
class Statistics:
    """The published figures of all features, overall and for each class."""

    features: tuple[Feature, ...]
    """For the whole population; pooled from `by_class` where only those figures were published."""
    by_class: Mapping[str, tuple[Feature, ...]] = field(default_factory=dict)
    """The same features, and the same categories, in the same order."""
    file: "FileRead | None" = field(default=None, compare=False)
    """Where they were read from."""

    @property
    def bounds(self) -> Rows:
        """The published minima, then the maxima; NaN where there is none."""
        return np.array([(feature.min, feature.max) for feature in self.features], dtype=float).T
