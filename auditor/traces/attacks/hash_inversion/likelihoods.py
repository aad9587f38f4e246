"""How well a row fits a value before any pair is matched, from how often and when each is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints

Dense = NDArray[np.float32]

TIME_BANDS = 50
"""Bands of equally many accesses: about a week each in a trace of a year."""
INDEPENDENT_BAND_SHARE = 0.25
"""Neighbouring bands say much the same, so only this share of them counts as evidence."""
MAX_RELIABILITY = 0.8
"""Keeps the weight of time finite where the attacker's two halves agree perfectly."""
COUNT_GRID = 240
"""The count likelihood is tabulated at this many counts, which is finer than their noise."""
COLLISION_QUANTILES = 24
"""The distribution of what else a row holds is represented by this many of its quantiles."""
COLLISION_SHARE_RANGE = (0.02, 0.98)
"""Neither a shared row nor a row of one value is ever ruled out."""


@dataclass(frozen=True)
class AccessLog:
    """Accesses without identities. Items are values in the attacker's log, and rows in the observed one."""

    item: Ints
    baskets: Sequence[Ints]
    """The basket of each access: its query and, where queries can be tied together, its user."""
    time: Ints | None
    counts: Floats
    """How often each item was read."""


def collision_share(known: AccessLog, observed: AccessLog) -> float:
    """Estimate the share of values that share their row with another, from how few rows were read."""
    values = np.minimum(known.counts / known.counts.sum() * observed.counts.sum(), 1).sum()
    return float(np.clip(1 - (np.count_nonzero(observed.counts) / values) ** 2, *COLLISION_SHARE_RANGE))


def count_log_likelihood(known: AccessLog, values: Ints, observed: AccessLog, rows: Ints) -> Dense:
    """Return, for each row and value, the log likelihood of the row's count if it holds the value.

    With c the share of values that collide, the likelihood is (1 - c) p(n | m) + c E[p(n | m + x)], where
    n is the row's count, m the value's expected count, and x the count of a random other row.
    """
    read, expected = (
        observed.counts[rows] + 0.5,
        known.counts[values] / known.counts.sum() * observed.counts.sum() + 0.5,
    )
    grid = np.geomspace(0.5, 1.01 * max(read.max(), expected.max()), COUNT_GRID)
    levels = (np.arange(COLLISION_QUANTILES) + 0.5) / COLLISION_QUANTILES
    colliding = np.quantile(observed.counts[observed.counts > 0], levels)
    shared, crowded = (
        _count_density(grid[:, None, None], grid[:, None] + colliding).mean(axis=2),
        collision_share(known, observed),
    )
    table = np.log(crowded * shared + (1 - crowded) * _count_density(grid[:, None], grid)).astype(np.float32)
    alike: Dense = table[np.searchsorted(grid, read)][:, np.searchsorted(grid, expected)]
    return alike


def time_log_likelihood(known: AccessLog, values: Ints, observed: AccessLog, rows: Ints) -> Dense | None:
    """Return, for each row and value, the log likelihood ratio that their popularity moves together.

    For standard normal profiles of d bands with correlation r, it is d r / (1 - r^2) times their cosine.
    r is how well two halves of the attacker's own log agree, scaled to the whole (Spearman-Brown).
    """
    if known.time is None or observed.time is None:
        return None
    starts = np.quantile(observed.time, np.arange(TIME_BANDS) / TIME_BANDS, method="lower")
    edges = np.unique(np.append(starts, observed.time.max() + 1))
    even = known.baskets[-1] % 2 == 0
    halves = [_time_profiles(known.item[half], known.time[half], values, edges) for half in (even, ~even)]
    agreement = max(float((halves[0] * halves[1]).sum(axis=1).mean()), 0)
    reliability = min(2 * agreement / (1 + agreement), MAX_RELIABILITY)
    weight = len(edges) * INDEPENDENT_BAND_SHARE * reliability / (1 - reliability**2)
    return (weight * _time_profiles(observed.item, observed.time, rows, edges)) @ _time_profiles(
        known.item, known.time, values, edges
    ).T


def normalise_rows(vectors: Dense) -> Dense:
    """Scale each row to length 1."""
    scaled: Dense = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12))
    return scaled


def index_among(item: Ints, chosen: Ints) -> Ints:
    """Return the index of each item among those chosen, or -1."""
    place = np.full(max(item.max(initial=0), chosen.max()) + 1, -1)
    place[chosen] = np.arange(len(chosen))
    return place[item]


def _count_density(a: Floats, b: Floats) -> Floats:
    """Return the density of log(a / b) for two counts of one item, up to a constant.

    It is Student's t with 5 degrees of freedom and twice the Poisson variance, as users repeat themselves.
    """
    variance = 2 / a + 2 / b + 0.01
    tail = 1 + (np.log(a) - np.log(b)) ** 2 / variance / 5
    density: Floats = 1 / (tail * tail * tail * np.sqrt(variance))
    return density


def _time_profiles(item: Ints, time: Ints, chosen: Ints, edges: Ints) -> Dense:
    """Return, for each chosen item, how far its count in each time band is from a steady item's."""
    place, band, bands = (
        index_among(item, chosen),
        np.searchsorted(edges, time, side="right") - 1,
        len(edges) - 1,
    )
    kept = (place >= 0) & (band >= 0) & (band < bands)
    counts = np.bincount(place[kept] * bands + band[kept], minlength=len(chosen) * bands).reshape(-1, bands)
    steady = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    swings = np.sqrt(counts + 3 / 8) - np.sqrt(steady + 3 / 8)  # Anscombe's transform evens out the noise
    return normalise_rows((swings - swings.mean(axis=1, keepdims=True)).astype(np.float32))
