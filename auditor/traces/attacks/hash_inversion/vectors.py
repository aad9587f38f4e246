"""A vector for each item, such that products of vectors say which items are read together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.logs import Dense, Log, numbered, unit

DIMENSIONS = 160


def vectors(log: Log, items: Ints, rng: np.random.Generator) -> tuple[Dense, Dense]:
    """The leading eigenvectors of how much more often two items meet than by chance, and their signs.

    All are zero where no two items meet.
    """
    basis = rng.standard_normal((len(items), min(DIMENSIONS, len(items))), dtype=np.float32)
    kinds = [kind for basket in log.baskets if (kind := _surprise(log, items, basket))]
    if not kinds:
        return 0 * basis, 0 * basis[0]
    images = [kind.times(basis) for kind in kinds]
    # Queries and histories each count by their signal over their noise.
    weights = (np.linalg.norm(images, axis=(1, 2)) / [kind.noise for kind in kinds]).astype(np.float32)
    for _ in range(3):
        basis = np.linalg.qr(np.tensordot(weights, images, 1))[0]
        images = [kind.times(basis) for kind in kinds]
    sizes, axes = np.linalg.eigh(basis.T @ np.tensordot(weights, images, 1))
    return unit(basis @ (axes * np.sqrt(np.abs(sizes)))), np.sign(sizes)


@dataclass(frozen=True)
class _Surprise:
    """(meetings - expected) / sqrt(expected) for all pairs of items, without ever forming the pairs."""

    baskets: Any
    """Baskets by items. A basket's pairs weigh 1 / its size, so that no wholesaler drowns the rest."""
    own: Dense
    """The weight of each item's meetings with itself, which say nothing."""
    meetings: Dense

    @property
    def noise(self) -> float:
        """About the variance of an entry, if items met by chance."""
        return float(self.baskets.shape[0] / self.meetings.sum())

    def times(self, basis: Dense) -> Dense:
        scaled, total = basis / np.sqrt(self.meetings), self.meetings.sum()
        met = self.baskets.T @ (self.baskets @ scaled) - self.own * scaled
        expected = self.meetings * (self.meetings.T @ scaled - self.meetings * scaled) / total
        product: Dense = (met - expected) / np.sqrt(self.meetings)
        return product


def _surprise(log: Log, items: Ints, basket: Ints) -> _Surprise | None:
    column = numbered(log.item, items)
    kept, shape = column >= 0, (basket.max(initial=0) + 1, len(items))
    holds = sparse.csr_array((np.ones(kept.sum(), bool), (basket[kept], column[kept])), shape)
    shared = holds[np.flatnonzero(np.diff(holds.indptr) > 1)].astype(np.float32)
    if not shared.nnz:
        return None
    sizes = np.diff(shared.indptr).astype(np.float32)
    own = shared.T @ (1 / sizes)
    meetings = shared.sum(axis=0) - own + np.float32(1e-6)
    shared.data /= np.repeat(np.sqrt(sizes), np.diff(shared.indptr))
    return _Surprise(shared, own[:, None], meetings[:, None])
