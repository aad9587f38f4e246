"""Score LightGBM's trees without walking them, by QuickScorer (Lucchese et al., SIGIR 2015).

A tree's leaves are bits, from left to right. Each test that a row fails clears the leaves to its left, and
the row's leaf is the first that remains. For each feature, a table holds what every range of values clears in
all trees at once. Shadow models spend more time on answering than on training, and this cuts most of it.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats

MAX_LEAVES = 64
MAX_FEATURES_PER_LEAF = 2
"""The cost grows with the features that the trees use. With more, a walk is as quick."""
MAX_TABLE_CELLS = 2_000_000
CELLS_AT_ONCE = 50_000
"""Rows times trees. So many stay in the processor's cache."""
_PLAIN_OBJECTIVE = re.compile(r"^objective=(binary sigmoid:1|multiclass num_class:\d+|regression)$", re.M)
_PLAIN_TESTS = {0, 2, 8, 10}
"""LightGBM's codes for comparing a number with a threshold, where zero does not stand for a gap."""


def quick_scorer(text: str) -> Callable[[NDArray[Any]], Floats] | None:
    """Return what gives a saved booster's raw scores for rows without gaps, or None if it does not suit."""

    def field(name: str, kind: type = int) -> list[list[Any]]:
        return [list(map(kind, line.split())) for line in re.findall(f"\n{name}=(.*)", text)]

    values, outputs = field("leaf_value", float), field("num_tree_per_iteration")[0][0]
    plain = _PLAIN_OBJECTIVE.search(text) and "\naverage_output" not in text and "\nis_linear=1" not in text
    size = max(map(len, values))
    if not plain or size > MAX_LEAVES or not all(map(_PLAIN_TESTS.issuperset, field("decision_type"))):
        return None
    word = np.uint32 if size <= MAX_LEAVES // 2 else np.uint64
    in_order, cleared = np.zeros((len(values), size)), []
    for tree, children in enumerate(zip(field("left_child"), field("right_child"), strict=True)):
        places, bits = _leaf_bits(*children)
        in_order[tree, places] = values[tree]
        cleared += bits
    trees = np.repeat(np.arange(len(values)), [len(each) - 1 for each in values])
    features, thresholds = (
        np.concatenate(field(*name)) for name in (["split_feature"], ["threshold", float])
    )
    kept, tables = np.invert(np.array(cleared, word)), []
    for feature in np.unique(features):
        own = features == feature
        edges, edge = np.unique(thresholds[own], return_inverse=True)
        tables.append((int(feature), edges, edge, own))
    cells = sum(len(edges) + 1 for _, edges, _, _ in tables) * len(values)
    if not 0 < len(tables) <= MAX_FEATURES_PER_LEAF * size or cells > MAX_TABLE_CELLS:
        return None
    remaining = []
    for _, edges, edge, own in tables:
        table = np.full((len(edges) + 1, len(values)), ~word(0))
        np.bitwise_and.at(table, (edge + 1, trees[own]), kept[own])
        remaining.append(np.bitwise_and.accumulate(table))
    step, starts = max(CELLS_AT_ONCE // len(values), 1), size * np.arange(len(values))
    to_output = np.eye(outputs)[np.arange(len(values)) % outputs]

    def score(rows: NDArray[Any]) -> Floats:
        ranges = np.array([edges.searchsorted(rows[:, feature]) for feature, edges, _, _ in tables])
        scores = np.empty((len(rows), outputs))
        for at in range(0, len(rows), step):
            leaves = remaining[0].take(ranges[0, at : at + step], axis=0)
            for table, own in zip(remaining[1:], ranges[1:], strict=True):
                leaves &= table.take(own[at : at + step], axis=0)
            first = np.bitwise_count(~leaves & (leaves - word(1)))
            scores[at : at + step] = in_order.take(first + starts) @ to_output
        return scores

    return score


def _leaf_bits(left: list[int], right: list[int]) -> tuple[list[int], list[int]]:
    """Return each leaf's place from the left, and for each test the bits of the leaves to its left.

    A child of ~k is leaf k. Any other is a test, and is listed after its parent.
    """
    counts = dict.fromkeys(range(~len(left), 0), 1)
    for node in reversed(range(len(left))):
        counts[node] = counts[left[node]] + counts[right[node]]
    first, bits = {0: 0, ~0: 0}, []
    for node, (one, other) in enumerate(zip(left, right, strict=True)):
        first[one], first[other] = first[node], first[node] + counts[one]
        bits.append(((1 << counts[one]) - 1) << first[node])
    return [first[~leaf] for leaf in range(len(left) + 1)], bits
