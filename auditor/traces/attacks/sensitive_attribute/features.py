"""Anonymous observations as matrices with one line for each user. No label enters here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import compact, dense_codes, joint_codes
from auditor.traces.attacks.sampling.subspace import Dense, dominant_subspace

Matrix = Any
"""A SciPy CSR array."""

MAX_COMPONENTS = 48
USERS_PER_COMPONENT = 100
"""With fewer users for each, components add more noise to the classifier than they remove."""
MAX_PAIRED_TABLES = 12
"""Of more static tables than this, only the pairs that the search finds significant are used."""
BANDS = 12


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """One kind of observation, in the forms that the scorers read. All share one pattern of entries."""

    present: Matrix
    """1 where the count is positive."""
    logged: Matrix
    """log(1 + count)."""
    weighted: Matrix
    """TF-IDF, with each user of length 1."""
    components: Dense
    """The main ways in which users differ, so that tastes that say nothing of the group can be discounted."""

    @cached_property
    def logged_variance(self) -> Dense:
        """The variance of each column of `logged` over all users, kept above 0."""
        mean, square = (matrix.mean(axis=0) for matrix in (self.logged, self.logged.power(2)))
        return np.asarray(np.maximum(square - mean**2, 1e-6), np.float32)


def counts_by_user(user: Ints, feature: Ints, count: NDArray[Any] | None, users: int) -> Matrix:
    """Return counts by user, with a column for each distinct feature, in ascending order."""
    column = dense_codes(feature).astype(np.int32)
    counts = np.ones(len(user), np.float32) if count is None else count.astype(np.float32)
    return sparse.csr_array(
        (counts, (user.astype(np.int32), column)), shape=(users, column.max(initial=-1) + 1)
    )


def users_of(matrix: Matrix) -> Ints:
    """Return the user of each stored entry."""
    return np.repeat(compact(np.arange(matrix.shape[0])), np.diff(matrix.indptr))


def banded(numbers: NDArray[Any]) -> Matrix:
    """Encode one number a user three ways: the quantiles that it exceeds, its band, and its exact value."""
    users = np.arange(len(numbers))
    edges = np.unique(np.quantile(numbers, np.arange(1, BANDS) / BANDS))
    above = sparse.csr_array((numbers[:, None] > edges).astype(np.float32))
    codes = np.searchsorted(edges, numbers), np.unique(numbers, return_inverse=True)[1]
    return sparse.hstack(
        [above, *(counts_by_user(users, code, None, len(users)) for code in codes)], format="csr"
    )


def combinations_of(user: Ints, rows: Sequence[Ints], users: int) -> list[Matrix]:
    """Tally the whole bucket of static rows and their pairs, which can tell what no single table does."""
    pairs = combinations(rows, 2) if 2 < len(rows) <= MAX_PAIRED_TABLES else ()
    return [counts_by_user(user, joint_codes(*columns), None, users) for columns in (rows, *pairs)]


def feature_set(tallies: Sequence[Matrix], rng: np.random.Generator) -> FeatureSet | None:
    """Join the tallies and derive the forms that the scorers read; None if no feature tells users apart."""
    if not tallies:
        return None
    counts = sparse.hstack(tallies, format="csr", dtype=np.float32)
    users, features = counts.shape
    readers = np.bincount(counts.indices, minlength=features)
    varies = (
        np.bincount(counts.indices, counts.data != counts[[0]].toarray()[0, counts.indices], features) > 0
    )
    # A row with one reader, such as that of a user id, cannot carry over to another user.
    kept = np.flatnonzero((readers > 1) & (varies | (readers < users)))
    if not len(kept):
        return None
    counts = counts[:, kept]

    def with_entries(entries: NDArray[Any]) -> Matrix:
        return sparse.csr_array((entries.astype(np.float32), counts.indices, counts.indptr), counts.shape)

    logged = np.log1p(counts.data)
    tf_idf = logged * (1 + np.log(users / readers[kept], dtype=np.float32))[counts.indices]
    lengths = np.sqrt(with_entries(tf_idf**2).sum(axis=1))
    weighted = with_entries(tf_idf / np.repeat(lengths, np.diff(counts.indptr)))
    wanted = min(MAX_COMPONENTS, users // USERS_PER_COMPONENT, len(kept))
    return FeatureSet(
        with_entries(np.ones_like(logged)), with_entries(logged), weighted, _components(weighted, wanted, rng)
    )


def _components(matrix: Matrix, wanted: int, rng: np.random.Generator) -> Dense:
    """Return principal components by subspace iteration, whose start does not depend on column order."""

    def times(basis: Dense) -> Dense:
        product: Dense = matrix @ (matrix.T @ basis)
        product -= product.mean(axis=0)
        return product

    basis = dominant_subspace(times, rng.standard_normal((matrix.shape[0], wanted), dtype=np.float32))
    components: Dense = basis[:, basis.any(axis=0)]
    return components
