"""What the observer saw of the sampled users, tied together by user and stripped of everything else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import compact, dense_codes, distinct_codes, integers
from auditor.traces.attacks.sampling.events import SLACK
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.attacks.sensitive_attribute.activity import Activity, observe_activity
from auditor.traces.attacks.sensitive_attribute.features import Matrix, counts_by_user
from auditor.traces.attacks.sensitive_attribute.queries import Queries, RowCounts, queries_of
from auditor.traces.segments import Flags

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import TableAccesses, Trace

MAX_PROFILES = 500_000
"""Combinations of static rows, of all sampled users together."""
MAX_PAIRS = 20_000_000
"""Pairs of a user and a row that are counted in the engine, in all tables: about 1 GB at the peak."""


@dataclass(frozen=True, kw_only=True)
class ObservedUsers:
    """All that the observer saw of the users whose groups are known."""

    users: int
    user_of: Ints
    """For each unit of the cohort, its user or -1."""
    rows: Mapping[str, RowCounts]
    """For each open dynamic table. Counted before any thinning, but for those in `uncounted`."""
    queries: Queries
    """The sampled ones."""
    activity: Activity
    profile_user: Ints
    profile_rows: Mapping[str, Ints]
    """The row of each static table that varies, for each distinct profile of each user."""
    has_more_profiles: Flags
    """The users whose rarest profiles may be missing from `profile_rows`."""
    static_entries: Sequence[Matrix]
    """The single rows of the static tables that hold lists or change, of which `profile_rows` misses some."""
    thinned: Flags
    """The users of whom `queries` holds only a part."""
    oversized: Flags
    """Those of them who are too large even for a batch of their own."""
    uncounted: Sequence[str]
    """The tables that have too many pairs of a user and a row to count at once."""
    has_hidden_rows: bool


def observe_users(trace: Trace, sampler: Sampler, units: Ints) -> ObservedUsers:
    """Collect the observations of these units. A user's number is their index in `units`, which is sorted."""
    events, users = sampler.events(), len(units)
    user_of = compact(np.full(len(events.thinned), -1))
    user_of[units] = np.arange(users)
    samples = {
        name: sampler.accesses(name, table)
        for name, table in trace.dynamic.items()
        if name in sampler.tables and not table.spec.hides_rows
    }
    rows, uncounted = _row_counts(trace, sampler, user_of)
    most_profiles = max(MAX_PROFILES // len(user_of), 2)
    profile_user, profile_rows = _profiles(trace, sampler, user_of, most_profiles)
    activity = observe_activity(trace, sampler, user_of)
    return ObservedUsers(
        users=users,
        user_of=user_of,
        rows=rows,
        queries=queries_of(events, samples, activity.sizes, user_of),
        activity=activity,
        profile_user=profile_user,
        profile_rows=profile_rows,
        has_more_profiles=(np.bincount(profile_user, minlength=users) >= most_profiles)
        & (not trace.recorded.people.unchanging),
        static_entries=_static_entries(trace, sampler, user_of),
        thinned=events.thinned[units],
        oversized=events.reads[units] > SLACK * sampler.budget,
        uncounted=uncounted,
        has_hidden_rows=any(table.spec.hides_rows or table.verified for table in trace.dynamic.values()),
    )


def commonest_profiles(trace: Trace, profiles: Frame, columns: Sequence[str], most: int) -> Frame:
    """Keep each user's `most` commonest combinations of static rows."""
    if trace.recorded.people.unchanging:
        return profiles
    place = nw.col("events").cum_count().over("user", order_by=["rarity", *columns])
    return (
        profiles.with_columns(rarity=-nw.col("events"))
        .with_columns(place=place)
        .filter(nw.col("place") <= most)
    )


def _row_counts(trace: Trace, sampler: Sampler, user_of: Ints) -> tuple[dict[str, RowCounts], list[str]]:
    """Count each user's reads of each row: in the sample where it holds them all, and else in the engine."""
    found, uncounted, room = {}, [], MAX_PAIRS
    visible = {name: table for name, table in trace.dynamic.items() if not table.spec.hides_rows}
    # Tables that are known to be oblivious come last, so that they take no other table's room.
    for name, table in sorted(visible.items(), key=lambda item: item[1].verified):
        sample = sampler.accesses(name, table) if name in sampler.tables else None
        missed = (user_of >= 0) & (sampler.events().thinned if sample else True)
        counted = _count_in_engine(sampler, table, missed, room + 1) if missed.any() else []
        if counted and len(counted[0]) > room:
            counted, missed = [], np.zeros_like(missed)
            uncounted += [] if table.verified else [name]
        parts = [counted] if counted else []
        room -= len(counted[0]) if counted else 0
        if sample:
            whole = ((user_of >= 0) & ~missed)[sample.unit]
            parts.append([sample.unit[whole], sample.row[whole], np.ones(whole.sum(), np.int64)])
        if parts:
            unit, row, count = map(np.concatenate, zip(*parts, strict=True))
            ids, column = distinct_codes(row)
            found[name] = RowCounts(counts_by_user(user_of[unit], column, count, user_of.max() + 1), ids)
    return {name: found[name] for name in visible if name in found}, uncounted


def _count_in_engine(sampler: Sampler, table: TableAccesses, wanted: Flags, most: int) -> list[Ints]:
    """Return the columns unit, row and count for the wanted units, cut off at `most` lines."""
    engine = sampler.engine
    with engine.scope():
        users = engine.from_arrow(sampler.cohort().users.filter(pa.array(wanted)))
        counts = engine.aggregate(table.accesses.join(users, on="user"), ["unit", "row"], {"n": "count(*)"})
        return [integers(column) for column in engine.collect(counts.head(most)).columns]


def _profiles(trace: Trace, sampler: Sampler, user_of: Ints, most: int) -> tuple[Ints, dict[str, Ints]]:
    if trace.profiles is None:
        return np.zeros(0, np.int64), {}
    # Where a static table changes all the time, each user's commonest profiles stand for the rest.
    columns = list(trace.static.values())
    with trace.engine.scope():
        lines = commonest_profiles(trace, sampler.of_cohort(trace.profiles), columns, most)
        found = trace.engine.collect(lines.sort("unit", *columns))
    user = user_of[integers(found["unit"])]
    rows = {name: dense_codes(integers(found[column])[user >= 0]) for name, column in trace.static.items()}
    return user[user >= 0], {name: row for name, row in rows.items() if row.any()}


def _static_entries(trace: Trace, sampler: Sampler, user_of: Ints) -> list[Matrix]:
    found = []
    for name, table in trace.static_reads.items():
        if not table.spec.hides_rows and (
            name in trace.recorded.several or not trace.recorded.people.unchanging
        ):
            sample = sampler.accesses(name, table)
            user = user_of[sample.unit]
            found.append(counts_by_user(user[user >= 0], sample.row[user >= 0], None, user_of.max() + 1))
    return found
