"""The attacker. Each strategy gets anonymous histories, and the groups of the learning users alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sensitive_attribute.features import Evidence, Matrix

FOLDS = 5
SHRINKAGE = 8


@dataclass(frozen=True)
class Lesson:
    """What the attacker is told, and whom they are asked about."""

    learners: Ints
    """Sorted by group, and in random order within each."""
    labels: Ints
    groups: int
    asked: Ints


def guess(
    counts: Matrix | None, history: Mapping[str, Evidence], profile: Mapping[str, Evidence], lesson: Lesson
) -> dict[str, Floats]:
    """Every strategy that has something to go on."""
    guesses = {} if counts is None else per_item(counts, lesson)
    dynamic, static = ([scores(kind, lesson) for kind in kinds.values()] for kinds in (history, profile))
    if dynamic:
        guesses["history"] = classify(dynamic, lesson)
    if static:
        guesses["profile"] = classify(static, lesson)
    if dynamic and static:
        guesses["combined"] = classify(dynamic + static, lesson)
    return guesses


def per_item(counts: Matrix, lesson: Lesson) -> dict[str, Floats]:
    """The paper's guess for each access: the group that read the row most, in number or for its size.

    Returns, for each user asked about, the share of their accesses that is put down to each group.
    """
    # Groups come first, as NumPy is slow along a short last axis.
    votes = (counts[lesson.learners].T @ np.eye(lesson.groups)[lesson.labels]).T.copy()
    totals, asked = np.maximum(votes.sum(axis=1, keepdims=True), 1), counts[lesson.asked]

    def shares(merits: Floats) -> Floats:
        best = merits == merits.max(axis=0)
        guesses = asked @ (best / best.sum(axis=0)).T + 1e-12
        return np.asarray(guesses / guesses.sum(axis=1, keepdims=True))

    return {
        "per_item": shares(votes + totals / (2 * totals.sum())),
        "per_item_by_rate": shares(votes / totals),
    }


def scores(seen: Evidence, lesson: Lesson) -> NDArray[np.float32]:
    """What the evidence says for each group: a line for each learner, then for each user asked about.

    A learner is scored by weights learnt from other learners, so that `classify` sees honest scores.
    """
    both = np.concatenate([lesson.learners, lesson.asked])
    faint = _contrasts(seen.weighted, lesson, telling_only=False)
    return np.hstack([faint, _contrasts(seen.logged, lesson, telling_only=True), seen.components[both]])


def classify(parts: Sequence[NDArray[np.float32]], lesson: Lesson) -> Floats:
    """Linear discriminant analysis of the scores, with all groups weighted alike. Returns one-hot guesses."""
    features = np.hstack(parts).astype(float)
    known, asked = np.split(features, [len(lesson.learners)])
    members = np.eye(lesson.groups)[lesson.labels]
    sizes = members.sum(axis=0)
    means = members.T @ known / sizes[:, None]
    within = (known - means[lesson.labels]) / np.sqrt(sizes[lesson.labels] * lesson.groups)[:, None]
    scatter = within.T @ within
    # Shrinks more, the fewer users there are for each score; a constant score gets no weight.
    shrinkage = SHRINKAGE * features.shape[1] * np.mean(1 / sizes) / lesson.groups + 1e-3
    scatter += np.diag(shrinkage * (np.diag(scatter) + 0.01 * means.var(axis=0)) + 1e-12)
    centre = means.mean(axis=0)
    weights = np.linalg.solve(scatter, (means - centre).T)
    merit = (asked - centre) @ weights - 0.5 * np.einsum("gf,fg->g", means - centre, weights)
    guesses: Floats = np.eye(lesson.groups)[merit.argmax(axis=1)]
    return guesses


def _contrasts(matrix: Matrix, lesson: Lesson, *, telling_only: bool) -> NDArray[np.float32]:
    """Weighs each feature by how far each group's mean lies from that of all learners."""
    learnt, features = matrix[lesson.learners], matrix.shape[1]
    fold = np.arange(len(lesson.learners)) % FOLDS
    members = np.eye(lesson.groups, dtype=np.float32)[lesson.labels]
    totals = learnt.T @ members
    squares = np.bincount(learnt.indices, learnt.data**2, features) / len(fold)
    variance = np.maximum(squares - (totals.sum(axis=1) / len(fold)) ** 2, 1e-6).astype(np.float32)[:, None]
    held_out = np.zeros((len(fold), lesson.groups), np.float32)
    overall = np.zeros((features, lesson.groups), np.float32)
    offset = np.zeros(lesson.groups, np.float32)
    for number in range(FOLDS):
        out = fold == number
        part = learnt[out]
        sums, sizes = totals - part.T @ members[out], np.maximum(members[~out].sum(axis=0), 1)
        mean = sums @ np.full(lesson.groups, 1 / sizes.sum(), np.float32)
        weights = sums / sizes - mean[:, None]
        if telling_only:
            # Among n features, chance alone reaches a squared z-score of about 2 log n.
            z_squared = weights**2 * (sizes / (1 - sizes / sizes.sum())) / (variance + 1 / sizes)
            weights *= (1 + np.tanh((z_squared - 1.5 * np.float32(np.log1p(features))) / 4)) / variance
        held_out[out] = part @ weights - mean @ weights
        overall += weights / FOLDS
        offset += mean @ weights / FOLDS
    return np.vstack([held_out, matrix[lesson.asked] @ overall - offset])
