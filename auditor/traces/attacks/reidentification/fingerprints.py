"""Counts the people who carry a fingerprint: a row or a read count that marks only their queries.

A few such people hardly move an average over all users. The count is exact, at any size of trace.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from auditor.traces.engines import only_line
from auditor.traces.queries import padded_count, recorded_counts

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses, Trace

MIN_QUERIES = 5
"""A fingerprint marks at least this many of a user's queries, which reads at random do not, ..."""
MIN_SHARE = 0.5
"""... and at least this share of them."""


def fingerprinted_users(trace: Trace, names: Sequence[str]) -> tuple[int, list[str]]:
    """Return how many users carry a fingerprint in one of these tables, and the tables that hold any."""
    found = {
        name: trace.cache.call(_marked_users, trace.engine, trace.recorded, name, trace.dynamic[name])
        for name in names
        if name in trace.dynamic
    }
    marked = {name: users for name, users in found.items() if len(users)}
    return (pc.count_distinct(pa.concat_arrays(marked.values())).as_py() if marked else 0), list(marked)


def _marked_users(engine: Engine, recorded: Recorded, name: str, table: TableAccesses) -> pa.Array:
    if not (table.spec.hides_rows or table.verified):
        return _with_own_mark(engine, recorded, table.accesses, "row")
    if name in recorded.several and not padded_count(table.spec):
        counts = recorded_counts(engine, recorded, [recorded.columns[name]])
        return _with_own_mark(engine, recorded, counts, recorded.columns[name])
    return pa.array([])


def _with_own_mark(engine: Engine, recorded: Recorded, lines: Frame, column: str) -> pa.Array:
    """Return the users who show, in enough of their queries, a mark that no other user ever shows."""
    is_own = f"min(`user`) = max(`user`) AND count(`user`) >= {MIN_QUERIES}"
    holders = engine.aggregate(lines, [column], {"own": is_own})
    if not only_line(engine, engine.aggregate(holders, [], {"any": "bool_or(own)"}))["any"]:
        return pa.array([])
    own, queries = holders.filter("own").select(mark=column), nw.col("time").n_unique()
    marks = lines.select("user", "time", mark=column).drop_nulls()
    with engine.scope():
        often = marks.join(own, on="mark", how="semi").group_by("user", "mark").agg(marked=queries)
        often = engine.cache(often.filter(nw.col("marked") >= MIN_QUERIES))
        theirs = recorded.lines.select("user", "time").drop_nulls().join(often, on="user", how="semi")
        both = often.join(theirs.group_by("user").agg(queries=queries), on="user")
        users = both.filter(nw.col("marked") >= MIN_SHARE * nw.col("queries")).select("user").unique()
        return engine.collect(users)["user"].combine_chunks()
