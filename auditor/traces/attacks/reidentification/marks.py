"""Which queries of a batch show which marks, as a sparse matrix.

A mark is a row of a table, a row at one place of its list, or a number of reads: exact, or within a factor
of two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from auditor.traces.attacks.reidentification.chance import MAX_HOLDERS, MIN_QUERIES
from auditor.traces.attacks.reidentification.matchers import count_varies, tells_by_rows
from auditor.traces.attacks.signals import BatchView, Signal
from auditor.traces.segments import Hashes, joined_hashes, mix, offsets_of

if TYPE_CHECKING:
    from auditor.stats.intervals import Ints


class Pattern(NamedTuple):
    """Marks that one user shows together in a query."""

    marks: frozenset[int]
    rate: float
    """The share of the user's queries that show them."""
    profile: int | None = None
    """If set, only the users of this profile can be mistaken for this one."""


class Suspect(NamedTuple):
    """A user who is marked if `needed` of these patterns are as rare among all users as in their batch."""

    unit: int
    tables: frozenset[str]
    patterns: Sequence[Pattern] = ()
    needed: int = 0


@dataclass(frozen=True)
class Holders:
    """Who shows a pattern, each at a rate: the share of their queries that do. Batches add up."""

    rates: float = 0
    """The sum over all users."""
    highest: tuple[float, ...] = ()
    """The highest rates: enough of them to tell whether the pattern is rare."""

    def __add__(self, other: Holders) -> Holders:
        highest = sorted(self.highest + other.highest)[-MAX_HOLDERS - 1 :]
        return Holders(self.rates + other.rates, tuple(highest))

    def are_few(self, rate: float) -> bool:
        """Tell whether a user with this rate hides among at most `MAX_HOLDERS` people, that user included.

        Whoever has at least half of the rate counts as one person, and anyone else in proportion.
        """
        alike = [other for other in self.highest if 2 * other >= rate]
        return round(len(alike) + (self.rates - sum(alike)) / rate) <= MAX_HOLDERS


def changing_signals(view: BatchView, names: Sequence[str]) -> list[Signal]:
    """List the signals of these tables, less those that no user ever changes: identification counts them."""
    signals = []
    for name in names:
        shown, count = view.signals(name), Signal(name, "count")
        if name in view.trace.static:
            signals += shown if view.changed(shown[0]).any() else []
        elif tells_by_rows(view.trace, name):
            # Where other batches follow, only their counts may vary. They are read for the rows anyway.
            signals += shown if view.share == 1 or count in shown else [*shown, count]
        elif count in shown or (view.share < 1 and count_varies(view.trace, name)):
            signals.append(count)
    return [signal for signal in signals if view.changed(signal).any() or not view.is_steady(signal)]


def profile_signals(view: BatchView) -> list[Signal]:
    """List the signals of all tables that describe who a user is."""
    trace = view.trace
    steady = (signal for name in trace.dynamic for signal in view.signals(name) if view.is_steady(signal))
    return [*map(Signal, trace.static), *steady]


class Marks:
    """A matrix with a line for each query of a batch and a column for each mark."""

    def __init__(self, view: BatchView, signals: Sequence[Signal], profile: Sequence[Signal]) -> None:
        self.view, self.signals, self._profile = view, signals, profile
        blocks, hashes = zip(*(_block(view, s, salt) for salt, s in enumerate(signals)), strict=True)
        self.by_query = sparse.hstack(blocks, format="csr")
        self.hashes = np.concatenate(hashes)
        """Of each column; the same in every batch."""
        self.signal_of = np.arange(len(signals)).repeat([len(own) for own in hashes])
        self.showings = np.bincount(self.by_query.indices, minlength=len(self.hashes))
        """The queries that show each column."""
        self.per_query = np.array([block.nnz for block in blocks]) / len(view.repeats)
        """The mean number of marks of each signal."""
        self._holders: dict[tuple[frozenset[int], int | None], Holders] = {}

    @cached_property
    def profiles(self) -> Hashes | None:
        """The profile of each query, if the target has any."""
        return joined_hashes([self.view.values(s) for s in self._profile]) if self._profile else None

    @cached_property
    def repeated(self) -> sparse.coo_array:
        """For each user and column, the queries that show it, if there are at least `MIN_QUERIES`."""
        lines = len(self.view.repeats)
        owners = sparse.csr_array((np.ones(lines, np.int32), np.arange(lines), offsets_of(self.view.queries)))
        counts = owners @ self.by_query
        counts.data[counts.data < MIN_QUERIES] = 0
        counts.eliminate_zeros()
        return counts.tocoo()

    def queries_with(self, profile: int | None) -> int:
        """Count the queries with a profile, or all."""
        return len(self.view.repeats) if profile is None else int(np.sum(self.profiles == profile))

    def pattern(self, columns: Ints, rate: float, profile: int | None = None) -> Pattern:
        """Return the pattern of some columns."""
        return Pattern(frozenset(self.hashes[columns].tolist()), rate, profile)

    def tables(self, columns: Ints) -> frozenset[str]:
        """Return the tables of some columns."""
        return frozenset(self.signals[signal].table for signal in self.signal_of[columns])

    def holders(self, pattern: Pattern) -> Holders:
        """Return who shows a pattern in this batch."""
        key = pattern.marks, pattern.profile
        if key not in self._holders:
            found = self._showing_all(pattern.marks)
            if self.profiles is not None and pattern.profile is not None:
                found = found[self.profiles[found] == pattern.profile]
            users, shown = np.unique(self.view.user_number[found], return_counts=True)
            # Someone who came once is no match for a regular, but for a profile.
            least = 1 if pattern.marks <= self._of_profiles else MIN_QUERIES
            rates = np.sort(shown / np.maximum(self.view.queries[users], least))
            self._holders[key] = Holders(float(rates.sum()), tuple(rates[-MAX_HOLDERS - 1 :].tolist()))
        return self._holders[key]

    def occasions(self, pattern: Pattern) -> Ints:
        """Return the user of each occasion on which a pattern is shown.

        An occasion lasts until anyone's query lacks the pattern. So a row that follows the clock, such as
        that of the hour, counts once for a whole visit.
        """
        found = self._showing_all(pattern.marks)
        found = found[np.argsort(self._place_in_time[found])]
        occasion = self._place_in_time[found] - np.arange(len(found))
        pairs = occasion << 32 | self.view.user_number[found]
        if self.profiles is not None and pattern.profile is not None:
            pairs = pairs[self.profiles[found] == pattern.profile]
        users: Ints = np.unique(pairs) & (2**32 - 1)
        return users

    @cached_property
    def _of_profiles(self) -> frozenset[int]:
        is_profile = np.array([signal in self._profile for signal in self.signals])
        return frozenset(self.hashes[is_profile[self.signal_of]].tolist())

    @cached_property
    def _place_in_time(self) -> Ints:
        return np.argsort(np.argsort(self.view.batch.time, kind="stable"))

    @cached_property
    def _by_mark(self) -> tuple[Hashes, sparse.csc_array]:
        order = np.argsort(self.hashes)
        return self.hashes[order], self.by_query.tocsc()[:, order]

    def _showing_all(self, marks: frozenset[int]) -> Ints:
        """Return the queries that show all of these marks, in order."""
        (hashes, matrix), wanted = self._by_mark, np.fromiter(marks, np.uint64)
        columns = np.minimum(np.searchsorted(hashes, wanted), len(hashes) - 1)
        if (hashes[columns] != wanted).any():
            return np.zeros(0, np.int64)
        ends = zip(matrix.indptr[columns].tolist(), matrix.indptr[columns + 1].tolist(), strict=True)
        found, *others = sorted((matrix.indices[start:end] for start, end in ends), key=len)
        for other in others:
            found = found[other.take(np.searchsorted(other, found), mode="clip") == found]
        return np.asarray(found)


def _block(view: BatchView, signal: Signal, salt: int) -> tuple[sparse.csr_array, Hashes]:
    """Return the columns of one signal, and the hash of each."""
    if signal.table in view.trace.static:
        numbers, offsets = view.values(signal).view(np.int64), np.arange(len(view.repeats) + 1)
    elif signal.kind == "rows":
        numbers, offsets = view.reads(signal.table).rows, view.reads(signal.table).offsets
    else:
        numbers, present = view.numbers(signal)
        numbers, offsets = numbers[present], offsets_of(present)
    if signal.kind == "count":  # its number of binary digits marks a list that is long, but varies
        numbers, offsets = np.column_stack([numbers, -1 - np.frexp(numbers)[1]]).ravel(), 2 * offsets
    coded = pa.array(numbers).dictionary_encode()
    cells = np.ones(len(numbers), bool), np.array(coded.indices), offsets.astype(np.int32)
    # One spare column, so that a batch without any read still has a matrix.
    block = sparse.csr_array(cells, shape=(len(offsets) - 1, len(coded.dictionary) + 1))
    block.sum_duplicates()
    return block, np.append(mix(mix(np.asarray(coded.dictionary)), salt), np.uint64(0))
