"""Small operations on columns of integers."""

from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.segments import mix

DENSE_RANGE = 4
"""Numbers that span at most this many times their count are renumbered by a table, which beats sorting."""


def integers(column: pa.ChunkedArray | pa.Array) -> Ints:
    """Return the column as 64-bit integers, with 0 for null."""
    return np.asarray(column.cast(pa.int64()).fill_null(0))


def compact(indices: NDArray[Any]) -> Ints:
    """Store indices into a sample in 32 bits, which halves the memory that many tables take."""
    return cast(Ints, indices.astype(np.int32))


def index_in_sorted(ascending: Ints, wanted: Ints) -> Ints:
    """Return the index of each wanted number in a sorted array, or -1 where it is absent."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    place = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[place] == wanted, place, -1)


def dense_codes(numbers: Ints) -> Ints:
    """Return each number's rank among the distinct ones."""
    if len(numbers) and int(numbers.max()) - int(low := numbers.min()) <= DENSE_RANGE * len(numbers):
        codes: Ints = (np.cumsum(np.bincount(numbers - low) > 0) - 1)[numbers - low]
        return codes
    return np.unique(numbers, return_inverse=True)[1]


def distinct_codes(numbers: Ints) -> tuple[Ints, Ints]:
    """Return the distinct numbers in ascending order, and each number's rank among them."""
    codes = dense_codes(numbers)
    distinct = np.zeros(codes.max(initial=-1) + 1, np.int64)
    distinct[codes] = numbers
    return distinct, codes


def joint_codes(first: Ints, *others: Ints) -> Ints:
    """Return each line's rank among the distinct tuples of several columns."""
    codes = dense_codes(first)
    for other in map(dense_codes, others):
        codes = dense_codes(codes * (other.max(initial=0) + 1) + other)
    return codes


def common_cap(sizes: Ints, total: int) -> float:
    """Return the size to which the largest must be cut for all to fit the total; none is cut if they fit."""
    ascending = np.sort(sizes)
    return float(np.max((total - (np.cumsum(ascending) - ascending)) / np.arange(len(sizes), 0, -1)))


def scrambled(numbers: Ints) -> Ints:
    """Return a hash of each number below 2^31, so that sums of them and shifts by 31 bits stay exact."""
    return np.asarray(mix(numbers) >> np.uint64(33), np.int64)
