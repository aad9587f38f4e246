"""The strategies. Each gets anonymous histories, and the groups of the training users alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sensitive_attribute.features import FeatureSet, Matrix

FOLDS = 5
SHRINKAGE = 8


@dataclass(frozen=True)
class LabelledSplit:
    """The users whose groups the attacker is told, and those whose groups they guess."""

    training: Ints
    """Sorted by group, and in random order within each."""
    labels: Ints
    groups: int
    test: Ints


def guess(
    counts: Matrix | None,
    history: Mapping[str, FeatureSet],
    profile: Mapping[str, FeatureSet],
    split: LabelledSplit,
) -> dict[str, Floats]:
    """Return the guesses of every strategy that has something to go on."""
    guesses = {} if counts is None else per_item(counts, split)
    dynamic, static = ([scores(kind, split) for kind in kinds.values()] for kinds in (history, profile))
    if dynamic:
        guesses["history"] = classify(dynamic, split)
    if static:
        guesses["profile"] = classify(static, split)
    if dynamic and static:
        guesses["combined"] = classify(dynamic + static, split)
    return guesses


def per_item(counts: Matrix, split: LabelledSplit) -> dict[str, Floats]:
    """Make the paper's guess for each access: the group that read the row most, in number or for its size.

    Returns, for each test user, the share of their accesses that is assigned to each group.
    """
    # Groups come first, as NumPy is slow along a short last axis.
    votes = (counts[split.training].T @ np.eye(split.groups)[split.labels]).T.copy()
    totals, test = np.maximum(votes.sum(axis=1, keepdims=True), 1), counts[split.test]

    def shares(weights: Floats) -> Floats:
        best = weights == weights.max(axis=0)
        guesses = test @ (best / best.sum(axis=0)).T + 1e-12
        return np.asarray(guesses / guesses.sum(axis=1, keepdims=True))

    return {
        "per_item": shares(votes + totals / (2 * totals.sum())),
        "per_item_by_rate": shares(votes / totals),
    }


def scores(seen: FeatureSet, split: LabelledSplit) -> NDArray[np.float32]:
    """Score each training user and then each test user for each group.

    A training user is scored out of fold, so that `classify` sees honest scores.
    """
    both = np.concatenate([split.training, split.test])
    faint = _contrasts(seen.weighted, split, significant_only=False)
    return np.hstack([faint, _contrasts(seen.logged, split, significant_only=True), seen.components[both]])


def classify(parts: Sequence[NDArray[np.float32]], split: LabelledSplit) -> Floats:
    """Return one-hot guesses by linear discriminant analysis, with all groups weighted alike."""
    features = np.hstack(parts).astype(float)
    known, test = np.split(features, [len(split.training)])
    members = np.eye(split.groups)[split.labels]
    sizes = members.sum(axis=0)
    means = members.T @ known / sizes[:, None]
    within = (known - means[split.labels]) / np.sqrt(sizes[split.labels] * split.groups)[:, None]
    scatter = within.T @ within
    # Shrinks more, the fewer users there are for each score; a constant score gets no weight.
    shrinkage = SHRINKAGE * features.shape[1] * np.mean(1 / sizes) / split.groups + 1e-3
    scatter += np.diag(shrinkage * (np.diag(scatter) + 0.01 * means.var(axis=0)) + 1e-12)
    centre = means.mean(axis=0)
    weights = np.linalg.solve(scatter, (means - centre).T)
    score = (test - centre) @ weights - 0.5 * np.einsum("gf,fg->g", means - centre, weights)
    guesses: Floats = np.eye(split.groups)[score.argmax(axis=1)]
    return guesses


def _contrasts(matrix: Matrix, split: LabelledSplit, *, significant_only: bool) -> NDArray[np.float32]:
    """Score users by features weighted with each group's mean difference from all training users."""
    learnt, features = matrix[split.training], matrix.shape[1]
    fold = np.arange(len(split.training)) % FOLDS
    members = np.eye(split.groups, dtype=np.float32)[split.labels]
    totals = learnt.T @ members
    squares = np.bincount(learnt.indices, learnt.data**2, features) / len(fold)
    variance = np.maximum(squares - (totals.sum(axis=1) / len(fold)) ** 2, 1e-6).astype(np.float32)[:, None]
    held_out = np.zeros((len(fold), split.groups), np.float32)
    overall = np.zeros((features, split.groups), np.float32)
    offset = np.zeros(split.groups, np.float32)
    for number in range(FOLDS):
        out = fold == number
        part = learnt[out]
        sums, sizes = totals - part.T @ members[out], np.maximum(members[~out].sum(axis=0), 1)
        mean = sums @ np.full(split.groups, 1 / sizes.sum(), np.float32)
        weights = sums / sizes - mean[:, None]
        if significant_only:
            # Among n features, chance alone reaches a squared z-score of about 2 log n.
            z_squared = weights**2 * (sizes / (1 - sizes / sizes.sum())) / (variance + 1 / sizes)
            weights *= (1 + np.tanh((z_squared - 1.5 * np.float32(np.log1p(features))) / 4)) / variance
        held_out[out] = part @ weights - mean @ weights
        overall += weights / FOLDS
        offset += mean @ weights / FOLDS
    return np.vstack([held_out, matrix[split.test] @ overall - offset])
