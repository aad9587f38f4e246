"""Test features against groups, with a Bonferroni correction for their number."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling.arrays import compact
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import MIN_RARE_GROUP, GroupLabels

ALPHA = 0.01
SINGLE_ALPHA = 0.1
"""For single features. The bound on chance is loose, and a miss here would pass a leak about a few people."""
MIN_READERS = 3
"""A feature that fewer users have cannot be significant, and is not counted as a test."""
MAX_RARE_GROUPS = 8
"""How many pooled groups are attacked on their own."""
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

    def strongest_features(self, alpha: float) -> Ints:
        """Return the features of the significant cells, strongest first."""
        return np.array(list(dict.fromkeys(self.feature[self.significant(alpha)]))[:MAX_TELLING], np.int64)


def members_of(truth: GroupLabels, labels: Ints, users: int) -> Matrix:
    """Return a 0/1 matrix of all users by groups. `labels` are those of `truth`, or a shuffle of them."""
    ones = np.ones(len(labels), np.float32)
    return sparse.csr_array((ones, (compact(truth.users), compact(labels))), (users, len(truth.names)))


def cells_of(present: Matrix, members: Matrix) -> Cells:
    """Test each feature of a 0/1 matrix of users by features against each group."""
    return _tested((present.T @ members).tocsr(), np.bincount(members.indices, minlength=members.shape[1]))


def telling_features(present: Matrix, truth: GroupLabels) -> Matrix:
    """Return `present` cut to the columns that predict some group, plus the products of pairs that do."""
    cells = cells_of(present, members_of(truth, truth.labels, present.shape[0]))
    singles = cells.strongest_features(SINGLE_ALPHA)
    readers = np.bincount(present.indices, minlength=present.shape[1])
    distance = np.abs(readers - len(truth.users) / 2)
    distance[cells.feature[cells.significant()]] = np.inf  # their pairs would all be significant
    common = np.argsort(distance, kind="stable")[: min(CO_READ_FEATURES, np.isfinite(distance).sum())]
    dense = present[:, common].toarray()
    first, second = np.triu_indices(len(common), 1)
    of_groups = (dense[truth.users[truth.labels == label]] for label in range(len(truth.names)))
    together = sparse.csr_array(np.column_stack([(own.T @ own)[first, second] for own in of_groups]))
    pairs = _tested(together, truth.sizes).strongest_features(ALPHA)
    products = sparse.csr_array(dense[:, first[pairs]] * dense[:, second[pairs]])
    return sparse.hstack([present[:, singles], products], format="csr")


def exposed_rare_groups(present: Matrix, rare: GroupLabels) -> GroupLabels | None:
    """Return the rare groups that have a significant feature, with all other users as a last group."""
    cells, others = cells_of(present, members_of(rare, rare.labels, present.shape[0])), len(rare.names) - 1
    strongest = dict.fromkeys(cells.group[cells.significant()])
    if not (exposed := [label for label in strongest if label != others][:MAX_RARE_GROUPS]):
        return None
    truth = rare.only(exposed)
    return truth if truth.sizes.min() >= MIN_RARE_GROUP else None


def _tested(counts: Matrix, sizes: Ints) -> Cells:
    """Test a CSR matrix of features by groups that counts the members who have each feature."""
    feature, total = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr)), int(sizes.sum())
    readers = np.bincount(feature, counts.data, counts.shape[0]).astype(np.int64)
    kept = np.flatnonzero(readers[feature] >= MIN_READERS)
    group, feature, both = counts.indices[kept], feature[kept], counts.data[kept].astype(np.int64)
    have, size, n_log_n = readers[feature], sizes[group], _n_log_n(total)
    inside = sum(n_log_n[n] for n in (both, have - both, size - both, total - have - size + both))
    margins = n_log_n[have] + n_log_n[total - have] + (n_log_n[sizes] + n_log_n[total - sizes])[group]
    tests = int(np.sum(readers >= MIN_READERS)) * int(np.count_nonzero(sizes))
    return Cells(group, feature, inside - margins + n_log_n[total], tests)


@lru_cache(maxsize=8)
def _n_log_n(most: int) -> Floats:
    return np.asarray(xlogy(numbers := np.arange(most + 1), numbers))
