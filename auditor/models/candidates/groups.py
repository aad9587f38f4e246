"""The groups that are judged one by one: classes, sensitive values, and bands of a number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.models.candidates.persons import Codes
from auditor.models.data.features import Feature
from auditor.stats.intervals import Floats
from auditor.stats.worst_group import Group, groups_of

MAX_CATEGORIES = 100
"""Rarer categories than these share a group."""
MAX_VALUES = 20
"""A number with more distinct values is cut into bands."""
COMMON_SHARE = 0.1
"""A value that this share of rows holds, such as 0 or a code for "never", is a group of its own."""
QUARTILES = (0.25, 0.5, 0.75)
TAIL_ROWS = 600
"""A regressor bends most towards extreme labels, so each tail is a band: the narrowest that can pass."""
TAIL_SHARES = (0.01, 0.125)


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's partition of the rows."""

    column: str
    codes: Codes
    """Each row's index into `names`."""
    names: tuple[str, ...]

    def groups(self, persons: Codes) -> list[Group]:
        """Return its groups, with the small ones also pooled."""
        names = [f"{self.column} {name}" for name in self.names]
        return groups_of(self.codes, names, persons, pooled_name=f"the rare values of {self.column}")


def by_feature(feature: Feature, values: Floats) -> Grouping:
    """Group rows by a sensitive feature."""
    if feature.categories:
        return by_category(feature.name, values, feature.categories)
    return by_value(feature.name, values, QUARTILES)


def by_label(column: str, labels: Floats, classes: Sequence[str]) -> Grouping:
    """Group rows by their class, or by bands of a regressor's label."""
    if classes:
        return by_category(column, labels, classes)
    tail = float(np.clip(TAIL_ROWS / len(labels), *TAIL_SHARES))
    return by_value(column, labels, (tail, *QUARTILES, 1 - tail))


def by_category(column: str, indices: Floats, categories: Sequence[str]) -> Grouping:
    """Group rows by their index into `categories`."""
    seen, sizes = np.unique(indices[indices >= 0], return_counts=True)
    common = np.sort(seen[np.argsort(-sizes, kind="stable")[:MAX_CATEGORIES]])
    codes = np.where(np.isin(indices, common), np.searchsorted(common, indices), len(common))
    return _with_missing(
        column, indices, codes, [*(f"= {categories[int(at)]}" for at in common), "of other values"]
    )


def by_value(column: str, values: Floats, cuts: Sequence[float]) -> Grouping:
    """Group rows by a number: its common values one by one, and the rest in bands at the quantiles `cuts`."""
    known = values[~np.isnan(values)]
    seen, sizes = np.unique(known, return_counts=True)
    common = seen if len(seen) <= MAX_VALUES else seen[sizes >= COMMON_SHARE * len(known)]
    rest = np.sort(known[~np.isin(known, common)])
    # The cuts count rows of the whole column, so that a small remainder is not cut into slivers.
    ranks = [cut * len(known) if cut <= 0.5 else len(rest) - (1 - cut) * len(known) for cut in cuts]
    inside = [
        rank
        for rank, cut in zip(ranks, cuts, strict=True)
        if min(cut, 1 - cut) * len(known) < 0.6 * len(rest)
    ]
    edges = _rounded(np.unique(rest[np.array(inside, int)]))
    lower, upper = ([f"{word} {_shown(edge)}" for edge in edges] for word in ("over", "up to"))
    bands = [" and ".join(filter(None, ends)) for ends in zip(["", *lower], [*upper, ""], strict=True)]
    names = [*(f"= {_shown(value)}" for value in common), *(band or "of other values" for band in bands)]
    banded = len(common) + np.searchsorted(edges, values)
    return _with_missing(
        column, values, np.where(np.isin(values, common), np.searchsorted(common, values), banded), names
    )


def _with_missing(column: str, values: Floats, codes: Codes, names: Sequence[str]) -> Grouping:
    return Grouping(column, np.where(np.isnan(values), len(names), codes), (*names, "missing"))


def _rounded(edges: Floats) -> Floats:
    """Round to the fewest digits that keep the edges apart, since an exact quantile is someone's value."""
    steps = np.diff(edges) if len(edges) > 1 else abs(edges) / 10
    if not steps.any():
        return edges
    return np.unique(edges.round(1 - int(np.floor(np.log10(steps.min())))))


def _shown(value: float) -> str:
    return f"{value + 0:,.10g}"
