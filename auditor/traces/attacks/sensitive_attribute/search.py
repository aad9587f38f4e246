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
from auditor.traces.attacks.sensitive_attribute.candidates import Candidate, Channel
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import Attribute, GroupLabels

ALPHA = 0.01
SINGLE_ALPHA = 0.1
"""For single features. The bound on chance is loose, and a miss here would pass a leak about a few people."""
MIN_READERS = 3
"""A feature that fewer users have cannot be significant, and is not counted as a test."""
SEARCHED_ENTRIES = 30_000_000
"""For all candidates together: a few seconds."""
MAX_RARE_GROUPS, MIN_RARE_GROUP = 8, 4
"""How many pooled groups are attacked on their own, and the fewest users from whom a half can learn."""
MIN_Z = 6
"""For a whole family against its shuffled control. Features of one user are correlated, hence the margin."""
MAX_CHOSEN, MAX_USES = 6, 2
"""Families to keep, and how many may share a channel, so that one telling table crowds out no other pair."""
MAX_TELLING = 100
"""Of single features, and of pairs. A leak that is spread over more needs no search."""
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


def choose(
    candidates: Sequence[Candidate], truths: Sequence[GroupLabels], rng: np.random.Generator
) -> list[list[Candidate]]:
    """Return, for each grouping, the candidates that tell most about it, if any is significant."""
    shuffled = [rng.permutation(truth.labels) for truth in truths]
    z_scores, most = np.zeros((len(truths), len(candidates))), entries_each(candidates)
    for column, candidate in enumerate(candidates):
        present = candidate.build(most).sign()
        for line, (truth, control) in enumerate(zip(truths, shuffled, strict=True)):
            real, chance = (cells_of(present, truth.users, labels) for labels in (truth.labels, control))
            z = (real.evidence.sum() - chance.evidence.sum()) / np.sqrt(2 * max(len(chance.evidence), 1))
            z_scores[line, column] = max(z, MIN_Z) if len(real.significant(ALPHA / len(candidates))) else z
    return [_diverse(candidates, line) for line in z_scores]


def entries_each(candidates: Sequence[Candidate]) -> int:
    """Return how many entries each candidate may hold in the search. Small ones leave room to the others."""
    costs = np.sort([candidate.cost for candidate in candidates] or [0])
    return int(np.max((SEARCHED_ENTRIES - (np.cumsum(costs) - costs)) / np.arange(len(costs), 0, -1)))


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


def _diverse(candidates: Sequence[Candidate], z_scores: Floats) -> list[Candidate]:
    chosen, uses = [], Counter[Channel]()
    for number in np.argsort(-z_scores, kind="stable")[: np.sum(z_scores >= MIN_Z)]:
        if all(uses[channel] < MAX_USES for channel in candidates[number].channels):
            chosen.append(candidates[number])
            uses.update(candidates[number].channels)
    return chosen[:MAX_CHOSEN]
