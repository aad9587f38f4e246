"""One seeded sample of users, with their accesses, that all learning attacks share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from auditor.core.cache import Cache
from auditor.stats.intervals import Ints
from auditor.traces.engines import seeded_hash
from auditor.traces.table_stats import count_totals

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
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


@dataclass(frozen=True)
class Sampler:
    """Draws the sample. Equal for all views of one trace, so that reruns share what was drawn."""

    engine: Engine
    recorded: Recorded
    cache: Cache
    budget: int
    """How many accesses of one table may come into memory."""
    seed: int

    @property
    def has_users(self) -> bool:
        """Whether any event has a user."""
        return self.recorded.people.users > 0

    def cohort(self) -> Cohort:
        """Return the sampled users: as many as fit the budget."""
        return self.cache.call(_cohort, self)

    def reads(self, table: TableAccesses) -> pa.Table:
        """Return user, unit, reads: how many accesses each sampled user made, before any thinning."""
        return self.cache.call(_reads, self, table)

    def sample(self, table: TableAccesses) -> AccessSample:
        """Return the sampled users' accesses to a table, with the longest histories thinned to fit."""
        return self.cache.call(_sample, self, table)

    def of_cohort(self, frame: Frame, reduce: Callable[[Frame], Frame]) -> pa.Table:
        """Collect what `reduce` makes of the sampled users' lines, which gain a `unit`."""
        users = self.cohort().users
        with self.engine.scope():
            return self.engine.collect(reduce(frame.join(self.engine.from_arrow(users), on="user")))


def sampler_of(trace: Trace, seed: int) -> Sampler:
    """Return the trace's sampler, with a budget that fits its number of tables."""
    budget = max(4 * MAX_ACCESSES // max(len(trace.target.tables), 4), MAX_ACCESSES // 5)
    return Sampler(trace.engine, trace.recorded, trace.cache, budget, seed)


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


def _cohort(sampler: Sampler) -> Cohort:
    engine, recorded, seed = sampler.engine, sampler.recorded, sampler.seed
    accesses, users = max([recorded.events, 1, *recorded.accesses.values()]), max(recorded.people.users, 1)
    rate = min(1, MAX_USERS / users, max(sampler.budget / accesses, MIN_USERS / users))
    groups = {name: _labels(engine, frame, rate, seed) for name, frame in recorded.groups.items()}
    everyone = recorded.people.frame.select("user").drop_nulls().unique()
    drawn = seeded_hash(engine, everyone, "user", seed, "unit").filter(nw.col("unit") < int(rate * HASHES))
    parts = [engine.collect(drawn), *(known.select(["user", "unit"]) for known in groups.values())]
    return Cohort(
        rate,
        groups,
        pa.concat_tables(parts, promote_options="permissive").group_by(["user", "unit"]).aggregate([]),
    )


def _labels(engine: Engine, groups: Frame, rate: float, seed: int) -> pa.Table:
    """Return the sampled users' groups, with more users from the small groups."""
    hashed = seeded_hash(engine, groups, "user", seed, "unit")
    if rate < 1:
        sizes = groups.group_by("group").agg(nw.len().alias("size"))
        largest = sizes.sort("size", "group", descending=True).head(MAX_GROUPS)
        tops_up = nw.col("unit") / float(HASHES) * nw.col("size") < USERS_PER_GROUP
        hashed = hashed.join(largest, on="group", how="left").filter(
            (nw.col("unit") < int(rate * HASHES)) | tops_up
        )
    return engine.collect(hashed.select("user", "unit", "group")).sort_by("unit")


def _reads(sampler: Sampler, table: TableAccesses) -> pa.Table:
    return sampler.of_cohort(table.accesses, lambda lines: lines.group_by("user", "unit").agg(reads=nw.len()))


def _sample(sampler: Sampler, table: TableAccesses) -> AccessSample:
    with sampler.engine.scope():
        return _draw_sample(sampler, table)


def _draw_sample(sampler: Sampler, table: TableAccesses) -> AccessSample:
    engine, budget, seed = sampler.engine, sampler.budget, sampler.seed
    if sampler.has_users:
        users = sampler.reads(table)
        kept = _kept_shares(integers(users["reads"]), budget)
        complete = sampler.cohort().rate == 1 and bool(np.all(kept == 1))
        chosen = engine.from_arrow(users.drop_columns("reads").append_column("kept", pa.array(kept)))
        lines = table.accesses.join(chosen, on="user")
        if np.any(kept < 1):
            # By access and not by query, since a single query may hold most of a user's accesses.
            draw = uniform_draw_sql(f"(pmod(`query`, {_PRIME}) + pmod(`row`, {_PRIME}) * 69621)", seed)
            lines = engine.compute(lines, {"draw": draw}).filter(nw.col("draw") < nw.col("kept"))
    else:
        rate = budget / max(sampler.cache.call(count_totals, engine, table).accesses, 1)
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
