"""Search all users' groups for features that are significant even among so many.

Only what passes a Bonferroni test goes on to the classifier, where it is weighed on training users
and scored on the others. So chance findings hardly ever enter, while a row that tells about a few people, or
one pair of tables among hundreds, is found as an attacker with more labelled users would find it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Floats
from auditor.traces.attacks.sampling.arrays import common_cap
from auditor.traces.attacks.sensitive_attribute.channels import ENTRIES_AT_ONCE, FeatureFamily
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels
from auditor.traces.attacks.sensitive_attribute.significance import ALPHA, cells_of, members_of

MIN_Z = 6
"""For a whole family against its shuffled control. Features of one user are correlated, hence the margin."""
MAX_CHOSEN, MAX_USES = 6, 2
"""Families to keep, and how many may share a channel, so that one telling table crowds out no other pair."""
TELLING_PER_BLOCK = 10
"""The significant features that are kept from each block of a family, whether or not the family is kept."""
TELLING_ENTRIES = 2_000_000
"""Bounds those of all families together. The rarest stay, since a common one shows in its family's score."""


@dataclass(frozen=True)
class Patterns:
    """What a search found for one grouping."""

    families: Sequence[FeatureFamily] = ()
    """Those that tell most as a whole."""
    features: Sequence[Matrix] = ()
    """The most significant features of all families, so that a pair that tells about few people is kept."""

    def __add__(self, other: Patterns) -> Patterns:
        return Patterns([*self.families, *other.families], [*self.features, *other.features])


def find_patterns(
    families: Sequence[FeatureFamily],
    truths: Sequence[GroupLabels],
    rng: np.random.Generator,
    entries: int,
    most: int = MAX_CHOSEN,
) -> dict[GroupLabels, Patterns]:
    """Test every family against each grouping, on about `entries` in all, and choose `most` of them."""
    if not (families := [family for family in families if family.size]):
        return dict.fromkeys(truths, Patterns())
    users, cap = families[0].users, int(common_cap(np.array([family.size for family in families]), entries))
    members = [
        [members_of(t, labels, users) for labels in (t.labels, rng.permutation(t.labels))] for t in truths
    ]
    excess, cells = np.zeros((2, len(truths), len(families)))
    has_significant, features = np.zeros(excess.shape, bool), [list[Matrix]() for _ in truths]
    for column, family in enumerate(families):
        fits = family.size <= cap
        blocks = family.blocks() if fits else [family.sample(min(cap, ENTRIES_AT_ONCE))]
        alpha = ALPHA / len(families) / (family.block_count if fits else 1)
        for present in (each for counts in blocks for each in _indicators(counts)):
            for line, groups_and_control in enumerate(members):
                real, chance = (cells_of(present, each) for each in groups_and_control)
                excess[line, column] += real.evidence.sum() - chance.evidence.sum()
                cells[line, column] += len(chance.evidence)
                if len(telling := real.strongest_features(alpha)[:TELLING_PER_BLOCK]):
                    has_significant[line, column] = True
                    features[line] = _within_bound([*features[line], present[:, telling].tocsr()])
    z_scores = excess / np.sqrt(2 * np.maximum(cells, 1))
    z_scores[has_significant] = np.maximum(z_scores[has_significant], MIN_Z)
    return {
        truth: Patterns(_diverse(families, line)[:most], own)
        for truth, line, own in zip(truths, z_scores, features, strict=True)
    }


def _indicators(counts: Matrix) -> Iterator[Matrix]:
    """Yield which users have each feature, and which have more than the mean share of one that most have.

    In long histories everyone shows every common pair, and only how often can tell the groups apart.
    """
    if not counts.nnz:
        return
    yield sparse.csc_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)
    common = np.flatnonzero(np.diff(counts.indptr) > counts.shape[0] / 2)
    if len(common) and (shares := counts[:, common]).data.max() > 1:
        shares.data = shares.data / counts.sum(axis=1)[shares.indices]
        mean = (shares.sum(axis=0, dtype=float) / counts.shape[0]).repeat(np.diff(shares.indptr))
        shares.data = (shares.data > mean).astype(np.float32)
        shares.eliminate_zeros()
        yield shares


def _within_bound(features: list[Matrix]) -> list[Matrix]:
    """Return the features as they are or, past TELLING_ENTRIES, the rarest that fill half of it."""
    if sum(each.nnz for each in features) <= TELLING_ENTRIES:
        return features
    joined = sparse.hstack(features, format="csr")
    readers = np.bincount(joined.indices, minlength=joined.shape[1])
    rarest = np.argsort(readers, kind="stable")
    return [joined[:, rarest[np.cumsum(readers[rarest]) <= TELLING_ENTRIES // 2]]]


def _diverse(families: Sequence[FeatureFamily], z_scores: Floats) -> list[FeatureFamily]:
    chosen, uses = [], Counter[str]()
    for number in np.argsort(-z_scores, kind="stable")[: np.sum(z_scores >= MIN_Z)]:
        if all(uses[channel] < MAX_USES for channel in families[number].names):
            chosen.append(families[number])
            uses.update(families[number].names)
    return chosen
