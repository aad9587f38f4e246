"""The truth about one table: the source of the attacker's prior, and what guesses are scored against."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.stats.intervals import MIN_SCORED, Floats, Ints
from auditor.traces.attacks.sampling.arrays import compact, dense_codes, integers
from auditor.traces.attacks.sampling.events import EventSample
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.hashes import table_size
from auditor.traces.segments import Flags, run_starts

if TYPE_CHECKING:
    from auditor.traces.trace import TableAccesses

UNSEEN = -(2**62)

SplitBy = Literal["user", "time", "line"]
BasketKind = Literal["history", "query", "time"]


@dataclass(frozen=True, eq=False)
class Units:
    """How the sampled events divide into what is split between the attacker and the scoring."""

    split_by: SplitBy
    count: int
    unit: Ints
    """Of each event: its user, or else its time or line."""
    query: Ints
    """Of each event, numbered from 0."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GroundTruth:
    """A table's vocabulary with each value's row, and a sample of its accesses."""

    totals: Floats
    """For each value, its accesses in the whole trace."""
    table_row: Ints
    row: Ints
    """For each value, under the attacked period's secret; UNSEEN where it was not read in that period."""
    prior_file: Floats | None
    """For each value, its count in the `prior` file."""
    units: Units
    by_user: bool
    """A static table with one access for each user and value, whatever their number of queries."""
    has_slots: bool
    """Several columns feed the table, so the place of a read in its list tells which of them it is from."""
    complete: bool
    unit: Ints
    """Of each sampled access, as are the fields below."""
    event: Ints
    age: Ints
    query: Ints
    time: Ints | None
    value: Ints
    attacked: Flags
    """It falls into the attacked period."""

    def basket_kind(self) -> BasketKind | None:
        """Return the widest grouping of accesses that the observer sees, if there is any."""
        queries = run_starts(self.query).sum()
        if self.units.split_by == "user" and run_starts(self.unit).sum() < queries:
            return "history"
        return "query" if queries < len(self.query) else None if self.time is None else "time"

    def aligned_with(self, other: GroundTruth, accesses: Ints | slice = slice(None)) -> Ints:
        """Return, for these accesses, the other table's access that goes with each, or -1.

        That is the one of the same event (or user, for a static table) at the same place in its list. Where
        the other list is shorter, it is its oldest entry.
        """
        starts, counts, by_age = other._lists
        owner = (self.unit if other.by_user else self.event)[accesses]
        place = starts[owner] + np.minimum(self.age[accesses], counts[owner] - 1)
        return np.where(counts[owner] > 0, by_age[place], -1) if len(by_age) else np.full(len(owner), -1)

    @cached_property
    def _lists(self) -> tuple[Ints, Ints, Ints]:
        """Where each event's or user's accesses start and how many they are, in an order by owner and age."""
        owner, owners = (self.unit, self.units.count) if self.by_user else (self.event, len(self.units.unit))
        counts = np.bincount(owner, minlength=owners)
        by_age = np.lexsort((self.age, owner)) if self.age.any() else np.arange(len(owner))
        return (
            compact(np.minimum(np.cumsum(counts) - counts, len(owner) - 1)),
            compact(counts),
            compact(by_age),
        )


def units_of(events: EventSample, *, has_users: bool) -> Units:
    """Split by user where there are users, else by time where there are enough times, else by line."""
    query = compact(np.cumsum(run_starts(events.unit, events.query)) - 1)
    if has_users:
        return Units("user", len(events.thinned), events.unit, query)
    times = dense_codes(events.time)
    if times.max(initial=0) >= 4 * MIN_SCORED:
        return Units("time", int(times.max()) + 1, times, query)
    return Units("line", len(events.unit), events.unit, query)


def ground_truth_of(sampler: Sampler, name: str, table: TableAccesses, *, hides_values: bool) -> GroundTruth:
    """Collect a table's vocabulary and sampled accesses. Of several periods, the busiest is attacked."""
    events, sample = sampler.events(), sampler.accesses(name, table)
    units = sampler.cache.call(units_of, events, has_users=sampler.has_users)
    number, counts, rows = (integers(sample.vocabulary[column]) for column in ("value", "count", "row"))
    current, attacked, offset = np.ones(len(number), bool), np.ones(len(sample.row), bool), 0
    if table.periods > 1 and table.spec.hash:
        size, periods = table_size(table.spec.hash, table.lookup), integers(sample.vocabulary["period"])
        busiest = int(np.bincount(periods, counts).argmax())
        current, attacked, offset = periods == busiest, sample.row // size == busiest, busiest * size
    table_row, row = np.full((2, len(sample.values)), UNSEEN)
    table_row[number[current]] = integers(sample.vocabulary["table_row"])[current]
    row[number[current]] = rows[current] - offset
    by_user = sampler.has_users and name not in events.columns
    has_times = not by_user and events.time.min(initial=2**62) < events.time.max(initial=0)
    return GroundTruth(
        totals=np.bincount(number, counts).astype(float),
        table_row=table_row,
        row=row,
        prior_file=None if table.prior is None or hides_values else _prior_counts(table.prior, sample.values),
        units=units,
        by_user=by_user,
        has_slots=len(table.spec.columns) > 1 and not by_user,
        complete=sampler.cohort().rate == 1 if by_user else events.complete,
        unit=sample.unit if sampler.has_users else units.unit[sample.event],
        event=sample.event,
        age=sample.age,
        query=sample.unit if by_user else units.query[sample.event],
        time=events.time[sample.event] if has_times else None,
        value=sample.value,
        attacked=attacked,
    )


def _prior_counts(prior: pa.Table, values: pa.Array) -> Floats:
    place = pc.index_in(values, value_set=prior["value"].combine_chunks().cast(values.type))
    return np.asarray(prior["count"].take(place).fill_null(0), float)
