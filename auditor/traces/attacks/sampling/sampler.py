"""The sampled accesses of each table, with the rows that the observer sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.cache import Cache
from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import compact, index_in_sorted, integers
from auditor.traces.attacks.sampling.cohort import Cohort, draw_cohort
from auditor.traces.attacks.sampling.events import (
    EventSample,
    SampledColumn,
    busiest_table,
    in_batches,
    sample_queries,
    sample_users,
    some_queries,
)
from auditor.traces.table_stats import count_totals
from auditor.traces.trace import period_length

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses, Trace

MAX_ACCESSES = 2_000_000
"""Of one table. More than four tables share four times as many, down to a fifth of this each."""
MAX_VALUES = 2_000_000
"""The commonest values of a table that are held in memory, beside those of the sample."""


@dataclass(frozen=True, eq=False)
class AccessSample:
    """The sampled accesses of one table, sorted by unit and event, and the table's vocabulary."""

    unit: Ints
    event: Ints
    """An index into the event sample. A static table's access belongs to its user's first event."""
    age: Ints
    value: Ints
    """An index into `values`."""
    row: Ints
    values: pa.Array
    """Distinct and sorted."""
    vocabulary: pa.Table
    """As `TableAccesses.vocabulary`, with each value as an index into `values`."""


@dataclass(frozen=True)
class Sampler:
    """Draws the sample. Equal for all views of one trace, so that reruns share what was drawn."""

    engine: Engine
    recorded: Recorded
    cache: Cache
    tables: tuple[str, ...]
    """The dynamic tables. Physical ones are left out, since their many reads would crowd out the rest."""
    budget: int
    """How many accesses of one table should come into memory."""
    seed: int

    @property
    def has_users(self) -> bool:
        """Whether any event has a user."""
        return self.recorded.people.users > 0

    @property
    def share(self) -> float:
        """The share of the events that fits the budget."""
        return self.budget / busiest_table(self.recorded, self.tables)

    def cohort(self) -> Cohort:
        """Return the sampled users."""
        return self.cache.call(draw_cohort, self.engine, self.recorded, self.share, self.seed)

    def events(self) -> EventSample:
        """Return the events of the sampled users or, without users, a share of all events."""
        source = self.engine, self.recorded, self.tables
        if self.has_users:
            return self.cache.call(sample_users, *source, self.cohort(), self.budget, self.seed)
        return self.cache.call(sample_queries, *source, self.share, self.seed)

    def accesses(self, name: str, table: TableAccesses) -> AccessSample:
        """Return the sampled accesses to one table."""
        return self.cache.call(_accesses, self, name, table)

    def batches(
        self, tables: Mapping[str, TableAccesses]
    ) -> Iterator[tuple[EventSample, dict[str, AccessSample]]]:
        """Yield batches of the sampled users' whole histories, with their accesses to these tables."""
        engine, cohort = self.engine, self.cohort()
        for part in in_batches(engine, self.recorded, cohort.users, self.events().reads, self.budget):
            events, samples = sample_users(engine, part, self.tables, cohort, self.budget, self.seed), {}
            for name, table in tables.items():
                column = events.columns[name]
                with engine.scope():
                    vocabulary = engine.collect(_of_values(engine, table.vocabulary, column.values))
                samples[name] = _with_rows(self, table, events, events.unit[column.event], column, vocabulary)
            yield events, samples

    def of_cohort(self, frame: Frame) -> Frame:
        """Keep the sampled users' lines, and add their `unit`. Call it within a scope of the engine."""
        return frame.join(self.engine.from_arrow(self.cohort().users), on="user")


def sampler_of(trace: Trace, seed: int) -> Sampler:
    """Return the trace's sampler, with a budget that fits its number of tables."""
    tables = tuple(name for name in trace.recorded.accesses if not trace.target.tables[name].physical)
    budget = max(4 * MAX_ACCESSES // max(len(trace.target.tables), 4), MAX_ACCESSES // 5)
    return Sampler(trace.engine, trace.recorded, trace.cache, tables, budget, seed)


def _accesses(sampler: Sampler, name: str, table: TableAccesses) -> AccessSample:
    events = sampler.events()
    with sampler.engine.scope():
        if column := events.columns.get(name):
            unit = events.unit[column.event]
        else:
            unit, column = _static_column(sampler, table)
        listing = table.vocabulary
        if sampler.cache.call(count_totals, sampler.engine, table).values * table.periods > MAX_VALUES:
            listing = _common_values(sampler.engine, listing, column.values)
        return _with_rows(sampler, table, events, unit, column, sampler.engine.collect(listing))


def _with_rows(
    sampler: Sampler,
    table: TableAccesses,
    events: EventSample,
    unit: Ints,
    column: SampledColumn,
    vocabulary: pa.Table,
) -> AccessSample:
    """Look up the row of each access in a part of the vocabulary that has all of their values."""
    values = vocabulary["value"].combine_chunks().unique().sort()
    listed = integers(pc.index_in(vocabulary["value"], value_set=values))
    value = compact(integers(pc.index_in(column.values, value_set=values)))[column.code]
    if table.periods > 1 and (length := period_length(table.spec)) and sampler.recorded.span:
        elapsed = np.maximum(events.time[column.event] - sampler.recorded.span[0], 0)
        period = elapsed // length
        keys = integers(vocabulary["period"]) * len(values) + listed
        order = np.argsort(keys)
        line = order[index_in_sorted(keys[order], period * len(values) + value)]
    else:
        line = np.argsort(listed)[value]
    vocabulary = vocabulary.drop_columns("value").append_column("value", pa.array(listed))
    return AccessSample(
        unit, column.event, column.age, value, integers(vocabulary["row"])[line], values, vocabulary
    )


def _static_column(sampler: Sampler, table: TableAccesses) -> tuple[Ints, SampledColumn]:
    """Return the unit of each sampled access to a static table, and the accesses."""
    engine, events = sampler.engine, sampler.events()
    if sampler.has_users:
        lines = sampler.of_cohort(table.accesses)
    else:
        lines = some_queries(engine, table.accesses, sampler.share, sampler.seed)
    owner, owners = ("unit", events.unit) if sampler.has_users else ("query", events.query)
    found = engine.collect(lines.select(owner, "value").sort(owner, "value"))
    event = np.minimum(np.searchsorted(owners, integers(found[owner])), len(owners) - 1)
    unit = integers(found[owner]) if sampler.has_users else event
    values = found["value"].combine_chunks().unique()
    age = np.searchsorted(unit, unit, side="right") - 1 - np.arange(len(unit))
    return unit, SampledColumn(event, age, integers(pc.index_in(found["value"], value_set=values)), values)


def _common_values(engine: Engine, vocabulary: Frame, sampled: pa.Array) -> Frame:
    """Return the vocabulary or, if it is too large, its commonest values and those of the sample."""
    by_count = engine.collect(vocabulary.group_by("count").agg(values=nw.len()))
    by_count = by_count.sort_by([("count", "descending")])
    too_rare = integers(by_count["count"])[np.cumsum(integers(by_count["values"])) > MAX_VALUES]
    if not len(too_rare):
        return vocabulary
    rare = nw.col("count") <= int(too_rare[0])
    return nw.concat([vocabulary.filter(~rare), _of_values(engine, vocabulary.filter(rare), sampled)])


def _of_values(engine: Engine, vocabulary: Frame, values: pa.Array) -> Frame:
    return vocabulary.join(engine.from_arrow(pa.table({"value": values})), on="value", how="semi")
