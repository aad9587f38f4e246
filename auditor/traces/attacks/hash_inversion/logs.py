"""Anonymous accesses, and what they say of each item before any is matched: how often and when it is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints

Dense = NDArray[np.float32]

TIME_BANDS = 50


@dataclass(frozen=True)
class Log:
    """The attacker's own accesses, whose items are values, or the observed ones, whose items are rows."""

    item: Ints
    baskets: Sequence[Ints]
    """The basket of each access: its query and, where queries can be tied together, its user."""
    time: Ints | None
    counts: Floats
    """Of each item."""


def crowding(known: Log, seen: Log) -> float:
    """The share of values that have company in their row, to judge by how few rows were read."""
    values = np.minimum(known.counts / known.counts.sum() * seen.counts.sum(), 1).sum()
    return float(np.clip(1 - (np.count_nonzero(seen.counts) / values) ** 2, 0.02, 0.98))


def alike_in_frequency(known: Log, values: Ints, seen: Log, rows: Ints) -> Dense:
    """For each row and value, the log likelihood of the row's count if it holds the value.

    What else a row holds is, under a good hash, as much as any other row holds.
    """
    read, expected = (
        seen.counts[rows] + 0.5,
        known.counts[values] / known.counts.sum() * seen.counts.sum() + 0.5,
    )
    grid = np.geomspace(0.5, 1.01 * max(read.max(), expected.max()), 240)
    company = np.quantile(seen.counts[seen.counts > 0], (np.arange(24) + 0.5) / 24)
    shared, crowded = (
        _density(grid[:, None, None], grid[:, None] + company).mean(axis=2),
        crowding(known, seen),
    )
    table = np.log(crowded * shared + (1 - crowded) * _density(grid[:, None], grid)).astype(np.float32)
    alike: Dense = table[np.searchsorted(grid, read)][:, np.searchsorted(grid, expected)]
    return alike


def alike_in_time(known: Log, values: Ints, seen: Log, rows: Ints) -> Dense | None:
    """How alike their ups and downs are, weighted by how well those repeat within the attacker's own data."""
    if known.time is None or seen.time is None:
        return None
    starts = np.quantile(seen.time, np.arange(TIME_BANDS) / TIME_BANDS, method="lower")
    edges = np.unique(np.append(starts, seen.time.max() + 1))
    even = known.baskets[-1] % 2 == 0
    halves = [_swings(known.item[half], known.time[half], values, edges) for half in (even, ~even)]
    agreement = max(float((halves[0] * halves[1]).sum(axis=1).mean()), 0)
    reliability = min(2 * agreement / (1 + agreement), 0.8)  # Spearman and Brown: from halves to the whole
    # The log likelihood ratio of correlated normals, at a quarter since neighbouring bands say much the same.
    weight = len(edges) / 4 * reliability / (1 - reliability**2)
    return (weight * _swings(seen.item, seen.time, rows, edges)) @ _swings(
        known.item, known.time, values, edges
    ).T


def unit(vectors: Dense) -> Dense:
    scaled: Dense = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12))
    return scaled


def numbered(item: Ints, chosen: Ints) -> Ints:
    """The place of each item among those chosen; -1 for the rest."""
    place = np.full(max(item.max(initial=0), chosen.max()) + 1, -1)
    place[chosen] = np.arange(len(chosen))
    return place[item]


def _density(a: Floats, b: Floats) -> Floats:
    """Student's t for the log ratio of two counts, wider than Poisson's as users repeat themselves."""
    variance = 2 / a + 2 / b + 0.01
    tail = 1 + (np.log(a) - np.log(b)) ** 2 / variance / 5
    density: Floats = 1 / (tail * tail * tail * np.sqrt(variance))
    return density


def _swings(item: Ints, time: Ints, chosen: Ints, edges: Ints) -> Dense:
    """For each chosen item, how far its count in each band of time lies from that of a steady one."""
    place, band, bands = (
        numbered(item, chosen),
        np.searchsorted(edges, time, side="right") - 1,
        len(edges) - 1,
    )
    kept = (place >= 0) & (band >= 0) & (band < bands)
    counts = np.bincount(place[kept] * bands + band[kept], minlength=len(chosen) * bands).reshape(-1, bands)
    steady = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    swings = np.sqrt(counts + 3 / 8) - np.sqrt(steady + 3 / 8)  # Anscombe's transform evens out the noise
    return unit((swings - swings.mean(axis=1, keepdims=True)).astype(np.float32))
