"""Search all users' groups for features that are significant even among so many.

Only what passes a Bonferroni test goes on to the classifier, where it is weighed on training users
and scored on the others. So chance findings hardly ever enter, while a row that tells about a few people, or
one pair of tables among hundreds, is found as an attacker with more labelled users would find it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sensitive_attribute.channels import Channel, FeatureFamily
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import Attribute, GroupLabels

ALPHA = 0.01
SINGLE_ALPHA = 0.1
"""For single features. The bound on chance is loose, and a miss here would pass a leak about a few people."""
MIN_READERS = 3
"""A feature that fewer users have cannot be significant, and is not counted as a test."""
QUICK_ENTRIES = 30_000_000
"""What the first search takes from all families together: a few seconds."""
MAX_ENTRIES = 1_000_000_000
"""The most that the full search takes on: a minute or two."""
MAX_RARE_GROUPS, MIN_RARE_GROUP = 8, 4
"""How many pooled groups are attacked on their own, and the fewest users from whom a half can learn."""
MIN_Z = 6
"""For a whole family against its shuffled control. Features of one user are correlated, hence the margin."""
MAX_CHOSEN, MAX_USES = 6, 2
"""Families to keep, and how many may share a channel, so that one telling table crowds out no other pair."""
MAX_TELLING = 100
"""Of single features, and of pairs. A leak that is spread over more needs no search."""
TELLING_PER_BLOCK = 10
"""The significant features that are kept from each block of a family, whether or not the family is kept."""
TELLING_ENTRIES = 2_000_000
"""Bounds those of all families together. The rarest stay, since a common one shows in its family's score."""
CO_READ_FEATURES = 400
"""The features that come nearest to half of the users are tried in all pairs."""


@dataclass(frozen=True)
class Cells:
    """The pairs of a group and a feature that occur, each with its evidence against independence."""

    group: Ints
    feature: Ints
    evidence: Floats
    """Half the G statistic of the 2 x 2 table. Chance exceeds t with a probability of about exp(-t)."""
    tests: int

    def significant(self, alpha: float = ALPHA) -> Ints:
        """Return the cells that pass a Bonferroni test at this level, strongest first."""
        passing = np.flatnonzero(self.evidence > np.log(max(self.tests, 1) / alpha))
        return passing[np.argsort(-self.evidence[passing], kind="stable")]


@dataclass(frozen=True)
class Patterns:
    """What the search found for one grouping."""

    families: Sequence[FeatureFamily] = ()
    """Those that tell most as a whole."""
    features: Sequence[Matrix] = ()
    """The most significant features of all families, so that a pair that tells about few people is kept."""


def cells_of(present: Matrix, users: Ints, labels: Ints) -> Cells:
    """Test each feature of a 0/1 matrix against each group. `labels` holds the groups of these `users`."""
    sizes = np.bincount(labels)
    members = sparse.csr_array(
        (np.ones(len(users), np.float32), (labels, users)), (len(sizes), present.shape[0])
    )
    return _tested((members @ present).tocoo(), sizes)


def telling_features(present: Matrix, truth: GroupLabels) -> Matrix:
    """Return `present` cut to the columns that predict some group, plus the products of pairs that do."""
    cells = cells_of(present, truth.users, truth.labels)
    singles = _strongest_features(cells, SINGLE_ALPHA)
    readers = np.bincount(present.indices, minlength=present.shape[1])
    distance = np.abs(readers - len(truth.users) / 2)
    distance[cells.feature[cells.significant()]] = np.inf  # their pairs would all be significant
    common = np.argsort(distance, kind="stable")[: min(CO_READ_FEATURES, np.isfinite(distance).sum())]
    dense = present[:, common].toarray()
    first, second = np.triu_indices(len(common), 1)
    of_groups = (dense[truth.users[truth.labels == label]] for label in range(len(truth.names)))
    together = sparse.coo_array(np.array([(own.T @ own)[first, second] for own in of_groups]))
    pairs = _strongest_features(_tested(together, truth.sizes), ALPHA)
    products = sparse.csr_array(dense[:, first[pairs]] * dense[:, second[pairs]])
    return sparse.hstack([present[:, singles], products], format="csr")


def exposed_rare_groups(present: Matrix, attribute: Attribute) -> GroupLabels | None:
    """Return the pooled groups that have a significant feature, with all other users as a last group."""
    values, kept = attribute.values, set(attribute.groupings[0].names)
    is_rare = (values.sizes >= MIN_RARE_GROUP) & [name not in kept for name in values.names]
    if not is_rare.any():
        return None
    cells = cells_of(present, values.users, np.where(is_rare[values.labels], values.labels + 1, 0))
    strongest = dict.fromkeys(cells.group[cells.significant()] - 1)
    if not (exposed := [label for label in strongest if label >= 0][:MAX_RARE_GROUPS]):
        return None
    label_of = np.full(len(values.names), len(exposed))
    label_of[exposed] = np.arange(len(exposed))
    names = (*(values.names[label] for label in exposed), None)
    truth = GroupLabels(values.users, label_of[values.labels], names)
    return truth if truth.sizes.min() >= MIN_RARE_GROUP else None


def find_patterns(
    families: Sequence[FeatureFamily], truths: Sequence[GroupLabels], rng: np.random.Generator, *, quick: bool
) -> dict[GroupLabels, Patterns]:
    """Test every family against each grouping: on all entries or, if `quick`, on QUICK_ENTRIES in all."""
    shuffled = [rng.permutation(truth.labels) for truth in truths]
    excess, cells = np.zeros((2, len(truths), len(families)))
    has_significant, features = np.zeros(excess.shape, bool), [list[Matrix]() for _ in truths]
    most = _quick_entries_each(families)
    for column, family in enumerate(families):
        for counts in [family.sample(most)] if quick else family.blocks():
            present = counts.sign()
            # The blocks of a family share its part of the level, by their sizes.
            alpha = ALPHA / len(families) * (1 if quick else float(counts.sum()) / family.size)
            for line, (truth, control) in enumerate(zip(truths, shuffled, strict=True)):
                real, chance = (cells_of(present, truth.users, labels) for labels in (truth.labels, control))
                excess[line, column] += real.evidence.sum() - chance.evidence.sum()
                cells[line, column] += len(chance.evidence)
                if real.tests and len(telling := _strongest_features(real, alpha)[:TELLING_PER_BLOCK]):
                    has_significant[line, column] = True
                    features[line] = _within_bound([*features[line], present[:, telling]])
    z_scores = excess / np.sqrt(2 * np.maximum(cells, 1))
    z_scores[has_significant] = np.maximum(z_scores[has_significant], MIN_Z)
    return {
        truth: Patterns(_diverse(families, line), own)
        for truth, line, own in zip(truths, z_scores, features, strict=True)
    }


def _within_bound(features: list[Matrix]) -> list[Matrix]:
    """Return the features as they are or, past TELLING_ENTRIES, the rarest that fill half of it."""
    if sum(each.nnz for each in features) <= TELLING_ENTRIES:
        return features
    joined = sparse.hstack(features, format="csr")
    readers = np.bincount(joined.indices, minlength=joined.shape[1])
    rarest = np.argsort(readers, kind="stable")
    return [joined[:, rarest[np.cumsum(readers[rarest]) <= TELLING_ENTRIES // 2]]]


def _quick_entries_each(families: Sequence[FeatureFamily]) -> int:
    """Return how many entries the first search takes from a family. Small ones leave room to the others."""
    sizes = np.sort([family.size for family in families] or [0])
    return int(np.max((QUICK_ENTRIES - (np.cumsum(sizes) - sizes)) / np.arange(len(sizes), 0, -1)))


def _tested(counts: Matrix, sizes: Ints) -> Cells:
    """Test a COO matrix of groups by features that counts the members who have each feature."""
    readers = np.bincount(counts.col, counts.data, counts.shape[1]).astype(np.int64)
    kept = readers[counts.col] >= MIN_READERS
    group, feature, both = counts.row[kept], counts.col[kept], counts.data[kept].astype(np.int64)
    have, size, total = readers[feature], sizes[group], sizes.sum()
    n_log_n = xlogy(numbers := np.arange(total + 1), numbers)
    inside = sum(n_log_n[n] for n in (both, have - both, size - both, total - have - size + both))
    margins = sum(n_log_n[n] for n in (have, total - have, size, total - size))
    return Cells(
        group,
        feature,
        inside - margins + n_log_n[total],
        int(np.sum(readers >= MIN_READERS)) * int(np.count_nonzero(sizes)),
    )


def _strongest_features(cells: Cells, alpha: float) -> Ints:
    return np.array(list(dict.fromkeys(cells.feature[cells.significant(alpha)]))[:MAX_TELLING], np.int64)


def _diverse(families: Sequence[FeatureFamily], z_scores: Floats) -> list[FeatureFamily]:
    chosen, uses = [], Counter[Channel]()
    for number in np.argsort(-z_scores, kind="stable")[: np.sum(z_scores >= MIN_Z)]:
        if all(uses[channel] < MAX_USES for channel in families[number].channels):
            chosen.append(families[number])
            uses.update(families[number].channels)
    return chosen[:MAX_CHOSEN]
