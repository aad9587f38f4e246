"""The keys by which queries are linked.

A query looks for its `probe` among the `offer`s of earlier queries. The two differ where what a user reads
changes in a way that the attacker can follow. Each function yields its keys from the surest to the loosest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from auditor.traces.segments import Hashes, SequenceHashes, joined_hashes, mix, offsets_of

if TYPE_CHECKING:
    from auditor.stats.intervals import Ints
    from auditor.traces.attacks.reidentification.pairings import Pairing
    from auditor.traces.attacks.signals import BatchView

MAX_OVERLAP = 50
"""Of a longer list only so many of the newest entries are matched. Far fewer already single a user out."""
BANDS = ((4, 4), (2, 8), (1, 8))
"""MinHashes in a key, and keys of that size. They find 9 in 10 pairs of sets with a Jaccard index of 0.5."""


class Key(NamedTuple):
    """A hash for each query of a batch, on either side. 0 matches nothing."""

    probe: Hashes
    offer: Hashes


def same_time(view: BatchView) -> Iterator[Key]:
    """Yield one key that all queries share, which leaves only their times to link by."""
    constant = np.ones(len(view.batch.user), np.uint64)
    yield Key(constant, constant)


def paired(view: BatchView, subsets: Sequence[Sequence[Pairing]]) -> Iterator[Key]:
    """Yield the joint key of each subset of pairings."""
    signals = {signal for subset in subsets for pairing in subset for signal in pairing}
    values = {signal: view.values(signal) for signal in signals}
    for subset in subsets:
        yield Key(*(joined_hashes([values[signal] for signal in side]) for side in zip(*subset, strict=True)))


def last_entries(
    view: BatchView, tables: Sequence[str], length: int, beside: Sequence[Pairing] = ()
) -> Iterator[Key]:
    """Yield the last entries of histories that every query is assumed to read again, `beside` some signals.

    A query shows each history as it was before the query, and as it is after it.
    """
    probes, offers = [], []
    for name in tables:
        reads = view.reads(name)
        hashes, (start, before, after) = SequenceHashes(reads.rows[reads.joins]), history_ends(view, name)
        probes.append(hashes.between(np.maximum(before - length, start), before))
        offers.append(hashes.between(np.maximum(after - length, start), after))
    probes += [view.values(pairing.probe) for pairing in beside]
    offers += [view.values(pairing.offer) for pairing in beside]
    yield Key(joined_hashes(probes), joined_hashes(offers))


def history_length(view: BatchView, table: str, length: int) -> Iterator[Key]:
    """Yield the number of entries in a history that is read again, which a protection does not hide."""
    start, before, after = history_ends(view, table)
    yield Key(*(mix(np.minimum(end - start, length)) for end in (before, after)))


def overlaps(view: BatchView, table: str, longest: int) -> Iterator[Key]:
    """Yield the start of a list against the end of earlier ones, the longest overlap first.

    This follows a window of history as it slides, by however many entries a basket adds.
    """
    reads, longest = view.reads(table), min(longest, MAX_OVERLAP)
    hashes, end = SequenceHashes(reads.rows), reads.offsets[1:]
    start = np.maximum(reads.offsets[:-1], end - longest)
    for length in range(longest, 0, -1):
        used = np.where(end - start >= length, length, 0)
        yield Key(hashes.between(start, start + used), hashes.between(end - used, end))


def similar_sets(view: BatchView, table: str) -> Iterator[Key]:
    """Yield bands of MinHashes, which match overlapping sets of rows in any order (an LSH forest)."""
    reads = view.reads(table)
    filled = reads.counts > 0
    smallest = np.zeros((max(size * bands for size, bands in BANDS), len(filled)), np.uint64)
    for salt, hashes in enumerate(smallest):
        hashes[filled] = np.minimum.reduceat(mix(reads.rows, salt), reads.offsets[:-1][filled])
    for size, bands in BANDS:
        for band in range(bands):
            key = joined_hashes(list(smallest[band * size : (band + 1) * size]))
            yield Key(key, key)
    for end in (np.minimum, np.maximum):  # in a fused table, each feature has its own range of rows
        key = np.zeros(len(filled), np.uint64)
        key[filled] = mix(end.reduceat(reads.rows, reads.offsets[:-1][filled]))
        yield Key(key, key)


def stepped_counts(view: BatchView, tables: Sequence[str], steps: Sequence[Ints]) -> Iterator[Key]:
    """Yield the vector of read counts, less each of the steps by which a user's counts tend to change."""
    counts = [view.counts(name) for name in tables]
    offer = count_hashes(counts)
    for step in steps:
        yield Key(count_hashes([count - by for count, by in zip(counts, step, strict=True)]), offer)


def count_hashes(counts: Sequence[Ints]) -> Hashes:
    """Hash each query's vector of counts."""
    return joined_hashes([mix(count) for count in counts])


def history_ends(view: BatchView, table: str) -> tuple[Ints, Ints, Ints]:
    """Among the rows that join histories, return where each query's starts, and ends before and after it."""
    reads = view.reads(table)
    joined = offsets_of(reads.joins)[reads.offsets]
    return joined[:-1][~view.repeats][view.user_number], joined[:-1], joined[1:]
