"""The strategies. Each gets anonymous observations, and the groups of the training users alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sensitive_attribute.features import FeatureSet, Matrix
from auditor.traces.attacks.sensitive_attribute.scorers import (
    FOLDS,
    Scores,
    centroid_contrast,
    naive_bayes,
    significant_contrast,
)

FeatureSource = Literal["history", "profile", "read_counts", "timing", "patterns"]
"""Where features come from. Each but `patterns` is also a strategy of its own."""
Sources = Mapping[FeatureSource, Sequence[FeatureSet]]

SHRINKAGE = 8
"""Of the discriminant's covariance, chosen on Complete Journey and synthetic traces."""
MIN_VARIANCE = 1e-9
"""Scores that vary less than this differ only by rounding."""
USEFUL_Z = 2
"""A scorer enters the discriminant if it separates the training users by this many standard errors."""
CONVINCING_Z = 4
"""Without any leak, the best of a dozen scorers reaches this in a few splits of a hundred."""


class Variant(NamedTuple):
    """A strategy in one of its forms, of which the best is reported."""

    strategy: str
    by_rate: bool | None = None


@dataclass(frozen=True)
class LabelledSplit:
    """The users whose groups the attacker is told, and those whose groups they guess."""

    training: Ints
    """Sorted by group, and in random order within each."""
    labels: Ints
    groups: int
    test: Ints

    def members(self, users: int) -> Scores:
        """Return a matrix of users by groups, with a 1 for each training user's group."""
        members = np.zeros((users, self.groups), np.float32)
        members[self.training, self.labels] = 1
        return members


@dataclass(frozen=True)
class Guesses:
    """One line for each test user, and one column for each group."""

    shares: Floats
    """How the guess is divided among the groups."""
    log_likelihoods: Floats | None = None
    convinced: bool = False
    """The training users showed the attacker that these scores are better than chance."""


@dataclass(frozen=True)
class _Scored:
    """A feature set's scores for all users, each with how well it separates the training users."""

    blocks: Sequence[tuple[Scores, float]]
    components: Scores


def guess(counts: Matrix | None, sources: Sources, split: LabelledSplit) -> dict[Variant, Guesses]:
    """Return the guesses of every strategy that has something to go on. The last one uses everything."""
    guesses = {} if counts is None else per_item(counts, split)
    scored = {features: _scored(features, split) for features in distinct_sets(sources)}
    used = {source: [scored[features] for features in sets] for source, sets in sources.items() if sets}
    guesses |= {Variant(source): classify(own, split) for source, own in used.items() if source != "patterns"}
    if len(used) > 1 or "patterns" in used:
        guesses[Variant("combined")] = classify(list(scored.values()), split)
    return guesses


def distinct_sets(sources: Sources) -> list[FeatureSet]:
    """Return each feature set once, though it may belong to two sources."""
    return list(dict.fromkeys(features for sets in sources.values() for features in sets))


def per_item(counts: Matrix, split: LabelledSplit) -> dict[Variant, Guesses]:
    """Make the paper's guess for each access: the group that read the row most, in number or for its size.

    A user's guess is divided among the groups as the guesses for their accesses are.
    """
    # Groups come first, as NumPy is slow along a short last axis.
    votes = (counts.T @ split.members(counts.shape[0])).T.astype(float, order="C")
    totals, test = np.maximum(votes.sum(axis=1, keepdims=True), 1), counts[split.test]

    def guesses(weights: Floats) -> Guesses:
        best = (weights == weights.max(axis=0)).astype(np.float32)
        shares = (test @ (best / best.sum(axis=0)).T).astype(float) + 1e-12
        return Guesses(shares / shares.sum(axis=1, keepdims=True))

    return {
        Variant("per_item", by_rate=False): guesses(votes + totals / (2 * totals.sum())),
        Variant("per_item", by_rate=True): guesses(votes / totals),
    }


def classify(scored: Sequence[_Scored], split: LabelledSplit) -> Guesses:
    """Weigh the useful scores by linear discriminant analysis, with all groups counting alike."""
    best = max(z for each in scored for _, z in each.blocks)
    least = USEFUL_Z if best >= USEFUL_Z else -np.inf
    parts = []
    for each in scored:
        useful = [scores for scores, z in each.blocks if z >= least]
        parts += [*useful, each.components] if useful else []
    features = np.hstack(parts)
    known, test = features[split.training].astype(float), features[split.test].astype(float)
    members = np.eye(split.groups)[split.labels]
    sizes = members.sum(axis=0)
    means = members.T @ known / sizes[:, None]
    within = (known - means[split.labels]) / np.sqrt(sizes[split.labels] * split.groups)[:, None]
    scatter = within.T @ within
    # Shrinks more, the fewer users there are for each score; a constant score gets no weight.
    shrinkage = SHRINKAGE * features.shape[1] * np.mean(1 / sizes) / split.groups + 1e-3
    scatter += np.diag(shrinkage * (np.diag(scatter) + 0.01 * means.var(axis=0)) + MIN_VARIANCE)
    centre = means.mean(axis=0)
    weights = np.linalg.solve(scatter, (means - centre).T)
    scores = (test - centre) @ weights - 0.5 * np.einsum("gf,fg->g", means - centre, weights)
    return Guesses(np.eye(split.groups)[scores.argmax(axis=1)], scores, convinced=best >= CONVINCING_Z)


def _scored(features: FeatureSet, split: LabelledSplit) -> _Scored:
    members = split.members(features.present.shape[0])
    folds = np.full(len(members), -1)
    folds[split.training] = np.arange(len(split.training)) % FOLDS
    blocks = (
        centroid_contrast(features, members),
        naive_bayes(features, members),
        significant_contrast(features, members, folds),
    )
    training = members[split.training]
    return _Scored([(b, _separation(b[split.training], training)) for b in blocks], features.components)


def _separation(scores: Scores, members: Scores) -> float:
    """Return the z-score by which groups score higher for themselves: pooled, or of the best group."""
    scores, members = scores - scores.mean(axis=0), members - members.mean(axis=0)
    spread = np.sqrt(((scores**2).mean(axis=0) + MIN_VARIANCE) * (members**2).sum(axis=0))
    z, groups = (scores * members).sum(axis=0) / spread, members.shape[1]
    # Chance alone lifts the best of several groups by about sqrt(log groups).
    return float(max(z.mean() * np.sqrt(groups - 1), z.max() - np.sqrt(np.log(groups - 1))))
