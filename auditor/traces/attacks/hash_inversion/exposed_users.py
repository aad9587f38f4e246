"""Count the people of whom an observer names a rare value with near certainty, which no average shows."""

import math

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from auditor.core.measurements import Metric
from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.hash_inversion.ground_truth import UNSEEN, GroundTruth
from auditor.traces.attacks.sampling.arrays import dense_codes
from auditor.traces.segments import Flags

EXPOSED_USERS = "exposed_users"
CERTAIN = 0.9
"""A value that so many of a row's readers wanted has the row to itself."""
RARE = 0.5
"""A value that more of the users read is what a blind guess would say of each of them."""
ALPHA = 0.01
"""The chance that any row seems to hold one value only because it has few readers."""
MAX_AGREEMENT = 0.5


def exposed_users(truth: GroundTruth, row: Ints, located: Flags, alone_in_prior: Flags | None) -> Metric:
    """Count the readers of rare values that have a `row` to themselves, of those whose row is `located`.

    Of a sampled trace, the reads of such values outside the sample may each be another person's.
    """
    people = np.bincount(_readers(truth).indices, minlength=len(row)).astype(float)
    uncontested = located & (people >= CERTAIN * _row_totals(row, people))
    named = uncontested & (alone_in_row(row, people) | (False if alone_in_prior is None else alone_in_prior))
    possible = None if truth.complete else named | uncontested & alone_in_row(row, truth.totals)
    return readers_of_rare(truth, named, possible)


def at_most_exposed(named: Flags, counts: Ints, accesses: float) -> Metric:
    """Bound the readers of a prior's `named` values by the share of these accesses that it gives them."""
    shares = counts / counts.sum()
    return Metric(value=0, low=0, high=math.ceil(shares[named & (shares <= RARE)].sum() * accesses))


def readers_of_rare(truth: GroundTruth, named: Flags, possible: Flags | None = None) -> Metric:
    """Count the users who read a rare value that is `named`. The `possible` ones raise the upper end."""
    readers = _readers(truth)
    people = np.bincount(readers.indices, minlength=len(truth.row))
    is_rare = people <= RARE * np.count_nonzero(np.diff(readers.indptr))
    count = int(np.count_nonzero(readers @ (named & is_rare)))
    if truth.complete:
        return Metric(value=count)
    unsure = is_rare & (named if possible is None else possible)
    return Metric(value=count, low=count, high=max(int(truth.totals[unsure].sum()), count))


def alone_in_row(row: Ints, counts: Floats) -> Flags:
    """Mark the values that fill their row, with more readers than chance would make agree.

    The chance is that of two readers of one row wanting the same value, over the whole table. A row counts
    if, of those of its size or more, chance would make none look so pure, or under a tenth of those that do.
    """
    counts = np.where(row == UNSEEN, 0, counts)
    totals = _row_totals(row, counts)
    if not (shared := (totals > 1) & (counts > 0)).any():
        return shared
    agreement = np.average((counts[shared] - 1) / (totals[shared] - 1), weights=counts[shared])
    sizes, size_of = np.unique(totals[shared].astype(np.int64), return_inverse=True)
    rows = np.bincount(size_of, counts[shared]) / sizes
    by_chance = rows * bdtrc(np.ceil(CERTAIN * sizes) - 2, sizes - 1, min(agreement, MAX_AGREEMENT))
    is_pure = (counts >= CERTAIN * totals)[shared]
    expected, pure = (each[::-1].cumsum()[::-1] for each in (by_chance, np.bincount(size_of, is_pure)))
    shared[shared] = is_pure & (expected <= np.maximum(ALPHA, (1 - CERTAIN) * (pure - 1)))[size_of]
    return shared


def _readers(truth: GroundTruth) -> sparse.csr_array:
    """Return which sampled user read which value."""
    cells, shape = (truth.unit, truth.value), (truth.units.count, len(truth.row))
    return sparse.csr_array((np.ones(len(truth.value), bool), cells), shape)


def _row_totals(row: Ints, counts: Floats) -> Floats:
    code = dense_codes(row)
    return np.asarray(np.bincount(code, counts)[code], float)
