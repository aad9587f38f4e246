"""Collect the sampled events for all tables in one scan, so that reads of one event stay aligned."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import common_cap, compact, dense_codes, integers, scrambled
from auditor.traces.attacks.sampling.cohort import Cohort
from auditor.traces.segments import Flags, run_starts

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded

SLACK = 2
"""Histories are thinned only past this many budgets, so that the groups' top-ups alone never cause it."""
STRETCHES = 200
"""A history is thinned by whole stretches of time, which keeps baskets and the order of queries intact."""
_PRIME = 2**31 - 1


@dataclass(frozen=True, eq=False)
class SampledColumn:
    """What the sampled events read from one table, before any hash. One entry for each access."""

    event: Ints
    """In ascending order."""
    age: Ints
    """The place in the event's list, counted from its end."""
    code: Ints
    """An index into `values`."""
    values: pa.Array


@dataclass(frozen=True, eq=False)
class EventSample:
    """Events, sorted by unit and query. The order within a query says nothing of the values."""

    unit: Ints
    """The user's number in the cohort. Without users, the event's own number."""
    query: Ints
    """As the trace has it."""
    time: Ints
    """0 where there is none."""
    columns: Mapping[str, SampledColumn]
    thinned: Flags
    """For each unit, whether some of its events were left out."""
    reads: Ints
    """For each unit, its accesses to its busiest table. Counted only where the trace exceeds the budget."""
    complete: bool


def sample_users(
    engine: Engine, recorded: Recorded, tables: Sequence[str], cohort: Cohort, budget: int, seed: int
) -> EventSample:
    """Return the cohort's events, with the longest histories thinned to fit the budget."""
    lines, users = recorded.lines, cohort.users
    reads = np.zeros(len(users), np.int64)
    kept = np.ones(len(users))
    with engine.scope():
        if busiest_table(recorded, tables) > SLACK * budget:
            users = _with_thinning(engine, recorded, tables, users, SLACK * budget)
            unit = integers(users["unit"])
            reads[unit], kept[unit] = users["reads"], users["kept"]
        lines = lines.join(engine.from_arrow(users), on="user")
        if np.any(kept < 1):
            stretch = f"(coalesce(div(`time`, `stretch`), `query`, 0) % {_PRIME} + `unit` * 69621)"
            lines = engine.compute(lines, {"draw": uniform_draw_sql(stretch, seed)})
            lines = lines.filter(nw.col("draw") < nw.col("kept"))
        sample = _collect(engine, lines, {name: recorded.columns[name] for name in tables})
    return replace(
        sample,
        unit=compact(sample.unit),
        thinned=kept < 1,
        reads=reads,
        complete=cohort.rate == 1 and bool(np.all(kept == 1)),
    )


def in_batches(
    engine: Engine, recorded: Recorded, users: pa.Table, reads: Ints, budget: int
) -> Iterator[Recorded]:
    """Yield the trace cut to one run of units after another, each of which `sample_users` leaves whole.

    Only a user who exceeds the limit alone is still thinned.
    """
    first, ends = 0, np.cumsum(reads)
    with engine.scope():
        lines = engine.cache(
            recorded.lines.join(engine.from_arrow(users), on="user").sort("unit"), large=True
        )
        while first < len(reads):
            room = ends[first] - reads[first] + SLACK * budget
            end = max(int(np.searchsorted(ends, room, side="right")), first + 1)
            part = lines.filter(nw.col("unit").is_between(first, end, closed="left"))
            yield replace(recorded, lines=part.drop("unit"))
            first = end


def sample_queries(
    engine: Engine, recorded: Recorded, tables: Sequence[str], rate: float, seed: int
) -> EventSample:
    """Return a share of the events of a trace without users."""
    lines = some_queries(engine, recorded.lines, rate, seed).with_columns(unit=nw.col("query"))
    sample = _collect(engine, lines, {name: recorded.columns[name] for name in tables})
    events = len(sample.unit)
    return replace(sample, unit=np.arange(events), thinned=np.zeros(events, bool), complete=rate >= 1)


def some_queries(engine: Engine, frame: Frame, rate: float, seed: int) -> Frame:
    """Keep the lines of a seeded share of the queries: the same ones in every frame."""
    if rate >= 1:
        return frame
    return engine.compute(frame, {"draw": uniform_draw_sql("`query`", seed)}).filter(nw.col("draw") < rate)


def busiest_table(recorded: Recorded, tables: Sequence[str]) -> int:
    """Return the most accesses that any of these tables has, or the number of events if that is more."""
    return max([recorded.events, *(recorded.accesses[name] for name in tables)])


def uniform_draw_sql(number: str, seed: int) -> str:
    """Return SQL for a seeded draw from 0 to 1 for each number, at a fraction of the cost of md5."""
    mixed = f"pmod(pmod({number}, {_PRIME}) * 1583458089 + {(seed * 48271 + 16807) % _PRIME}, {_PRIME})"
    return f"(pmod({mixed} * ({mixed} + 784588716), {_PRIME}) / cast({_PRIME} AS double))"


def _with_thinning(
    engine: Engine, recorded: Recorded, tables: Sequence[str], users: pa.Table, limit: int
) -> pa.Table:
    """Add each user's `reads`, the share of them that is `kept`, and the length of a `stretch` of time."""
    schema = recorded.lines.collect_schema()
    lists = [column for name in tables if schema[column := recorded.columns[name]] == nw.List]
    longest = ", ".join(["0", "count(*)", *(f"sum(array_size(`{column}`))" for column in lists)])
    figures = {"reads": f"cast(greatest({longest}) AS bigint)", "span": "max(`time`) - min(`time`)"}
    lines = recorded.lines.join(engine.from_arrow(users), on="user")
    found = engine.collect(engine.aggregate(lines, ["user", "unit"], figures)).sort_by("unit")
    reads, span = integers(found["reads"]), np.asarray(found["span"].fill_null(-1))
    shares = np.minimum(common_cap(reads, limit) / reads, 1) if len(reads) else np.ones(0)
    shares[(span == 0) & (reads > limit)] = 0  # one query that would fill the sample alone
    columns = {"user": found["user"], "unit": found["unit"], "reads": reads, "kept": shares}
    return pa.table(columns | {"stretch": np.maximum(span // STRETCHES, 1)})


def _collect(engine: Engine, lines: Frame, tables: Mapping[str, str]) -> EventSample:
    found = engine.collect(lines.select("unit", "query", "time", *tables.values()).sort("unit", "query"))
    unit, query, time = (integers(found[name]) for name in ("unit", "query", "time"))
    columns = {name: _entries(found[column].combine_chunks()) for name, column in tables.items()}
    starts, order = run_starts(unit, query), np.arange(len(unit))
    if not starts.all():
        # A query's events are ordered by a hash of their content, which no engine or file changes. It is
        # salted by the query, or an access's neighbours would tell an attacker something of its raw value.
        content: Ints = np.cumsum(starts, dtype=np.int64)
        for column in columns.values():
            content = scrambled(
                content + np.bincount(column.event, scrambled(column.code), len(unit)).astype(int)
            )
        order = np.argsort((np.cumsum(starts) << 31) + content, kind="stable")
    place = np.argsort(order, kind="stable")
    columns = {name: _reordered(column, place) for name, column in columns.items()}
    return EventSample(unit, query, time, columns, thinned=np.zeros(0, bool), reads=unit[:0], complete=True)


def _entries(cells: pa.Array) -> SampledColumn:
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        event, entries = integers(pc.list_parent_indices(cells)), pc.list_flatten(cells)
        age = np.searchsorted(event, event, side="right") - 1 - np.arange(len(event))
    else:
        event, entries = np.flatnonzero(cells.is_valid()), cells.drop_null()
        age = np.zeros(len(event), np.int64)
    values = entries.unique().sort()
    if pa.types.is_integer(entries.type):
        return SampledColumn(event, age, dense_codes(integers(entries)), values)
    return SampledColumn(event, age, integers(pc.index_in(entries, value_set=values)), values)


def _reordered(column: SampledColumn, place: Ints) -> SampledColumn:
    """Move each event to its place, and shuffle its entries, which some layouts sort by value."""
    event = place[column.event]
    within = scrambled((event << 31) + column.code) if column.age.any() else 0
    order = np.argsort((event << 31) + within, kind="stable")
    return SampledColumn(
        compact(event)[order], compact(column.age)[order], compact(column.code)[order], column.values
    )
