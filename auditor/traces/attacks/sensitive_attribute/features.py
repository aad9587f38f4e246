"""Anonymous histories as matrices with one line for each user. No label enters here."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.stats.intervals import Ints

Matrix = Any
"""A SciPy CSR array."""

MAX_FEATURES = 60_000
MAX_COMPONENTS = 48
USERS_PER_COMPONENT = 100
MAX_PAIRED_TABLES = 12
COUNT_BANDS = 12


@dataclass(frozen=True)
class FeatureSet:
    """One kind of observation, in the three forms that the classifier reads."""

    logged: Matrix
    """log(1 + count): keeps a single telling row at full strength."""
    weighted: Matrix
    """TF-IDF, each user of length 1: adds up many faint hints."""
    components: NDArray[np.float32]
    """The main ways in which users differ, so that tastes that say nothing of the group can be discounted."""


def tally(user: Ints, feature: NDArray[Any], count: Ints | None, users: int) -> Matrix:
    """Return counts by user, with a column for each distinct feature."""
    distinct, column = np.unique(feature, return_inverse=True)
    counts = np.ones(len(user), np.float32) if count is None else count.astype(np.float32)
    return sparse.csr_array((counts, (user, column)), shape=(users, len(distinct)))


def read_counts(reads: Ints) -> Matrix:
    """Encode how many rows each user read, which even ORAM shows: the exact number, and its band."""
    users = np.arange(len(reads))
    edges = np.quantile(reads, np.linspace(0, 1, COUNT_BANDS + 1)[1:-1])
    above = sparse.csr_array((reads[:, None] > np.unique(edges)).astype(np.float32))
    band = np.searchsorted(edges, reads)
    return sparse.hstack([above, tally(users, band, None, len(reads)), tally(users, reads, None, len(reads))])


def combinations_of(user: Ints, rows: Sequence[Ints], users: int) -> list[Matrix]:
    """Tally pairs of static rows and the whole bucket, which can tell what no single table does."""
    codes = [np.unique(column, return_inverse=True)[1] for column in rows]
    pairs = combinations(codes, 2) if 2 < len(codes) <= MAX_PAIRED_TABLES else ()
    buckets = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1]
    return [tally(user, key, None, users) for key in (buckets, *(a * len(user) + b for a, b in pairs))]


def feature_set(tallies: Sequence[Matrix], rng: np.random.Generator) -> FeatureSet:
    """Join the tallies, drop the rarest features, and derive the forms that the classifier reads."""
    logged = sparse.hstack(tallies, format="csr", dtype=np.float32)
    users, features = logged.shape
    readers = np.bincount(logged.indices, minlength=features)
    # A row with one reader, such as that of a user id, cannot carry over to another user.
    too_rare = np.sort(readers)[-MAX_FEATURES - 1] if features > MAX_FEATURES else 1
    kept = np.flatnonzero(readers > max(too_rare, 1))
    logged = logged[:, kept].log1p()
    weighted = logged.copy()
    weighted.data *= (1 + np.log(users / readers[kept]))[weighted.indices]
    weighted.data /= np.repeat(np.sqrt(weighted.power(2).sum(axis=1)), np.diff(weighted.indptr))
    wanted = min(MAX_COMPONENTS, users // USERS_PER_COMPONENT, len(kept))
    return FeatureSet(logged, weighted, _components(weighted, wanted, rng))


def _components(matrix: Matrix, wanted: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return principal components by subspace iteration, whose start does not depend on column order."""
    basis = rng.standard_normal((matrix.shape[0], wanted), dtype=np.float32)
    for _ in range(3):
        basis = matrix @ (matrix.T @ basis)
        basis -= basis.mean(axis=0)
        sizes, axes = np.linalg.eigh(basis.T.astype(float) @ basis)
        real = sizes > 1e-8 * sizes.max(initial=1)
        basis = basis @ (axes[:, real] / np.sqrt(sizes[real])).astype(np.float32)
    return basis
