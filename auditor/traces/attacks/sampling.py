"""One seeded sample of users, with their accesses, that all learning attacks share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from auditor.core.memo import once
from auditor.stats.intervals import Ints
from auditor.traces.engines import seeded_hash
from auditor.traces.table_stats import table_stats

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import TableAccesses, Trace


MAX_ACCESSES = 2_000_000
"""Of one table. More than four tables share four times as many, down to a fifth of this each."""
MAX_USERS = 100_000
MIN_USERS = 2000
"""With fewer users than this in the sample, long histories are thinned instead."""
MAX_GROUPS = 24
USERS_PER_GROUP = 300
"""A group that the sample would miss is topped up to about this many users."""

HASHES = 2**60
_PRIME = 2**31 - 1


@dataclass(frozen=True)
class Cohort:
    """The sampled users. In Python a user is known by the seeded hash of their id, called `unit`."""

    rate: float
    """The sample holds every user whose hash is below this share of all hashes."""
    groups: Mapping[str, pa.Table]
    """For each sensitive attribute: user, unit, group; sorted by unit, with small groups topped up."""
    users: pa.Table
    """user, unit: all of the above."""


@dataclass(frozen=True)
class AccessSample:
    """Sampled accesses of one table, sorted by unit, query and row. Without users, a unit is a query."""

    unit: Ints
    query: Ints
    time: Ints
    row: Ints
    count: Ints
    value: pa.Array
    complete: bool


def cohort(trace: Trace, seed: int) -> Cohort:
    """Return the sampled users: as many as fit the budget of accesses."""
    accesses = max([trace.events, 1, *trace.recorded.accesses.values()])
    users = max(trace.users, 1)
    rate = min(1, MAX_USERS / users, max(_budget(trace) / accesses, MIN_USERS / users))
    return once(trace.recorded, ("cohort", seed, rate), lambda: _cohort(trace, rate, seed))


def reads(trace: Trace, table: TableAccesses, seed: int) -> pa.Table:
    """Return user, unit, reads: how many accesses each sampled user made, before any thinning."""

    def count(lines: Frame) -> Frame:
        return lines.group_by("user", "unit").agg(reads=nw.len())

    return once(table, ("reads", seed), lambda: of_cohort(trace, table.accesses, count, seed))


def sample(trace: Trace, table: TableAccesses, seed: int) -> AccessSample:
    """Return the sampled users' accesses to a table, with the longest histories thinned to fit."""

    def draw() -> AccessSample:
        with trace.engine.scope():
            return _sample(trace, table, seed)

    return once(table, ("sample", seed), draw)


def of_cohort(trace: Trace, frame: Frame, reduce: Callable[[Frame], Frame], seed: int) -> pa.Table:
    """Collect what `reduce` makes of the sampled users' lines, which gain a `unit`."""
    users = cohort(trace, seed).users
    with trace.engine.scope():
        return trace.engine.collect(reduce(frame.join(trace.engine.from_arrow(users), on="user")))


def uniform_draw_sql(number: str, seed: int) -> str:
    """Return SQL for a seeded draw from 0 to 1 for each number, at a fraction of the cost of md5."""
    mixed = f"pmod(pmod({number}, {_PRIME}) * 1583458089 + {(seed * 48271 + 16807) % _PRIME}, {_PRIME})"
    return f"(pmod({mixed} * ({mixed} + 784588716), {_PRIME}) / cast({_PRIME} AS double))"


def integers(column: pa.ChunkedArray) -> Ints:
    """Return the column as 64-bit integers, with 0 for null."""
    return np.asarray(column.cast(pa.int64()).fill_null(0))


def index_in_sorted(ascending: Ints, wanted: Ints) -> Ints:
    """Return the index of each wanted number in a sorted array, or -1 where it is absent."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    place = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[place] == wanted, place, -1)


def _budget(trace: Trace) -> int:
    """Return how many accesses of one table may come into memory."""
    return max(4 * MAX_ACCESSES // max(len(trace.target.tables), 4), MAX_ACCESSES // 5)


def _cohort(trace: Trace, rate: float, seed: int) -> Cohort:
    groups = {name: _labels(trace, frame, rate, seed) for name, frame in trace.groups.items()}
    everyone = trace.recorded.people.frame.select("user").drop_nulls().unique()
    drawn = seeded_hash(trace.engine, everyone, "user", seed, "unit").filter(
        nw.col("unit") < int(rate * HASHES)
    )
    parts = [trace.engine.collect(drawn), *(known.select(["user", "unit"]) for known in groups.values())]
    return Cohort(
        rate,
        groups,
        pa.concat_tables(parts, promote_options="permissive").group_by(["user", "unit"]).aggregate([]),
    )


def _labels(trace: Trace, groups: Frame, rate: float, seed: int) -> pa.Table:
    """Return the sampled users' groups, with more users from the small groups."""
    hashed = seeded_hash(trace.engine, groups, "user", seed, "unit")
    if rate < 1:
        sizes = groups.group_by("group").agg(nw.len().alias("size"))
        largest = sizes.sort("size", "group", descending=True).head(MAX_GROUPS)
        tops_up = nw.col("unit") / float(HASHES) * nw.col("size") < USERS_PER_GROUP
        hashed = hashed.join(largest, on="group", how="left").filter(
            (nw.col("unit") < int(rate * HASHES)) | tops_up
        )
    return trace.engine.collect(hashed.select("user", "unit", "group")).sort_by("unit")


def _sample(trace: Trace, table: TableAccesses, seed: int) -> AccessSample:
    engine, budget = trace.engine, _budget(trace)
    if trace.users:
        users = reads(trace, table, seed)
        kept = _kept_shares(integers(users["reads"]), budget)
        complete = cohort(trace, seed).rate == 1 and bool(np.all(kept == 1))
        chosen = engine.from_arrow(users.drop_columns("reads").append_column("kept", pa.array(kept)))
        lines = table.accesses.join(chosen, on="user")
        if np.any(kept < 1):
            # By access and not by query, since a single query may hold most of a user's accesses.
            draw = uniform_draw_sql(f"(pmod(`query`, {_PRIME}) + pmod(`row`, {_PRIME}) * 69621)", seed)
            lines = engine.compute(lines, {"draw": draw}).filter(nw.col("draw") < nw.col("kept"))
    else:
        rate = budget / max(table_stats(trace, table).accesses, 1)
        complete = rate >= 1
        lines = engine.compute(table.accesses, {"unit": "`query`", "draw": uniform_draw_sql("`query`", seed)})
        lines = lines if complete else lines.filter(nw.col("draw") < rate)
    counted = lines.group_by("unit", "query", "time", "row", "value").agg(nw.len().alias("count"))
    found = engine.collect(counted.sort("unit", "query", "row", "value"))
    unit, query, time, row, count = (integers(found[c]) for c in ("unit", "query", "time", "row", "count"))
    return AccessSample(unit, query, time, row, count, found["value"].combine_chunks(), complete)


def _kept_shares(counts: Ints, budget: int) -> NDArray[np.float64]:
    """Return the share of each history to keep, so that the longest are cut to one length and all fit."""
    if counts.sum() <= budget:
        return np.ones(len(counts))
    ascending = np.sort(counts)
    shorter, others = np.cumsum(ascending) - ascending, np.arange(len(ascending), 0, -1)
    return np.minimum(1, np.max((budget - shorter) / others) / counts)
