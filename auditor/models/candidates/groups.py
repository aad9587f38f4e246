"""The groups that are judged one by one: classes, sensitive values, and bands of a number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from auditor.models.candidates.persons import Codes
from auditor.models.data.features import Feature
from auditor.models.data.identifiers import shown_names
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
EXTREME_SHARE = 0.005
MIN_TO_BREACH = 20
"""With fewer people, not even a total leak gives a lower bound above the built-in limits."""
MAX_FINER = 60


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's partition of the rows."""

    column: str
    codes: Codes
    """Each row's index into `names`."""
    names: tuple[str, ...]
    extremes: Codes
    """0 for the lowest few values of a number, 1 for the highest, and -1 for all others."""

    def take(self, rows: Codes) -> "Grouping":
        """Return the same partition of some of the rows."""
        return replace(self, codes=self.codes[rows], extremes=self.extremes[rows])

    def groups(self, persons: Codes, member: NDArray[np.bool_]) -> list[Group]:
        """Return its groups, with the small ones also pooled."""
        names = [f"{self.column} {name}" for name in self.names]
        return groups_of(
            self.codes, names, persons, side=member, pooled_name=f"the rare values of {self.column}"
        )


def finer_groups(groupings: Sequence[Grouping], persons: Codes) -> list[Group]:
    """Return the groups that can only breach: each column's extremes, and its values within each label's.

    The first grouping is the label's.
    """
    (label, *features), groups = groupings, []
    for each in groupings:
        names = [f"the {end} {EXTREME_SHARE:.1%} of {each.column}" for end in ("lowest", "highest")]
        groups += groups_of(each.extremes, names, persons)
    for each in features:
        names = [
            f"{label.column} {first}, {each.column} {second}"
            for first in label.names
            for second in each.names
        ]
        groups += groups_of(label.codes * len(each.names) + each.codes, names, persons)
    largest = sorted(
        (g for g in groups if not g.pooled and g.people >= MIN_TO_BREACH), key=lambda g: -g.people
    )
    return [replace(group, breach_only=True) for group in largest[:MAX_FINER]]


def by_feature(feature: Feature, values: Floats) -> Grouping:
    """Group rows by a sensitive feature."""
    if feature.categories:
        return by_category(feature.name, values, shown_names(feature.categories, feature.name, "value"))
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
    edges = _rounded(np.unique(rest[np.array(inside, int)]), rest)
    lower, upper = ([f"{word} {_shown(edge)}" for edge in edges] for word in ("over", "up to"))
    bands = [" and ".join(filter(None, ends)) for ends in zip(["", *lower], [*upper, ""], strict=True)]
    names = [*(f"= {_shown(value)}" for value in common), *(band or "of other values" for band in bands)]
    banded = len(common) + np.searchsorted(edges, values)
    codes = np.where(np.isin(values, common), np.searchsorted(common, values), banded)
    low, high = np.quantile(known, [EXTREME_SHARE, 1 - EXTREME_SHARE]) if len(rest) else (-np.inf, np.inf)
    extremes = np.select([values < low, values > high], [0, 1], -1)
    return replace(_with_missing(column, values, codes, names), extremes=extremes)


def _with_missing(column: str, values: Floats, codes: Codes, names: Sequence[str]) -> Grouping:
    return Grouping(
        column, np.where(np.isnan(values), len(names), codes), (*names, "missing"), np.full(len(values), -1)
    )


def _rounded(edges: Floats, values: Floats) -> Floats:
    """Round to the fewest digits that keep the edges apart, since an exact quantile is someone's value."""
    if not len(edges):
        return edges
    step = np.diff(edges).min() if len(edges) > 1 else np.ptp(np.quantile(values, [0.25, 0.75])) or 1
    return np.unique(edges.round(1 - int(np.floor(np.log10(step)))))


def _shown(value: float) -> str:
    return f"{value + 0:,.10g}"
