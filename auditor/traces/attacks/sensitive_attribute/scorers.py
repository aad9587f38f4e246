"""Three ways to score users for each group. A training user is never scored by weights that they shaped.

Each returns a matrix of all users by groups, from `members`: 1 for each training user's group, and else 0.
"""

import numpy as np
from numpy.typing import NDArray

from auditor.traces.attacks.sensitive_attribute.features import FeatureSet
from auditor.traces.segments import Flags

Scores = NDArray[np.float32]

PRIOR_READERS = 4
"""Naive Bayes adds this many readers, spread as the groups are, to each feature."""
FOLDS = 5
SHORTLIST = 200
"""Features that enter the significant contrast. A leak that is spread over more is left to the other two."""
PRESELECTED = 20 * SHORTLIST
"""Each fold makes its own shortlist from so many. One made with its own users' groups would flatter it."""


def centroid_contrast(features: FeatureSet, members: Scores) -> Scores:
    """Score by x . (m_g - m), the group's mean TF-IDF vector against that of all. It adds up faint hints.

    A training user is left out of both means, which has a closed form since the score is linear.
    """
    matrix, others = features.weighted, _others(members)
    own = np.diff(matrix.indptr)[:, None] > 0  # a user's product with themselves is 1
    products = matrix @ (matrix.T @ members) - members * own
    return np.asarray(
        products / others - products.sum(axis=1, keepdims=True) / others.sum(axis=1, keepdims=True)
    )


def naive_bayes(features: FeatureSet, members: Scores) -> Scores:
    """Score by the sum, over a user's features, of log(share of its readers in the group / group's share).

    It adds up rare rows that each tell much, and ignores the features that most users have. A training user
    is left out of all counts.
    """
    readers, others = features.present.T @ members, _others(members)
    prior, total = PRIOR_READERS * members.sum(axis=0) / members.sum(), readers.sum(axis=1, keepdims=True)
    counts = np.hstack([readers + prior, total + PRIOR_READERS])
    left_out = np.hstack([np.maximum(readers - 1, 0) + prior, total + PRIOR_READERS - 1])
    is_rare = total <= members.sum() / 2
    sums = features.present @ (np.hstack([np.log(counts), np.log(left_out), np.ones_like(total)]) * is_rare)
    is_counted = np.hstack([members, members.sum(axis=1, keepdims=True)]) > 0
    logs = np.where(is_counted, sums[:, counts.shape[1] : -1], sums[:, : counts.shape[1]])
    return np.asarray(
        logs[:, :-1] - logs[:, -1:] - sums[:, -1:] * np.log(others / others.sum(axis=1, keepdims=True))
    )


def significant_contrast(features: FeatureSet, members: Scores, folds: NDArray[np.integer]) -> Scores:
    """Score by the few features whose mean in a group differs by more than chance, such as one telling row.

    Training users are scored out of fold. `folds` holds each one's fold, and -1 for the other users.
    """
    matrix = features.logged
    # Among n features, chance alone reaches a squared z-score of about 2 log n.
    threshold = 1.5 * np.float32(np.log1p(matrix.shape[1]))
    totals, group_sizes = matrix.T @ members, members.sum(axis=0)
    variance = features.logged_variance[:, None]
    strongest = _differences(totals, group_sizes, variance)[1].max(axis=1)
    kept = np.flatnonzero(_among_top(strongest, PRESELECTED))
    matrix, totals, variance = matrix[:, kept], totals[kept], variance[kept]
    scores, mean_weights, mean_offset = (
        np.zeros_like(members),
        np.zeros_like(totals),
        np.zeros_like(members[0]),
    )
    for fold in range(FOLDS):
        held_out = np.flatnonzero(folds == fold)
        part = matrix[held_out]
        sums = totals - part.T @ members[held_out]
        sizes = np.maximum(group_sizes - members[held_out].sum(axis=0), 1)
        weights, z_squared = _differences(sums, sizes, variance)
        weights *= (1 + np.tanh((z_squared - threshold) / 4)) / variance
        weights *= _among_top(z_squared.max(axis=1), SHORTLIST)[:, None]
        offset = sums.sum(axis=1) / sizes.sum() @ weights
        scores[held_out] = part @ weights - offset
        mean_weights += weights / FOLDS
        mean_offset += offset / FOLDS
    return np.where((folds < 0)[:, None], matrix @ mean_weights - mean_offset, scores)


def _among_top(figures: Scores, count: int) -> Flags:
    """Mark the `count` highest figures, and their ties."""
    place = max(len(figures) - count, 0)
    return np.asarray(figures >= np.partition(figures, place)[place])


def _differences(sums: Scores, sizes: Scores, variance: Scores) -> tuple[Scores, Scores]:
    """Return each group's mean less the overall mean, and its squared z-score, damped for rare features."""
    differences = sums / sizes - sums.sum(axis=1, keepdims=True) / sizes.sum()
    return differences, differences**2 * (sizes / (1 - sizes / sizes.sum())) / (variance + 1 / sizes)


def _others(members: Scores) -> Scores:
    """Return, for each user, how many other training users each group has."""
    return np.asarray(np.maximum(members.sum(axis=0) - members, 1))
