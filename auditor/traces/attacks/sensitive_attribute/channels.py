"""Tally what a user or a query shows in one channel, or in two channels together, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import scrambled
from auditor.traces.attacks.sensitive_attribute.features import Matrix, tally
from auditor.traces.segments import offsets_of

PAIRS_AT_ONCE = 4_000_000
"""Tallying so many takes about 400 MB."""


@dataclass(frozen=True, eq=False)
class Channel:
    """One thing that the observer sees of each owner (a user, or a query), perhaps several times over."""

    name: str
    owner: Ints
    """In ascending order."""
    code: NDArray[np.signedinteger[Any]]
    """From 0."""

    def entries_of(self, owners: Ints) -> tuple[Ints, Ints]:
        """Return where each owner's entries start, and how many there are."""
        starts, ends = (self._offsets[np.minimum(owners + step, len(self._offsets) - 1)] for step in (0, 1))
        return starts, ends - starts

    @cached_property
    def _offsets(self) -> Ints:
        return offsets_of(np.bincount(self.owner))


@dataclass(frozen=True, eq=False)
class FeatureFamily:
    """The codes of one channel, or the pairs of codes that two channels have for the same owner."""

    channels: tuple[Channel, ...]
    user_of: Ints
    """The user of each owner."""
    users: int

    @property
    def description(self) -> str:
        """The family's name in the report."""
        return " with ".join(channel.name for channel in self.channels)

    @cached_property
    def size(self) -> int:
        """The number of its entries. An owner with m and n entries in two channels has m n pairs."""
        counts = [np.bincount(channel.owner, minlength=len(self.user_of)) for channel in self.channels]
        return int(np.prod(counts, axis=0).sum())

    def sample(self, most: int) -> Matrix:
        """Return counts by user and feature, from about `most` of the entries."""
        first, *others = self.channels
        if others:
            return _pairs(first, others[0], self.user_of, self.users, most)
        return tally(first.owner[:most], first.code[:most].astype(np.int64), None, self.users)

    def for_learning(self) -> Matrix:
        """Return counts by user and feature, from as many entries as fit, and at least one for each read."""
        return self.sample(max(PAIRS_AT_ONCE, *(len(channel.owner) for channel in self.channels)))

    def blocks(self) -> Iterator[Matrix]:
        """Yield the counts of all entries, a block of features at a time."""
        if len(self.channels) == 1 or self.size <= PAIRS_AT_ONCE:
            yield self.sample(self.size)
            return
        divided, other = sorted(self.channels, key=lambda channel: -int(channel.code.max()))
        block = scrambled(divided.code.astype(np.int64)) % (self.size // PAIRS_AT_ONCE + 1)
        for number in np.unique(block):
            part = Channel(divided.name, divided.owner[block == number], divided.code[block == number])
            yield _pairs(part, other, self.user_of, self.users, self.size)


def _pairs(first: Channel, second: Channel, user_of: Ints, users: int, most: int) -> Matrix:
    """Tally about `most` of the pairs of codes that share an owner.

    An owner's m n pairs are taken a diagonal at a time, as far as there is room. Where there is none for one
    diagonal of each owner, a random share of the owners is taken.
    """
    owners = np.arange(len(user_of))
    first_count, second_count = (channel.entries_of(owners)[1] for channel in (first, second))
    one_diagonal = int(np.maximum(first_count, second_count) @ (first_count * second_count > 0))
    has_room = first_count @ second_count <= most
    if most < one_diagonal:
        draws = np.arange(len(owners) * most // one_diagonal + 1)
        owners = ((draws + scrambled(draws) / 2**31) * len(owners) / len(draws)).astype(np.int64)
    starts, counts = zip(*(channel.entries_of(owners) for channel in (first, second)), strict=True)
    longer, shorter = np.maximum(*counts), np.minimum(*counts)
    diagonals = most if has_room else max(most // one_diagonal, 1)
    taken = longer * np.minimum(shorter, diagonals)
    owner = np.repeat(np.arange(len(owners)), taken)
    shift, place = np.divmod(np.arange(len(owner)) - offsets_of(taken)[owner], longer[owner])
    first_is_longer = (counts[0] >= counts[1])[owner]
    one = first.code[starts[0][owner] + (place + shift * ~first_is_longer) % counts[0][owner]].astype(
        np.int64
    )
    other = second.code[starts[1][owner] + (place + shift * first_is_longer) % counts[1][owner]].astype(
        np.int64
    )
    return tally(user_of[owners[owner]], one * (other.max(initial=0) + 1) + other, None, users)
