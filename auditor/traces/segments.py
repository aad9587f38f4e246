"""Array tools for ragged data: runs of equal values, and hashes of rows and sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints

Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

_BASE = 0x9E3779B97F4A7C15
"""Odd, so that its powers can be inverted modulo 2^64."""


def mix(numbers: NDArray[Any], salt: int = 0) -> Hashes:
    """Hash integers to 64 bits with the finaliser of SplitMix64, under one of many `salt`s."""
    x: Hashes = numbers.astype(np.uint64) + np.uint64(_BASE * (salt + 1) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    return x


def run_starts(*columns: NDArray[Any]) -> Flags:
    """Mark the first line of each run of equal lines."""
    first = np.zeros(len(columns[0]), bool)
    first[:1] = True
    for column in columns:
        first[1:] |= column[1:] != column[:-1]
    return first


def place_in_run(first: Flags) -> Ints:
    """Return each line's place in its run, given the runs' first lines."""
    lines = np.arange(len(first))
    places: Ints = lines - np.maximum.accumulate(np.where(first, lines, 0))
    return places


def offsets_of(lengths: NDArray[Any]) -> Ints:
    """Return where each segment starts, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def joined_hashes(parts: Sequence[Hashes]) -> Hashes:
    """Combine hashes in their order. The result is 0 where all parts are."""
    key = parts[0]
    for part in parts[1:]:
        key = key * np.uint64(_BASE) + part
    return key


class SequenceHashes:
    """Hashes any stretch of a sequence in constant time, by polynomial prefix sums (Karp and Rabin)."""

    def __init__(self, rows: Ints) -> None:
        self._sums = np.concatenate(
            [np.zeros(1, np.uint64), np.cumsum(mix(rows) * _powers(_BASE, len(rows)))]
        )
        self._inverse = _powers(pow(_BASE, -1, 2**64), len(rows) + 1)

    def between(self, start: Ints, end: Ints) -> Hashes:
        """Hash `rows[start:end]` for each pair. Equal stretches hash alike anywhere; an empty one gives 0."""
        hashes: Hashes = (self._sums[end] - self._sums[start]) * self._inverse[start]
        return hashes


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, np.uint64), dtype=np.uint64)
