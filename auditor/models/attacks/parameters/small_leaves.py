"""Find a forest's members from leaves that hold very few training rows.

A leaf exists only because some members reached it, and its value shows their classes. Where few candidates
of such a class reach it, one of them must be a member. Belief propagation joins this evidence over all trees.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr

from auditor.models.attacks.parameters.losses import label_scales
from auditor.models.sources.onnx.trees import EnsembleLeaves
from auditor.stats.intervals import Floats

IN_BAG = 1 - np.exp(-1)
"""The chance that a tree's bootstrap sample holds a given member."""
SAME_VALUE = 1e-5
"""Single precision, relative to the largest label or share."""

# Tuned on Adult and on synthetic data.
PASSES = 4
TREE_WEIGHT = 0.3
"""Trees repeat each other's leaves, so each one's evidence counts for only this much."""
UNLISTED = 0.01
"""The chance that a leaf is explained by members who are not among the candidates."""
MIN_VARIANCE = 0.02


def small_leaf_odds(
    leaves: EnsembleLeaves, reached: NDArray[np.int32], labels: NDArray[Any], share: float
) -> Floats:
    """Return each candidate's log odds of being a member. `reached` is trees by candidates."""
    sizes = sum(
        np.bincount(block.ravel(), minlength=len(leaves.tree)) for block in np.array_split(reached, 8)
    )
    # The least number of rows in a leaf is not in the file, but the emptiest leaf all but shows it.
    min_leaf = max(1, min(np.min(sizes), round(np.median(sizes) * share * IN_BAG)))
    values = leaves.values * leaves.trees
    if labels.dtype.kind == "f":
        predictions = sum(leaves.values[each, 0] for each in reached)
        labels = min(label_scales(labels), key=lambda scale: float(np.abs(scale - predictions).mean()))
    messages, odds = np.zeros(reached.shape, np.float32), np.full(len(labels), logit(share))
    for _ in range(PASSES):
        for leaf, message in zip(reached, messages, strict=True):
            odds -= message
            group, its_share = _groups(values, leaf, labels, single_rows=min_leaf == 1)
            needed = np.where(its_share > SAME_VALUE, np.maximum(np.round(min_leaf * its_share), 1), 0)
            message[:] = TREE_WEIGHT * _log_likelihood_ratio(group, needed, IN_BAG * expit(odds))
            odds += message
    return np.asarray(odds)


def _groups(
    values: Floats, leaf: NDArray[np.int32], labels: NDArray[Any], *, single_rows: bool
) -> tuple[NDArray[np.int64], Floats]:
    """Group one tree's candidates by leaf and class. Return the groups, and each one's share of its leaf.

    A regressor's leaf whose value is some candidate's label is taken to hold that label alone.
    """
    own = (leaf - leaf.min()).astype(np.int64)
    if labels.dtype.kind == "f":
        same = single_rows & (np.abs(values[leaf, 0] - labels) <= SAME_VALUE * np.abs(labels).max())
        return 2 * own + same, 1.0 * (same | (np.bincount(own, same)[own] == 0))
    if values.shape[1] == 1:
        return 2 * own + (labels == 1), np.where(labels == 1, values[leaf, 0], 1 - values[leaf, 0])
    known = labels.clip(0, values.shape[1] - 1)
    return values.shape[1] * own + known, values[leaf, known] * (known == labels)


def _log_likelihood_ratio(group: NDArray[np.int64], needed: Floats, in_bag: Floats) -> Floats:
    """Return how much likelier each group is to hold the rows that it needs if the candidate is a member.

    The number of others in the bag is taken as normal. Where none is needed, the leaf shows that the class is
    absent, and a member must have been out of the bag.
    """
    mean, variance = (np.bincount(group, each)[group] - each for each in (in_bag, in_bag * (1 - in_bag)))
    spread = np.sqrt(variance.clip(0) + MIN_VARIANCE)
    alone, helped = (ndtr((mean - count + 0.5) / spread) + UNLISTED for count in (needed, needed - 1))
    return np.asarray(np.log(1 - IN_BAG + IN_BAG * (needed > 0) * helped / alone))
