"""Spectral embeddings of items, whose inner products say which items are read together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.likelihoods import AccessLog, index_among, normalise_rows
from auditor.traces.attacks.sampling.subspace import Dense, dominant_subspace


def embed(log: AccessLog, items: Ints, dimensions: int, rng: np.random.Generator) -> tuple[Dense, Dense]:
    """Return a unit vector for each item, and the sign of each dimension's eigenvalue.

    The vectors are the leading eigenvectors of the Pearson residuals of co-occurrence, found by subspace
    iteration and scaled by the root of their eigenvalues. All are zero where no two items share a basket.
    """
    basis = rng.standard_normal((len(items), min(dimensions, len(items))), dtype=np.float32)
    kinds = [kind for basket in log.baskets if (kind := _residuals(log, items, basket))]
    if not kinds:
        return 0 * basis, 0 * basis[0]
    images = [kind.times(basis) for kind in kinds]
    # Queries and histories each count by their signal over their noise.
    weights = (np.linalg.norm(images, axis=(1, 2)) / [kind.noise for kind in kinds]).astype(np.float32)

    def times(vectors: Dense) -> Dense:
        return np.tensordot(weights, [kind.times(vectors) for kind in kinds], 1)

    basis = dominant_subspace(times, basis)
    sizes, axes = np.linalg.eigh(basis.T @ times(basis))
    return normalise_rows(basis @ (axes * np.sqrt(np.abs(sizes)))), np.sign(sizes)


@dataclass(frozen=True)
class _Residuals:
    """The matrix (observed - expected) / sqrt(expected) over all pairs of items, kept in factored form."""

    baskets: Any
    """Sparse, baskets by items. A basket's pairs weigh 1 / its size, so that huge ones do not dominate."""
    diagonal: Dense
    """The diagonal of the co-occurrence matrix, which is left out."""
    margins: Dense
    """Each item's total co-occurrence with other items."""

    @property
    def noise(self) -> float:
        """The approximate variance of an entry if items were read independently."""
        return float(self.baskets.shape[0] / self.margins.sum())

    def times(self, basis: Dense) -> Dense:
        """Multiply the matrix by `basis`."""
        scaled, total = basis / np.sqrt(self.margins), self.margins.sum()
        observed = self.baskets.T @ (self.baskets @ scaled) - self.diagonal * scaled
        expected = self.margins * (self.margins.T @ scaled - self.margins * scaled) / total
        product: Dense = (observed - expected) / np.sqrt(self.margins)
        return product


def _residuals(log: AccessLog, items: Ints, basket: Ints) -> _Residuals | None:
    """Return the residuals for one kind of basket, or None if no basket holds two of the items."""
    column = index_among(log.item, items)
    kept, shape = column >= 0, (basket.max(initial=0) + 1, len(items))
    holds = sparse.csr_array((np.ones(kept.sum(), bool), (basket[kept], column[kept])), shape)
    shared = holds[np.flatnonzero(np.diff(holds.indptr) > 1)].astype(np.float32)
    if not shared.nnz:
        return None
    sizes = np.diff(shared.indptr).astype(np.float32)
    diagonal = shared.T @ (1 / sizes)
    margins = shared.sum(axis=0) - diagonal + np.float32(1e-6)
    shared.data /= np.repeat(np.sqrt(sizes), np.diff(shared.indptr))
    return _Residuals(shared, diagonal[:, None], margins[:, None])
