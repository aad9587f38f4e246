"""Matching rows to values by what is read together, for a mapping that is wholly secret.

Rows and values each get a vector from their own side's baskets. A soft matching starts from how often and
when each is read. Each round then favours the pairs whose neighbours are matched, a little more sharply.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.traces.attacks.hash_inversion.guesses import TOP, falling
from auditor.traces.attacks.hash_inversion.logs import (
    Dense,
    Log,
    alike_in_frequency,
    alike_in_time,
    crowding,
    numbered,
    unit,
)
from auditor.traces.attacks.sampling import Ints

MIN_READS = 3
"""An item that is read less often has no pattern to match."""
VALUES_PER_ROW = 3
DIMENSIONS = 150
ROUNDS = 18
SHARPNESS = (3, 50)
"""Of the first and the last round. A sharp start would lock in the first, poor matches."""


@dataclass(frozen=True)
class Matching:
    rows: Ints
    values: Ints
    """Those that took part."""
    guesses: Ints
    """For each of `rows`."""
    truncated: bool
    """Items were left out for the sake of time."""


def match(known: Log, seen: Log, limit: int, rng: np.random.Generator) -> Matching:
    rows = _commonest(seen, rng)
    values = _commonest(known, rng)[: VALUES_PER_ROW * len(rows)]
    truncated = max(len(rows), len(values)) > limit
    rows, values = rows[:limit], values[:limit]
    guesses = np.full((len(rows), TOP), -1)
    if min(len(rows), len(values)) < 2:
        return Matching(rows[:0], values, guesses[:0], truncated)
    start = alike_in_frequency(known, values, seen, rows)
    if (in_time := alike_in_time(known, values, seen, rows)) is not None:
        start += in_time
    # A row that holds several values looks like the commonest of them, which is also the one to guess.
    weights = (known.counts[values] / known.counts.max() + 1e-6).astype(np.float32) ** crowding(known, seen)
    plan = _balanced(start.copy(), weights)
    of_rows, of_values = _vectors(seen, rows, rng), _vectors(known, values, rng)
    if of_rows.any() and of_values.any():
        for sharpness in np.geomspace(*SHARPNESS, ROUNDS, dtype=np.float32):
            left, agreement, right = np.linalg.svd(of_rows.T @ (plan @ of_values), full_matrices=False)
            trust = np.sqrt(agreement)  # directions on which the two sides agree count for more
            merit = (sharpness * unit(of_rows @ (left * trust))) @ unit(of_values @ (right.T * trust)).T
            merit += start
            plan = _balanced(merit, weights)
    best = np.argsort(-plan, axis=1)[:, :TOP]
    guesses[:, : best.shape[1]] = values[best]
    return Matching(rows, values, guesses, truncated)


def _commonest(log: Log, rng: np.random.Generator) -> Ints:
    reads = np.bincount(log.item, minlength=len(log.counts)).astype(float)
    return falling(reads, rng)[: np.sum(reads >= MIN_READS)]


def _incidence(log: Log, items: Ints, basket: Ints) -> Any:
    """Baskets by items, 1 where the basket holds the item."""
    column = numbered(log.item, items)
    kept, shape = column >= 0, (basket.max(initial=0) + 1, len(items))
    holds = sparse.csr_array((np.ones(kept.sum(), bool), (basket[kept], column[kept])), shape)
    return holds.astype(np.float32)


def _vectors(log: Log, items: Ints, rng: np.random.Generator) -> Dense:
    """The leading eigenvectors of how much more often two items meet than chance would have them."""
    basis = rng.standard_normal((len(items), min(DIMENSIONS + 20, len(items))), dtype=np.float32)
    kinds = [_Surprise.of(_incidence(log, items, basket)) for basket in log.baskets]
    images = [kind.times(basis) for kind in kinds]
    weights = [1 / max(float(np.linalg.norm(image)), 1e-9) for image in images]
    for _ in range(3):
        basis = np.linalg.qr(sum(w * image for w, image in zip(weights, images, strict=True)))[0]
        images = [kind.times(basis) for kind in kinds]
    sizes, axes = np.linalg.eigh(basis.T @ sum(w * image for w, image in zip(weights, images, strict=True)))
    return unit(basis @ (axes * np.sqrt(np.maximum(sizes, 0)))[:, -DIMENSIONS:])


@dataclass(frozen=True)
class _Surprise:
    """(meetings - expected) / sqrt(expected) for all pairs of items, without ever forming the pairs."""

    baskets: Any
    """Each divided by the root of its size, so that a wholesaler weighs no more than their share."""
    own: Dense
    meetings: Dense

    @staticmethod
    def of(incidence: Any) -> "_Surprise":
        shared = incidence[np.flatnonzero(np.diff(incidence.indptr) > 1)]
        sizes = np.diff(shared.indptr).astype(np.float32)
        own = shared.T @ (1 / sizes)
        meetings = shared.sum(axis=0) - own + np.float32(1e-6)
        shared.data /= np.repeat(np.sqrt(sizes), np.diff(shared.indptr))
        return _Surprise(shared, own[:, None], meetings[:, None])

    def times(self, vectors: Dense) -> Dense:
        if not self.baskets.nnz:
            return np.zeros_like(vectors)
        scaled, total = vectors / np.sqrt(self.meetings), self.meetings.sum()
        met = self.baskets.T @ (self.baskets @ scaled) - self.own * scaled
        expected = self.meetings * (self.meetings.T @ scaled - self.meetings * scaled) / total
        product: Dense = (met - expected) / np.sqrt(self.meetings)
        return product


def _balanced(merit: Dense, weights: Dense) -> Dense:
    """Sinkhorn's soft assignment, computed in place: no value is the favourite of many rows."""
    merit -= merit.max(axis=1, keepdims=True)
    plan = np.exp(np.maximum(merit, -30, out=merit), out=merit)  # smaller numbers are slow to multiply
    by_value: NDArray[Any] = np.ones(plan.shape[1], np.float32)
    for _ in range(6):
        by_value = 1 / (1 / (plan @ by_value) @ plan + np.float32(1e-6))
    plan *= by_value * weights
    plan /= plan.sum(axis=1, keepdims=True)
    return plan
