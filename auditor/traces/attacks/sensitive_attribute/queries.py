"""The queries of some users as the observer saw them: when each ran, and which rows it read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import compact, distinct_codes
from auditor.traces.attacks.sampling.events import EventSample
from auditor.traces.attacks.sampling.sampler import AccessSample
from auditor.traces.attacks.sensitive_attribute.features import Matrix, counts_by_user
from auditor.traces.segments import run_starts

FEW_SHARED = 0.05
"""So many lines may share a query by chance. The pairs of a query then stand for those of its lines."""


@dataclass(frozen=True)
class RowCounts:
    """How often each user read each row of one table."""

    counts: Matrix
    ids: Ints
    """The row of each column, in ascending order."""

    @cached_property
    def readers(self) -> Ints:
        """For each column, the number of users who read it."""
        return np.bincount(self.counts.indices, minlength=len(self.ids))


@dataclass(frozen=True)
class UserAccesses:
    """Accesses to one table, sorted by user and query, and shuffled within a query."""

    user: Ints
    query: Ints
    event: Ints
    age: Ints
    row: Ints
    """An index into `ids`."""
    ids: Ints
    """The distinct rows, in ascending order."""

    def row_counts(self, users: int) -> RowCounts:
        """Count the accesses by user and row."""
        return RowCounts(counts_by_user(self.user, self.row, None, users), self.ids)


@dataclass(frozen=True, kw_only=True)
class Queries:
    """Queries, sorted by user and time."""

    user: Ints
    time: Ints
    sizes: Mapping[str, Ints]
    """The reads of each query, for the tables in which they vary."""
    event_user: Ints
    """The user of each line of the trace."""
    accesses: Mapping[str, UserAccesses]
    """For the open dynamic tables."""

    @cached_property
    def has_lists(self) -> bool:
        """Whether a line reads several rows of an open table, or many queries have several lines."""
        return any(
            table.age.any() or np.sum(~run_starts(table.query)) > FEW_SHARED * len(table.query)
            for table in self.accesses.values()
        )


def queries_of(
    events: EventSample, samples: Mapping[str, AccessSample], varying: Iterable[str], user_of: Ints
) -> Queries:
    """Tie events and accesses to their queries. `user_of` gives each unit's user, or -1 to leave it out."""
    user = user_of[events.unit]
    starts = run_starts(events.unit, events.query) & (user >= 0)
    query, accesses, sizes = compact(np.cumsum(starts) - 1), {}, {}
    for name, sample in samples.items():
        known = user_of[sample.unit] >= 0
        event, (ids, row) = sample.event[known], distinct_codes(sample.row[known])
        accesses[name] = UserAccesses(user[event], query[event], event, sample.age[known], compact(row), ids)
    for name in filter(events.columns.__contains__, varying):
        event = events.columns[name].event
        sizes[name] = np.bincount(query[event[user[event] >= 0]], minlength=starts.sum())
    return Queries(
        user=user[starts], time=events.time[starts], sizes=sizes, event_user=user, accesses=accesses
    )
