"""Who the users are: their static values and sensitive groups, from the trace and from the profiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem
from auditor.traces.engines import Engine, Frame, only_line
from auditor.traces.io.ids import as_text
from auditor.traces.io.parsers import SAMPLE_LINES

GLUE = "\x1f"
"""Joins the values of a static table that one query reads several times."""
COLUMNS_PER_QUERY = 20
"""Each needs a hash table of its own."""


@dataclass(frozen=True)
class Users:
    """The users of a trace with their traits: static values and sensitive attributes."""

    frame: Frame
    """user, events, has_profile, and the traits. One line for each distinct combination."""
    users: int
    users_without_profile: int
    unchanging: bool
    """No user has two lines, nor do the events without a user."""


def find_users(engine: Engine, lines: Frame, profiles: Frame | None, traits: Sequence[str]) -> Users:
    """Collect each user's traits from the events, and from the profiles where the events lack them."""
    own = [name for name in traits if name in lines.columns]
    frame = engine.compute(flattened(engine, lines, own), {}, keep=["user", *own])
    # A table of users, in which the first rows repeat nobody, may need neither grouping nor a copy.
    if profiles is None and _count_if_distinct(engine, frame.head(SAMPLE_LINES)):
        users = _count_if_distinct(engine, frame)
        if users:
            frame = engine.compute(frame, {"events": "cast(1 AS bigint)", "has_profile": "true"})
            return Users(frame, users, 0, unchanging=True)
    frame = engine.aggregate(frame, ["user", *own], {"events": "count(*)"})
    if profiles is None:
        frame = engine.compute(frame, {"has_profile": "true"})
    else:
        frame = _joined(frame, flattened(engine, profiles, [name for name in traits if name not in own]))
    frame = engine.cache(frame)
    counts = {"lines": "count(*)", "known": "count(`user`)", "users": "count(DISTINCT `user`)"}
    counts["absent"] = "0" if profiles is None else "count(DISTINCT `user`) FILTER (WHERE NOT has_profile)"
    total, known, users, absent = only_line(engine, engine.aggregate(frame, [], counts)).values()
    if users and absent == users:
        raise InputError(
            Problem("no user of the trace is in this file; are the ids spelled alike?", key=("profiles",))
        )
    return Users(frame, users, absent, unchanging=known == users and total - known <= 1)


def groups_of(engine: Engine, people: Users, column: str) -> Frame:
    """Return each user's group: the one with most of their events, and among equals the first by name."""
    cells = people.frame.select("user", "events", group=nw.col(column).cast(nw.String))
    known = cells.drop_nulls(["user", "group"])
    if people.unchanging:
        return known.drop("events")
    events = known.group_by("user", "group").agg(nw.col("events").sum())
    place = "row_number() OVER (PARTITION BY `user` ORDER BY events DESC, `group`)"
    first = engine.compute(events, {"place": place}).filter(nw.col("place") == 1)
    return engine.cache(first.select("user", "group"))


def flattened(engine: Engine, frame: Frame, traits: Sequence[str]) -> Frame:
    """Join each list among the traits into one text."""
    schema = frame.collect_schema()
    joined = {
        name: f"nullif(array_join(array_sort({as_text(engine, name, schema[name])}), '{GLUE}'), '')"
        for name in traits
        if schema[name] == nw.List
    }
    return engine.compute(frame, joined)


def distinct_values(engine: Engine, frame: Frame, columns: Sequence[str]) -> dict[str, pa.Array]:
    """Return the sorted, distinct values of each column, null among them."""
    values = {}
    for first in range(0, len(columns), COLUMNS_PER_QUERY):
        chosen = columns[first : first + COLUMNS_PER_QUERY]
        lists = {name: f"array_agg(DISTINCT {name})" for name in chosen}
        gaps = {f"gaps_{name}": f"count(*) - count({name})" for name in chosen}  # Spark's lists lack null
        found = engine.collect(engine.aggregate(frame, [], lists | gaps))
        for name in chosen:
            filled = found[name].combine_chunks().flatten().drop_null().sort()
            gap = pa.nulls(min(found[f"gaps_{name}"][0].as_py(), 1), filled.type)
            values[name] = pa.concat_arrays([filled, gap])
    return values


def _count_if_distinct(engine: Engine, frame: Frame) -> int:
    """Count the rows if each has a user of its own; else return 0."""
    counts = {"rows": "count(*)", "users": "count(DISTINCT `user`)"}
    if frame.collect_schema()["user"] == nw.Int64:
        # Ids tend to be consecutive, so words with a bit for each of 32 make a far smaller hash table.
        bit = "cast(1 AS bigint) << cast(`user` & 31 AS int)"
        words = engine.compute(frame, {"word": "`user` >> 5", "bit": bit}, keep=())
        frame = engine.aggregate(words, ["word"], {"rows": "count(*)", "users": "bit_count(bit_or(`bit`))"})
        counts = {"rows": "sum(`rows`)", "users": "sum(users)"}
    rows, users = only_line(engine, engine.aggregate(frame, [], counts)).values()
    return int(rows or 0) if rows == users else 0


def _joined(people: Frame, profiles: Frame) -> Frame:
    same_type = people.collect_schema()["user"] == profiles.collect_schema()["user"]
    owner = nw.col("user") if same_type else nw.col("user").cast(nw.String)
    profiles = profiles.unique().with_columns(owner=owner, has_profile=nw.lit(True)).drop("user")
    joined = people.with_columns(owner=owner).join(profiles, on="owner", how="left").drop("owner")
    return joined.with_columns(nw.col("has_profile").fill_null(False))
