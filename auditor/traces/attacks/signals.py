"""What single queries show an observer, and how steadily a user shows the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Literal

import numpy as np

from auditor.core.cache import Cache
from auditor.traces.batches import (
    QueryBatch,
    Reads,
    batch_shares,
    dynamic_reads,
    later_batches,
    read_batch,
    static_rows,
)
from auditor.traces.queries import padded_count
from auditor.traces.segments import Flags, Hashes, mix, run_starts

if TYPE_CHECKING:
    from auditor.stats.intervals import Floats, Ints
    from auditor.traces.trace import Trace

MAX_ENTRIES = 64
"""A list of one fixed length up to this may hold a feature at each place, as that of a fused table does."""
STEADY_USERS = 0.9
"""A signal describes the user if this share of users never change it; the recorder guesses roles alike."""
MIN_STEADY_REPEATS = 10
"""So many repeats of an uncommon value are no coincidence: its chance is below a half each time."""


@dataclass(frozen=True)
class Signal:
    """What a query shows of a table: its rows, their number, or the row at one place of its list."""

    table: str
    kind: Literal["rows", "count", "entry"] = "rows"
    place: int = 0
    """Of an entry; -1 is the last."""
    less: int = 0
    """What is taken off a count or an entry."""


@dataclass(frozen=True, eq=False)
class BatchView:
    """A batch of queries as the observer of one trace sees it."""

    trace: Trace
    batch: QueryBatch
    share: float
    """The share of all users that this batch and the earlier ones hold."""
    cache: Cache

    @cached_property
    def repeats(self) -> Flags:
        """Marks each query but a user's first."""
        return ~run_starts(self.batch.user)

    @cached_property
    def user_number(self) -> Ints:
        """The users, numbered from 0."""
        return np.cumsum(~self.repeats) - 1

    @cached_property
    def queries(self) -> Ints:
        """The number of each user's queries."""
        return np.bincount(self.user_number)

    @cached_property
    def weight(self) -> Floats:
        """Makes each user's repeat queries count as one together."""
        return user_weights(self.user_number, self.repeats)

    def reads(self, name: str) -> Reads:
        """Return the observed rows of a dynamic table."""
        trace = self.trace
        return self.cache.call(
            dynamic_reads, trace.engine, trace.recorded, self.batch, name, trace.dynamic[name]
        )

    def counts(self, name: str) -> Ints:
        """Return how many reads of a dynamic table the observer counts in each query."""
        padded = padded_count(self.trace.dynamic[name].spec)
        return np.full(len(self.batch.user), padded) if padded else self.reads(name).counts

    def numbers(self, signal: Signal) -> tuple[Ints, Flags]:
        """Return each query's count or entry, and whether it has one."""
        counts = self.counts(signal.table)
        if signal.kind == "count":
            return counts, np.ones(len(counts), bool)
        reads, present = self.reads(signal.table), counts > max(signal.place, 0)
        ends = reads.offsets[1:] if signal.place < 0 else reads.offsets[:-1]
        numbers = np.zeros(len(counts), np.int64)
        numbers[present] = reads.rows[ends[present] + signal.place]
        return numbers, present

    def values(self, signal: Signal) -> Hashes:
        """Return a hash of what each query shows. It is 0 for a query that reads no row."""
        if signal.table in self.trace.static:
            return self.cache.call(_static_values, self.trace, self.batch, signal.table)
        if signal.kind == "rows":
            return self.reads(signal.table).set_hashes
        numbers, present = self.numbers(signal)
        return np.where(present, mix(numbers - signal.less), 0)

    def signals(self, name: str) -> list[Signal]:
        """List the signals of a table. Rows that are hidden, or verified to be oblivious, give none."""
        if name in self.trace.static:
            return [Signal(name)]
        table, counts = self.trace.dynamic[name], self.counts(name)
        most = int(counts.max(initial=0))
        signals = [Signal(name, "count")] if (counts != most).any() else []
        if table.spec.hides_rows or table.verified:
            return signals
        places = range(most) if not signals and most <= MAX_ENTRIES else (0, -1)
        return [Signal(name), *signals, *(Signal(name, "entry", place) for place in places if most > 1)]

    def agreement(self, probe: Hashes, offer: Hashes) -> float:
        """Return the share of repeat queries whose probe is the offer of the user's previous query."""
        weight = self.weight[1:] * self.repeats[1:]
        return float(weight @ (probe[1:] == offer[:-1]) / max(weight.sum(), 1))

    def changed(self, signal: Signal) -> Flags:
        """Mark the users whose queries do not all show the same."""
        values = self.values(signal)
        return np.bincount(self.user_number[1:], self.repeats[1:] & (values[1:] != values[:-1]), 1) > 0

    def is_steady(self, signal: Signal) -> bool:
        """Tell whether a signal describes who the user is, whatever the role of its table.

        Users who only ever show the commonest value say nothing about that, and are left out.
        """
        changed, first = self.changed(signal), self.values(signal)[~self.repeats]
        distinct, users = np.unique(first, return_counts=True)
        repeats = self.queries - 1
        steady = (repeats > 0) & ~changed & (first != distinct[users.argmax()])
        enough = repeats[steady].sum() >= MIN_STEADY_REPEATS
        return bool(enough and steady.sum() >= STEADY_USERS * (steady.sum() + changed.sum()))


def _static_values(trace: Trace, batch: QueryBatch, name: str) -> Hashes:
    return mix(static_rows(trace, batch, name))


def user_weights(user_number: Ints, repeats: Flags) -> Floats:
    """Return a weight for each query, such that each user's repeat queries count as one together."""
    weights: Floats = 1 / np.maximum(np.bincount(user_number, repeats), 1)
    return weights[user_number]


def batch_views(trace: Trace, seed: int) -> Iterator[BatchView]:
    """Yield the batches of a trace in turn, from the first that holds a query. Reruns share that one."""
    engine, recorded, shares = trace.engine, trace.recorded, batch_shares(trace.recorded)
    first = trace.cache.call(read_batch, engine, recorded, shares[0], seed)
    found = False
    for batch, (_, end) in zip(chain([first], later_batches(engine, recorded, seed)), shares, strict=True):
        if found := found or bool(len(batch.user)):
            yield BatchView(trace, batch, end, trace.cache if batch is first else Cache())
