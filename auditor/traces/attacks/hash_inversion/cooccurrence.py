"""Matching rows to values by what is read together, for a mapping that is wholly secret.

Rows and values each get a vector from their own side's baskets. Matching and aligning the two sets of
vectors then alternate, as in unsupervised word translation, starting from how often and when each is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.core.intervals import Floats
from auditor.traces.attacks.hash_inversion.guesses import TOP, falling
from auditor.traces.attacks.sampling import Ints

Dense = NDArray[np.float32]

MIN_READS = 3
"""An item that is read less often has no pattern to match."""
DIMENSIONS = 150
SHARPNESS = np.geomspace(10, 50, 14, dtype=np.float32)
TIME_BANDS = 50
TIME_WEIGHT = 30


@dataclass(frozen=True)
class Log:
    """Anonymous accesses: the attacker's own, of values, or the observed ones, of rows."""

    item: Ints
    baskets: Sequence[Ints]
    """For each way of being read together, such as in a query or by a user, the basket of each access."""
    time: Ints | None
    counts: Floats
    """Of each item."""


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
    values, rows = _commonest(known, rng), _commonest(seen, rng)
    truncated = max(len(rows), min(len(values), 2 * len(rows))) > limit
    rows = rows[:limit]
    values = values[: min(limit, 2 * len(rows))]
    guesses = np.full((len(rows), TOP), -1)
    if min(len(rows), len(values)) < 2:
        return Matching(rows[:0], values, guesses[:0], truncated)
    start = _alike_in_frequency(
        seen.counts[rows] / seen.counts.sum(), known.counts[values] / known.counts.sum(), seen
    )
    if known.time is not None and seen.time is not None:
        edges = np.unique(np.quantile(seen.time, np.linspace(0, 1, TIME_BANDS + 1)[:-1], method="lower"))
        edges = np.append(edges, seen.time.max() + 1)
        start += TIME_WEIGHT * _seasons(seen, rows, edges) @ _seasons(known, values, edges).T
    plan = _balanced(start.copy())
    of_rows, of_values = _vectors(seen, rows, rng), _vectors(known, values, rng)
    for sharpness in SHARPNESS if of_rows.any() and of_values.any() else ():
        left, agreement, right = np.linalg.svd(of_rows.T @ (plan @ of_values), full_matrices=False)
        # Directions on which the two sides agree count for more.
        trust = agreement**0.25
        merit = (sharpness * _unit(of_rows @ (left * trust))) @ _unit(of_values @ (right.T * trust)).T
        merit += start
        plan = _balanced(merit)
    best = np.argsort(-plan, axis=1)[:, :TOP]
    guesses[:, : best.shape[1]] = values[best]
    return Matching(rows, values, guesses, truncated)


def _commonest(log: Log, rng: np.random.Generator) -> Ints:
    reads = np.bincount(log.item, minlength=len(log.counts)).astype(float)
    return falling(reads, rng)[: np.sum(reads >= MIN_READS)]


def _incidence(log: Log, items: Ints, basket: Ints) -> Any:
    """Baskets by items, 1 where the basket holds the item."""
    number = np.full(len(log.counts), -1)
    number[items] = np.arange(len(items))
    column = number[log.item]
    kept = (column >= 0) & (basket >= 0)
    shape = (basket.max(initial=0) + 1, len(items))
    return sparse.csr_array((np.ones(kept.sum(), bool), (basket[kept], column[kept])), shape).astype(
        np.float32
    )


def _alike_in_frequency(rows: Floats, values: Floats, seen: Log) -> Dense:
    """The log density of Student's t, whose long tails forgive a row that several values share."""
    a, b = ((shares * seen.counts.sum() + 0.5).astype(np.float32) for shares in (rows, values))
    gap = np.log(a)[:, None] - np.log(b)
    alike: Dense = -3 * np.log1p(gap * gap / (10 / a[:, None] + (10 / b + 0.05)))
    return alike


def _seasons(log: Log, items: Ints, edges: Ints) -> Dense:
    """Unit vectors of when each item is read, whose products are Bhattacharyya coefficients."""
    assert log.time is not None
    band = np.searchsorted(edges, log.time, side="right") - 1
    cell = np.where((band >= 0) & (band < len(edges) - 1), band * len(log.counts) + log.item, -1)
    counts = np.bincount(cell[cell >= 0], minlength=(len(edges) - 1) * len(log.counts))
    return _unit(np.sqrt(counts.reshape(-1, len(log.counts)).T[items].astype(np.float32)))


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
    return _unit(basis @ (axes * np.sqrt(np.maximum(sizes, 0)))[:, -DIMENSIONS:])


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


def _unit(vectors: Dense) -> Dense:
    unit: Dense = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12))
    return unit


def _balanced(merit: Dense) -> Dense:
    """Sinkhorn's soft assignment, computed in place: no value is the favourite of many rows."""
    merit -= merit.max(axis=1, keepdims=True)
    plan = np.exp(np.maximum(merit, -30, out=merit), out=merit)  # smaller numbers are slow to multiply
    by_value = np.ones(plan.shape[1], np.float32)
    for _ in range(6):
        by_value = 1 / (1 / (plan @ by_value) @ plan + np.float32(1e-6))
    plan *= by_value
    plan /= plan.sum(axis=1, keepdims=True)
    return plan
