"""How well a row fits a value before any pair is matched, from how often, when and with what each is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling.arrays import dense_codes, scrambled
from auditor.traces.attacks.sampling.subspace import Dense
from auditor.traces.segments import Flags

TIME_BANDS = 50
"""Bands of equally many accesses: about a week each in a trace of a year."""
TIME_DIMENSIONS, COVARIATE_DIMENSIONS = 12, 6
"""Neighbouring bands, and related rows, say much the same. So a profile counts for at most so many."""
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
    covariates: Sequence[Ints]
    """For some other tables, a code for their row beside each access."""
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
    """Return, for each row and value, the log likelihood ratio that their popularity moves together."""
    if known.time is None or observed.time is None:
        return None
    starts = np.quantile(observed.time, np.arange(TIME_BANDS) / TIME_BANDS, method="lower")
    edges = np.unique(np.append(starts, observed.time.max() + 1))
    bands = [np.searchsorted(edges, time, side="right") - 1 for time in (known.time, observed.time)]
    inside = [np.where(band < len(edges) - 1, band, -1) for band in bands]
    return _profile_log_likelihood(known, values, observed, rows, [(inside[0], inside[1])], TIME_DIMENSIONS)


def covariate_log_likelihood(known: AccessLog, values: Ints, observed: AccessLog, rows: Ints) -> Dense | None:
    """Return, for each row and value, the log likelihood ratio that the same covariates go with both."""
    covariates = list(zip(known.covariates, observed.covariates, strict=True))
    return (
        _profile_log_likelihood(known, values, observed, rows, covariates, COVARIATE_DIMENSIONS)
        if covariates
        else None
    )


def covariate_codes(rows: Ints, most: int) -> Ints:
    """Hash another table's rows into at most so many codes."""
    return dense_codes(scrambled(rows) % most)


def reliability(item: Ints, code: Ints, even: Flags, chosen: Ints) -> float:
    """Return how well the items' profiles over codes agree between two halves, scaled up (Spearman-Brown)."""
    codes = int(code.max(initial=0)) + 1
    first, second = (
        normalise_rows(_profiles(item[half], code[half], chosen, codes)) for half in (even, ~even)
    )
    agreement = max(float((first * second).sum(axis=1).mean()), 0)
    return 2 * agreement / (1 + agreement)


def normalise_rows(vectors: Dense) -> Dense:
    """Scale each row to length 1."""
    scaled: Dense = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12))
    return scaled


def index_among(item: Ints, chosen: Ints) -> Ints:
    """Return the index of each item among those chosen, or -1."""
    place = np.full(max(item.max(initial=0), chosen.max()) + 1, -1)
    place[chosen] = np.arange(len(chosen))
    return place[item]


def _count_density(a: NDArray[np.floating], b: NDArray[np.floating]) -> Dense:
    """Return the density of log(a / b) for two counts of one item, up to a constant.

    It is Student's t with 5 degrees of freedom and twice the Poisson variance, as users repeat themselves.
    """
    a, b = a.astype(np.float32), b.astype(np.float32)
    variance = 2 / a + 2 / b + 0.01
    tail = 1 + (np.log(a) - np.log(b)) ** 2 / variance / 5
    density: Dense = 1 / (tail * tail * tail * np.sqrt(variance))
    return density


def _profile_log_likelihood(
    known: AccessLog,
    values: Ints,
    observed: AccessLog,
    rows: Ints,
    codes: Sequence[tuple[Ints, Ints]],
    most: int,
) -> Dense:
    """Compare how rows and values spread over codes, given for the known and for the observed accesses.

    For standard normal profiles of d dimensions with correlation r, the log likelihood ratio is
    d r / (1 - r^2) times their cosine. r is their reliability in the attacker's own log.
    """
    even = scrambled(known.baskets[-1]) % 2 == 0
    of_rows, of_values, reliabilities = [], [], []
    for own, seen in codes:
        count = int(max(own.max(initial=0), seen.max(initial=0))) + 1
        reliabilities.append(np.float32(reliability(known.item, own, even, values)))
        of_rows.append(reliabilities[-1] * _profiles(observed.item, seen, rows, count))
        of_values.append(reliabilities[-1] * _profiles(known.item, own, values, count))
    best = min(float(max(reliabilities)), MAX_RELIABILITY)
    dimensions = min(sum(profile.shape[1] - 1 for profile in of_rows), most)
    weight = dimensions * best / (1 - best**2)
    return (weight * normalise_rows(np.hstack(of_rows))) @ normalise_rows(np.hstack(of_values)).T


def _profiles(item: Ints, code: Ints, chosen: Ints, codes: int) -> Dense:
    """Return, for each chosen item, how far its count at each code is from that of an average item."""
    place = index_among(item, chosen)
    kept = (place >= 0) & (code >= 0)
    counts = np.bincount(place[kept] * codes + code[kept], minlength=len(chosen) * codes).reshape(-1, codes)
    usual = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    residuals = np.sqrt(counts + 3 / 8) - np.sqrt(usual + 3 / 8)  # Anscombe's transform evens out the noise
    return np.asarray(residuals - residuals.mean(axis=1, keepdims=True), np.float32)
