"""Tally the codes that a user or a query shows in one channel, or in several together, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import compact, index_in_sorted, scrambled
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.segments import Flags, Hashes, offsets_of, run_starts

ENTRIES_AT_ONCE = 4_000_000
"""Tallying so many takes about 250 MB."""
MAX_LEARNT = 8_000_000
"""Pairs of a user and a feature of one family that the classifier takes."""
LONG_LISTS = 2
"""With fewer codes for each owner, marking the new ones costs more than it saves."""
STRETCH = 32
"""A share of the owners is taken in runs of so many, which keeps their order."""
_ODD = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by it carries every bit of a code into the high bits of a key (Fibonacci hashing)."""


@dataclass(frozen=True, eq=False)
class Channel:
    """One thing that the observer sees of each owner (a user, query or slot), perhaps several times over."""

    user: Ints
    """For each owner, its user."""
    counts: Ints
    """For each owner, the number of its codes."""
    code: Ints
    """Below 2^31, in the order of the owners. What the observer sees alike has one code in every batch."""
    is_new: Flags | None = None
    """Where an owner has several codes: for each, whether the same user's owner before it lacks it."""

    @cached_property
    def offsets(self) -> Ints:
        """Where each owner's codes start, followed by the number of codes."""
        return offsets_of(self.counts)

    @cached_property
    def has_one_each(self) -> bool:
        """Whether every owner has exactly one code."""
        return bool(np.all(self.counts == 1))

    def where(self, kept: Flags) -> Channel:
        """Return the channel with only these codes."""
        counts = np.diff(offsets_of(kept)[self.offsets])
        return Channel(self.user, counts, self.code[kept], None if self.is_new is None else self.is_new[kept])

    def stretches(self, share: float) -> Channel:
        """Return the channel with a share of its owners: the same ones in all channels that have them."""
        kept = (scrambled(np.arange(len(self.user) // STRETCH + 1)) < share * 2**31).repeat(STRETCH)
        kept = kept[: len(self.user)]
        return Channel(self.user[kept], self.counts[kept], self.code[kept.repeat(self.counts)])


def channel_of(user: Ints, owner: Ints, code: Ints) -> Channel:
    """Return a channel of these codes. `owner` is in ascending order, and `user` has each owner's user."""
    return Channel(user, compact(np.bincount(owner, minlength=len(user))), compact(code))


def as_sets(channel: Channel) -> Channel:
    """Keep each of an owner's codes once, and mark those that the user's owner before it lacks."""
    if channel.counts.max(initial=0) <= 1:
        return channel
    keys = np.sort(np.arange(len(channel.user)).repeat(channel.counts) << 31 | channel.code)
    keys = keys[run_starts(keys)]
    sets = channel_of(channel.user, keys >> 31, keys % 2**31)
    if len(keys) < LONG_LISTS * len(channel.user):
        return sets
    is_new = (index_in_sorted(keys, keys - 2**31) < 0) | run_starts(channel.user)[keys >> 31]
    return replace(sets, is_new=is_new)


@dataclass(frozen=True, eq=False)
class FeatureFamily:
    """The codes of one channel, or the tuples of codes that several channels have for the same owner."""

    names: tuple[str, ...]
    """Of the channels, as the report gives them."""
    batches: Callable[[], Iterator[Sequence[Channel]]]
    """Yields the channels for each batch of users."""
    users: int

    @cached_property
    def size(self) -> int:
        """The number of its entries. An owner with m and n codes in two channels has m n pairs."""
        return sum(map(_size, self._terms()))

    @property
    def block_count(self) -> int:
        """The number of blocks in which its features are tallied."""
        return self.size // ENTRIES_AT_ONCE + 1

    def sample(self, most: int) -> Matrix:
        """Return counts by user and feature, from a share of the owners that has about `most` entries."""
        return self._tally(self._terms(), min(most / max(self.size, 1), 1))

    def for_learning(self) -> tuple[Matrix, float]:
        """Return the counts of as many blocks as the classifier takes, and their share of all blocks."""
        taken = []
        for block in self.blocks():
            taken.append(block)
            if sum(each.nnz for each in taken) >= MAX_LEARNT:
                break
        return sparse.hstack(taken, format="csr"), len(taken) / self.block_count

    def blocks(self) -> Iterator[Matrix]:
        """Yield the counts of all entries by user and feature, a block of features at a time."""
        if (blocks := self.block_count) == 1:
            yield self._tally(self._terms())
            return
        codes = [channel.code[:: len(channel.code) // 10_000 + 1] for channel in next(self.batches())]
        divided = int(np.argmax([len(np.unique(each)) for each in codes]))

        def in_block(block: int, term: Sequence[Channel]) -> list[Channel]:
            part = term[divided].where(term[divided].code % blocks == block)
            return [part, *term[:divided], *term[divided + 1 :]]

        for block in range(blocks):
            yield self._tally(in_block(block, term) for term in self._terms())

    def _terms(self) -> Iterator[Sequence[Channel]]:
        """Yield channels whose tuples together are the family's.

        A pair of two lists counts only where it is new. So histories that slide from query to query cost
        the sum of their lengths, and not the product.
        """
        for channels in self.batches():
            first, *others = channels
            if len(others) == 1 and first.is_new is not None and others[0].is_new is not None:
                yield first.where(first.is_new), others[0]
                yield first.where(~first.is_new), others[0].where(others[0].is_new)
            else:
                yield channels

    def _tally(self, terms: Iterator[Sequence[Channel]], share: float = 1) -> Matrix:
        """Count each user's tuples by sorting keys: a hash of the tuple above, and the user below."""
        user_bits, runs = np.uint64(self.users.bit_length()), []
        for term in terms:
            user, key = _tuples(term, share)
            key >>= user_bits
            key <<= user_bits
            key |= user.astype(np.uint64)
            key.sort()
            first = np.flatnonzero(run_starts(key))
            runs.append((key[first], np.diff(first, append=len(key)).astype(np.float32)))
        key, count = _merged(runs)
        readers = np.diff(np.flatnonzero(run_starts(key >> user_bits)), append=len(key))
        shared = (readers > 1).repeat(readers)  # what only one user shows cannot carry over to another
        user = compact(key[shared] & ((np.uint64(1) << user_bits) - np.uint64(1)))
        offsets = compact(offsets_of(readers[readers > 1]))
        return sparse.csc_array((count[shared], user, offsets), shape=(self.users, len(offsets) - 1))


def _size(channels: Sequence[Channel]) -> int:
    varying = [channel.counts for channel in channels if not channel.has_one_each]
    return int(np.prod(varying, axis=0, dtype=np.int64).sum()) if varying else len(channels[0].user)


def _tuples(channels: Sequence[Channel], share: float) -> tuple[Ints, Hashes]:
    """Return the user and a hash of each tuple of codes that share an owner, for this share of the owners."""
    owner = np.arange(int(share * len(channels[0].user)))
    if share < 1:  # one at random from each stretch, since a fixed step could fall in with a pattern
        owner = ((owner + scrambled(owner) / 2**31) / share).astype(np.int64)
    key = np.zeros(len(owner), np.uint64)
    for channel in channels:
        entry = owner
        if not channel.has_one_each:
            counts = channel.counts[owner]
            entry = (channel.offsets[owner] - offsets_of(counts)[:-1]).repeat(counts)
            entry += np.arange(len(entry))
            owner, key = owner.repeat(counts), key.repeat(counts)
        key += channel.code[entry].astype(np.uint64)
        key *= _ODD
    return channels[0].user[owner], key


def _merged(runs: Sequence[tuple[Hashes, NDArray[np.float32]]]) -> tuple[Hashes, NDArray[np.float32]]:
    """Merge sorted runs of keys and their counts."""
    if len(runs) == 1:
        return runs[0]
    key, count = map(np.concatenate, zip(*runs, strict=True))
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(run_starts(key[order]))
    return key[order[first]], np.add.reduceat(count[order], first)
