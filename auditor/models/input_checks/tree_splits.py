"""Comparing the values that trees get with their thresholds, which all lay between training values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.models.sources.encoders import Matrix
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.onnx.trees import MEMBER, array_attribute, tree_nodes

MIN_SPLIT_SHARE = 0.03
"""Features that hold fewer of the trees' splits than this, in all, say too little."""
MIN_SPLITS = 5
NEARLY_ALL = 0.9
MOVED_ON = 0.5
"""How far one column may have drifted since training, as a share of its range."""
BOUND_SHARE = 0.02
"""A lowest or highest value that this share of rows has is a bound, such as zero, and not a tail's end."""
MAX_SHARE_PAST_BOUND = 0.2

# A column is on a grid if it has this many distinct values, such as whole numbers that were scaled.
GRID_SIZES = range(3, 201)
MIN_ON_OTHER_GRID = 0.6
MAX_ON_OWN_GRID = 0.1
MAX_GRID_OVERLAP = 0.2


@dataclass(frozen=True)
class TreeSplits:
    """The column and threshold of every split that trees make on one tensor."""

    columns: NDArray[np.int64]
    thresholds: Matrix


def tree_splits(graph: Graph) -> dict[str, TreeSplits]:
    """Return the splits of the graph's tree ensembles, by the tensor that they read."""
    by_tensor: dict[str, list[tuple[NDArray[np.int64], Matrix]]] = {}
    for node in tree_nodes(graph):
        # TreeEnsemble numbers its modes, and a test of membership has no threshold.
        name, unordered = ("splits", MEMBER) if node.op_type == "TreeEnsemble" else ("values", b"LEAF")
        values, modes, columns = (
            array_attribute(node, f"nodes_{each}") for each in (name, "modes", "featureids")
        )
        if (branch := np.isfinite(values) & (modes != unordered)).any():
            by_tensor.setdefault(node.input[0], []).append((columns[branch], values[branch]))
    return {name: TreeSplits(*map(np.concatenate, zip(*own, strict=True))) for name, own in by_tensor.items()}


def column_quantiles(values: Matrix, levels: Sequence[float]) -> Matrix:
    """Return the quantiles of each column without its missing values; 0 for a column that has no others."""
    filled = np.where(np.isnan(values).all(axis=0), 0, values)
    return np.asarray(np.nanquantile(filled, levels, axis=0))


def far_from_splits(values: Matrix, splits: TreeSplits) -> list[int]:
    """Return the columns whose thresholds lie mostly outside their values, or often past a hard bound."""
    if splits.columns.max() >= values.shape[1]:
        return []
    far = _mostly_outside(values, splits, margin=0)
    if far.sum() == 1:  # one column alone may just have moved on since training, as a date does
        far = _mostly_outside(values, splits, margin=MOVED_ON)
    far |= _often_past_bound(values, splits)
    counts = np.bincount(splits.columns)
    return list(map(int, np.flatnonzero(far))) if counts[far].sum() >= MIN_SPLIT_SHARE * counts.sum() else []


def _mostly_outside(values: Matrix, splits: TreeSplits, margin: float) -> NDArray[np.bool_]:
    """Tell for each column whether its thresholds miss its range, widened by `margin` times that range."""
    low, first, third, high = column_quantiles(values, [0, 0.25, 0.75, 1])[:, splits.columns]
    at, counts, slack = splits.thresholds, np.bincount(splits.columns), margin * (high - low)
    outside = np.bincount(splits.columns, (high > low) & ((at < low - slack) | (at > high + slack)))
    central = np.bincount(splits.columns, (at >= first) & (at <= third))
    # Splits in a long tail may lie beyond a sample's range, but then others lie in its middle.
    return np.asarray((outside > NEARLY_ALL * counts) | ((outside > counts / 2) & (central == 0)))


def _often_past_bound(values: Matrix, splits: TreeSplits) -> NDArray[np.bool_]:
    """Tell for each column whether many thresholds lie past a bound of its values, such as below zero."""
    levels = [0, BOUND_SHARE, 1 - BOUND_SHARE, 1]
    low, near_low, near_high, high = column_quantiles(values, levels)[:, splits.columns]
    at, counts, slack = splits.thresholds, np.bincount(splits.columns), (high - low) / 100
    past_bound = ((near_low == low) & (at < low - slack)) | ((near_high == high) & (at > high + slack))
    complete = np.isnan(values).sum(axis=0)[splits.columns] == 0  # a split that parts off gaps lies anywhere
    past = np.bincount(splits.columns, past_bound & complete & (near_low < near_high))
    return np.asarray(past > np.maximum(MAX_SHARE_PAST_BOUND * counts, MIN_SPLITS))


def displaced_column(values: Matrix, splits: TreeSplits) -> list[int]:
    """Return a column whose values explain another column's thresholds, when that one's own values do not.

    Trees split at training values or halfway between them. Scaled whole numbers keep such a grid of their
    own, which tells them apart even where every column has mean 0 and deviation 1.
    """
    pairs = np.unique(np.column_stack([splits.columns, splits.thresholds]), axis=0)
    columns, at = pairs[:, 0].astype(np.intp), pairs[:, 1]
    counts = np.bincount(columns)

    def share_on_grid(levels: Matrix, chosen: NDArray[np.bool_]) -> Matrix:
        halfway = [(levels[step:] + levels[: len(levels) - step]) / 2 for step in range(3)]
        grid, slack = np.sort(np.concatenate(halfway)), 2e-6 * (1 + np.abs(at[chosen]))  # single precision
        hits = grid.searchsorted(at[chosen] + slack) > grid.searchsorted(at[chosen] - slack)
        return np.bincount(columns[chosen], hits, len(counts)) / np.maximum(counts, 1)

    levels = [np.unique(column[~np.isnan(column)]) for column in values.T]
    for index, own in enumerate(levels):
        # Unscaled whole numbers and halves are the grid of many columns.
        if len(own) not in GRID_SIZES or np.median(abs(2 * own - (2 * own).round())) <= 1e-3:
            continue
        explained = share_on_grid(own, counts[columns] >= MIN_SPLITS) > MIN_ON_OTHER_GRID
        for other in np.flatnonzero(explained[: len(levels)]):
            theirs = levels[other]
            # Columns on one grid, such as two with one decimal, explain each other.
            if (
                len(theirs) > 1
                and share_on_grid(theirs, columns == other)[other] < MAX_ON_OWN_GRID
                and np.isin(theirs, own).mean() < MAX_GRID_OVERLAP
            ):
                return [index]
    return []
