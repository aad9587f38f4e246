"""Match a table against one form of the real rows, and tell matches from coincidences.

Both are reduced to a few random projections, which keep distances (Johnson and Lindenstrauss), and matched in
a k-d tree. The cost grows about linearly with the rows and with the table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import bdtrc, pdtrc

from auditor.stats.intervals import Floats

Mask = NDArray[np.bool_]

TOLERANCE = 1e-3
"""In standard deviations of a column. It covers single precision through a scaler and a PCA."""
HALF_PRECISION_TOLERANCE = 1e-2
PROJECTIONS = 8
SAMPLE_ROWS = 512
"""They give each form's scale, and how common each value is."""
ROWS_AT_ONCE = 8192
SIGNIFICANCE = 1e-3
"""Matches that chance would give more often than this are no finding."""
MAX_TWINS = 10
"""A row that more real rows share is a common pattern, and its match is no evidence by itself."""
MAX_WEIGHED_MATCHES = 256
MISSING = 3.21
"""Where a missing value is put, in standard deviations. Any place that rows rarely hit would do."""

RESCALED_TOLERANCE = 0.15
"""In standard deviations. It covers 8 bits, and moments that differ a little from the training rows'."""
NEIGHBOUR_RATIO = 4
"""A rescaled row matches only if the next real row is this many times as far (Lowe's ratio test).

In k dimensions an unrelated point passes with a chance of about 4^-k, and half of the probed rows have to.
"""
MIN_RESCALED_ROWS, PROBED_ROWS = 30, 64
MIN_FINE_COLUMNS, MIN_FINE_VALUES = 3, 12
"""A rescaled table needs this many columns with this many values. Small integers match by chance."""


@dataclass(frozen=True)
class Sketch:
    """Projects one form of the rows, on the scale of its columns."""

    center: Floats
    scale: Floats
    directions: Floats

    def standardise(self, values: NDArray[Any]) -> Floats:
        """Return values in standard deviations from the mean."""
        scaled: Floats = np.nan_to_num((values - self.center) / self.scale, nan=MISSING)
        return scaled.clip(-1e9, 1e9)

    def project(self, values: NDArray[Any]) -> Floats:
        """Return the projections of each row."""
        blocks = range(0, len(values), ROWS_AT_ONCE)
        return np.vstack(
            [self.standardise(values[at : at + ROWS_AT_ONCE]) @ self.directions for at in blocks]
        )


@dataclass(frozen=True)
class RowIndex:
    """The distinct real rows in one form."""

    sketch: Sketch
    sample: Floats
    tree: KDTree
    pattern: NDArray[np.intp]
    """For each real row, the distinct row that it equals."""
    counts: NDArray[np.intp]
    """Training and holdout rows, by distinct row."""


def power_sums(values: NDArray[Any]) -> Floats:
    """Return the count, sum and sum of squares of each column's finite values. Blocks of rows add up."""
    sums = np.zeros((3, values.shape[1]))
    for at in range(0, len(values), ROWS_AT_ONCE):
        finite = np.isfinite(block := values[at : at + ROWS_AT_ONCE].astype(float))
        block = np.where(finite, block, 0).clip(-1e100, 1e100)
        sums += finite.sum(axis=0), block.sum(axis=0), np.square(block).sum(axis=0)
    return sums


def mean_and_std(sums: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, from its `power_sums`."""
    mean, square = sums[1:] / sums[0].clip(1)
    return mean, np.sqrt((square - mean**2).clip(0))


def new_sketch(sample: NDArray[Any]) -> Sketch:
    """Return a sketch on the scale of these rows."""
    center, spread = mean_and_std(power_sums(sample))
    scale = spread + 0.01 * np.abs(center)  # rounding errors grow with the values, not with their spread
    directions = np.random.default_rng(0).normal(size=(len(center), PROJECTIONS))
    return Sketch(center, np.where(scale > 0, scale, 1), directions / directions.size**0.5)


def new_index(sketch: Sketch, sample: NDArray[Any], projected: Floats, training: int) -> RowIndex:
    """Index projected rows, of which the first `training` are training rows."""
    keys = projected[:, 0].round(7) + 1j * projected[:, 1].round(7)
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.array([np.bincount(part, minlength=len(first)) for part in np.split(pattern, [training])])
    tree = KDTree(projected[first], balanced_tree=False)
    return RowIndex(sketch, sketch.standardise(sample), tree, pattern, counts)


def exact_matches(index: RowIndex, table: NDArray[Any], *, known_to_hold_rows: bool = False) -> Mask:
    """Return which real rows the table holds, up to rounding. Matches that chance explains do not count."""
    tolerance = HALF_PRECISION_TOLERANCE if table.dtype == np.float16 else TOLERANCE
    distance, nearest = index.tree.query(index.sketch.project(table), distance_upper_bound=tolerance)
    matched = np.flatnonzero(np.isfinite(distance))
    patterns, first = np.unique(nearest[matched], return_index=True)
    convincing = matched.size and (
        known_to_hold_rows
        or _favours_training(index, patterns)
        or _beyond_chance(index, table[matched[first]], patterns, len(table), tolerance)
    )
    return _real_rows(index, nearest[matched] if convincing else nearest[:0])


def rescaled_matches(index: RowIndex, table: NDArray[Any], sums: Floats) -> Mask:
    """Return which real rows a quantised, rounded or rescaled table holds.

    Its columns are brought to the mean and standard deviation of the real rows, whose `power_sums` are given.
    """
    probed = table[:: max(len(table) // PROBED_ROWS, 1)]
    distinct = 1 + (np.diff(np.sort(probed.astype(np.float32), axis=0), axis=0) > 0).sum(axis=0)
    nothing = np.zeros(len(index.pattern), bool)
    if len(table) < MIN_RESCALED_ROWS or (distinct >= MIN_FINE_VALUES).sum() < MIN_FINE_COLUMNS:
        return nothing
    (mean, std), (own_mean, own_std) = mean_and_std(sums), mean_and_std(power_sums(table))
    gain = np.divide(std, own_std, out=np.zeros_like(std), where=own_std > 0)
    reach = NEIGHBOUR_RATIO * RESCALED_TOLERANCE
    for signed in (gain, -gain):  # a squared distance is often stored as a product with -2 x
        points = index.sketch.project((probed - own_mean) * signed + mean)
        distance, nearest = index.tree.query(points, k=2, distance_upper_bound=reach)
        clear = NEIGHBOUR_RATIO * distance[:, 0] < np.minimum(distance[:, 1], reach)
        if len(np.unique(nearest[clear, 0])) > len(probed) / 2:
            points = index.sketch.project((table - own_mean) * signed + mean)
            bound = 2 * distance[clear, 0].max() + TOLERANCE  # the probed rows show how exact the table is
            distance, nearest = index.tree.query(points, distance_upper_bound=bound)
            return _real_rows(index, nearest[np.isfinite(distance)])
    return nothing


def _real_rows(index: RowIndex, matches: NDArray[np.intp]) -> Mask:
    """Return a mask of the matched real rows. Of equal rows, it marks as many as there are matches."""
    held = np.zeros(len(index.pattern), bool)
    if matches.size:
        order = np.argsort(index.pattern, kind="stable")
        patterns = index.pattern[order]
        rank = np.arange(len(order)) - np.searchsorted(patterns, patterns)
        held[order] = rank < np.bincount(matches, minlength=index.counts.shape[1])[patterns]
    return held


def _favours_training(index: RowIndex, patterns: NDArray[np.intp]) -> bool:
    """Tell whether rows of the training file alone match more often than those of the holdout alone."""
    exclusive = (index.counts > 0) & (index.counts[::-1] == 0)
    members, others = exclusive[:, patterns].sum(axis=1)
    share = exclusive[0].sum() / max(exclusive.sum(), 1)
    return bool(members and bdtrc(members - 1, members + others, share) < SIGNIFICANCE)


def _beyond_chance(
    index: RowIndex, stored: NDArray[Any], patterns: NDArray[np.intp], tried: int, tolerance: float
) -> bool:
    """Tell whether the matched rows are too unusual for a coincidence. One row of real numbers is enough.

    A row's chance is the number of real rows, times the share of them that agrees in each column. The k-th
    least of these chances bounds a Poisson count of k matches among the `tried` rows.
    """
    chances = []
    for row in stored[index.counts[:, patterns].sum(axis=0) <= MAX_TWINS][:MAX_WEIGHED_MATCHES]:
        if len(np.unique(row)) > (2 if len(row) > 2 else 1):  # masks and identity matrices match sparse rows
            agreeing = (np.abs(index.sample - index.sketch.standardise(row)) < tolerance).sum(axis=0)
            chances.append(len(index.pattern) * np.prod(np.maximum(agreeing, 1) / len(index.sample)))
    return bool((pdtrc(np.arange(len(chances)), tried * np.sort(chances)) < SIGNIFICANCE).any())
