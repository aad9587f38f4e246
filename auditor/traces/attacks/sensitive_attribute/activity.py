"""What no protection hides: how many queries a user made, how many rows each read, and when."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.attacks.sensitive_attribute.features import Matrix, banded, counts_by_user
from auditor.traces.engines import floor_div, only_line
from auditor.traces.queries import read_counts
from auditor.traces.trace import HOUR, SECOND

if TYPE_CHECKING:
    from auditor.traces.trace import Trace

MINUTE = 60 * SECOND
TIME_BANDS, BANDS_IN_ONE = 64, 8
"""The trace's span is cut into fine bands of equally many queries, and so many of those make a coarse one."""


@dataclass(frozen=True)
class Histogram:
    """How many of each user's queries had each value of some quantity."""

    user: Ints
    value: Ints
    queries: Ints


@dataclass(frozen=True)
class Activity:
    """Counted over all queries of the sampled users, before any thinning."""

    users: int
    queries: Floats
    """For each user."""
    reads: float
    """Of all users and dynamic tables."""
    totals: list[Floats]
    """Each user's reads of each dynamic table. Tables that agree are listed once."""
    sizes: dict[str, Histogram]
    """The reads in a query, for the tables in which that varies. Tables that agree are listed once."""
    hours: Histogram | None
    """Hours since the epoch."""


def observe_activity(trace: Trace, sampler: Sampler, user_of: Ints) -> Activity:
    """Count queries by user, size and hour in the engine. `user_of` gives each unit's user, or -1."""
    engine, users = trace.engine, int(user_of.max()) + 1
    columns = {name: trace.recorded.columns[name] for name in trace.dynamic}
    hour = floor_div("`time`", HOUR)
    with engine.scope():
        counts = read_counts(trace, engine.from_arrow(sampler.cohort().users))
        counts = engine.compute(counts, {"hour": hour}).select("unit", "hour", *columns.values())
        counts = engine.cache(counts, large=bool(sampler.events().thinned.any()))

        def histogram(column: str) -> Histogram:
            cells = engine.aggregate(counts, ["unit", column], {"queries": "count(*)"})
            found = engine.collect(cells.drop_nulls(column).sort("unit", column))
            user = user_of[integers(found["unit"])]
            return Histogram(
                *(a[user >= 0] for a in (user, integers(found[column]), integers(found["queries"])))
            )

        totals = {column: f"cast(sum({column}) AS bigint)" for column in columns.values()}
        summed = engine.collect(engine.aggregate(counts, ["unit"], {"queries": "count(*)", **totals}))
        varying = {column: f"min({column}) < max({column})" for column in columns.values()}
        varies = only_line(engine, engine.aggregate(counts, [], varying)) if columns else {}
        sizes = {name: histogram(column) for name, column in columns.items() if varies[column]}
        hours = histogram("hour") if trace.target.time else None
    user = user_of[integers(summed["unit"])]
    queries, *reads = (
        np.bincount(user + 1, integers(summed[c]), users + 1)[1:].astype(float) for c in ("queries", *totals)
    )
    distinct = {(h.value.tobytes(), h.queries.tobytes()): name for name, h in reversed(sizes.items())}
    sizes = {name: sizes[name] for name in sizes if name in distinct.values()}
    different = list({total.tobytes(): total for total in reads}.values())
    return Activity(users, queries, float(np.sum(reads)), different, sizes, hours)


def count_tallies(activity: Activity) -> list[Matrix]:
    """Encode the queries a user made, and the histogram, mean, spread and extremes of their sizes."""
    found, users = [banded(activity.queries)], activity.users
    for sizes in activity.sizes.values():
        mean, square = (
            np.bincount(sizes.user, sizes.queries * sizes.value**power, users)
            / np.maximum(activity.queries, 1)
            for power in (1.0, 2.0)
        )
        histogram = counts_by_user(sizes.user, sizes.value, sizes.queries, users)
        ends = np.minimum([histogram.indptr[:-1], histogram.indptr[1:] - 1], len(sizes.value) - 1)
        found += [histogram, *map(banded, (mean, np.round(square - mean**2, 9), *sizes.value[ends]))]
    return found


def time_tallies(activity: Activity, user: Ints, time: Ints) -> list[Matrix]:
    """Encode when each user's queries ran. `user` and `time` are those of the sampled queries, in order."""
    if (hours := activity.hours) is None:
        return []
    day = hours.value // 24
    periods = hours.value % 24, day % 7, hours.value % (7 * 24), day
    found = [counts_by_user(hours.user, period, hours.queries, activity.users) for period in periods]
    codes = time_codes(user, time, time).values()
    return [*found, *(counts_by_user(user[query], code, None, activity.users) for query, code in codes)]


def time_codes(user: Ints, time: Ints, sampled: Ints) -> dict[str, tuple[Ints, Ints]]:
    """Return the queries that have each finer feature of time, and its code. `sampled` sets the bands."""
    every, has_next = np.arange(len(time)), np.flatnonzero(user[1:] == user[:-1])
    edges = np.sort(sampled)[np.arange(TIME_BANDS) * len(sampled) // TIME_BANDS] if len(sampled) else sampled
    band = np.searchsorted(edges[1:], time)
    gaps = np.floor(2 * np.log2(np.maximum(np.diff(time)[has_next], 1))).astype(np.int64)  # half octaves
    return {
        "minute": (every, time // MINUTE % 60),
        "period": (every.repeat(2), np.column_stack([band, TIME_BANDS + band // BANDS_IN_ONE]).ravel()),
        "gap": (has_next, gaps),
    }
