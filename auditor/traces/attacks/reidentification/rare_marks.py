"""Finds the people half of whose queries show a row, a read count or a time that hardly anyone else does.

The engine does the counting, which is exact and quick at any size of trace.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa

from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.reidentification.chance import MAX_HOLDERS, MIN_QUERIES
from auditor.traces.attacks.reidentification.matchers import tells_by_rows
from auditor.traces.engines import count_lines, floor_div
from auditor.traces.queries import padded_count, recorded_counts
from auditor.traces.trace import SECOND

if TYPE_CHECKING:
    from auditor.traces.attacks.signals import BatchView
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses

Users = frozenset[int | str]
"""Ids as the trace has them."""
CLOCK_STEP = 300 * SECOND
"""A table of hours, quarters or days, in any time zone, changes its row only at multiples of this."""


def marked_in_table(first: BatchView, name: str) -> Users:
    """Return the users who carry a rare row or read count of a dynamic table."""
    trace = first.trace
    engine, recorded, table = trace.engine, trace.recorded, trace.dynamic[name]
    by_rows, users = tells_by_rows(trace, name), Users()
    if by_rows and (
        first.share < 1 or (_anyone_keeps_a_row(first, name) and not _follows_clock(first, name))
    ):
        users |= trace.cache.call(_by_row, engine, recorded, table)
    # The counts of an open table of single events are left to `habits`, which reads it anyway.
    if (name in recorded.several or not by_rows) and not padded_count(table.spec):
        users |= trace.cache.call(_by_count, engine, recorded)[name]
    return users


def _anyone_keeps_a_row(view: BatchView, name: str) -> bool:
    """Tell whether a row makes up enough reads of any user. That is quicker than a query for each table."""
    reads = view.reads(name)
    rows = np.asarray(pa.array(reads.rows).dictionary_encode().indices)
    pairs, shown = np.unique(view.user_number.repeat(reads.counts) << 32 | rows, return_counts=True)
    return bool(((shown >= MIN_QUERIES) & (2 * shown >= view.queries[pairs >> 32])).any())


def _follows_clock(view: BatchView, name: str) -> bool:
    """Tell whether the time decides a table's rows, so that a rare one only shows a visit at a quiet time."""
    order = np.argsort(view.batch.time)
    rows, together = view.reads(name).set_hashes[order], np.diff(view.batch.time[order] // CLOCK_STEP) == 0
    strangers = together & (np.diff(view.user_number[order]) != 0)
    if strangers.sum() < MIN_SCORED or (rows[1:] != rows[:-1])[together].any():
        return False
    return bool(2 * np.unique(rows, return_counts=True)[1].max() < len(rows))  # else they share a default


def _by_row(engine: Engine, recorded: Recorded, table: TableAccesses) -> Users:
    marks = table.accesses.select("user", "time", mark="row")
    return _marked(engine, recorded, marks, recorded.lines, "count(DISTINCT `time`)")


def marked_by_clock(engine: Engine, recorded: Recorded, part: int, cycle: int) -> Users:
    """Return the users who come, cycle after cycle, in a part of it in which hardly anyone else does."""
    clock = {"mark": f"div(pmod(`time`, {cycle}), {part})", "cycle": floor_div("`time`", cycle)}
    marks = engine.compute(recorded.lines, clock, keep=["user"])
    return _marked(engine, recorded, marks, marks, "count(DISTINCT `cycle`)")


def _by_count(engine: Engine, recorded: Recorded) -> dict[str, Users]:
    """Return the users whom a read count marks, for every dynamic table from one grouping of the trace.

    A count's number of binary digits is a mark too: that of a list which is long, but varies. So is any count
    above those that all but a few users ever reach, as of a list that keeps growing.
    """
    columns = {name: recorded.columns[name] for name in recorded.counts}
    counts = recorded_counts(engine, recorded, list(columns.values())).drop_nulls(["user", "time"])
    found = dict.fromkeys(columns, Users())
    with engine.scope():
        counts = engine.cache(engine.aggregate(counts, ["user", *columns.values()], {"queries": "count(*)"}))
        for name, column in columns.items():
            longest = engine.aggregate(counts, ["user"], {"most": f"max({column})"}).select("most")
            top = engine.collect(longest.sort("most", descending=True).head(MAX_HOLDERS + 1))["most"]
            beyond = f"if({column} > {min(top.to_pylist(), default=0)}, 1, NULL)"
            for mark in (column, f"length(bin({column}))", beyond):
                marks = engine.compute(counts, {"mark": mark}, keep=["user", "queries"])
                found[name] |= _marked(engine, recorded, marks, marks, "sum(queries)")
    return found


def _marked(engine: Engine, recorded: Recorded, marks: Frame, lines: Frame, queries: str) -> Users:
    """Return the users who show one rare mark often enough.

    `marks` has the columns user and mark, and `lines` all that each user did. `queries` is the SQL that
    counts a user's queries in either.
    """
    most = MAX_HOLDERS if recorded.people.users >= MIN_SCORED else 1
    marks = marks.drop_nulls(["user", "mark"])
    # Each user sets one of 63 bits. That bounds a mark's holders from below, far faster than counting them.
    bits = "bit_count(bit_or(shiftleft(cast(1 AS bigint), cast(hash(`user`) & 1023 AS int) % 63)))"
    with engine.scope():
        maybe = engine.aggregate(marks, ["mark"], {"rare": f"{bits} <= {most}"}).filter("rare")
        maybe = engine.cache(maybe.select("mark"))
        if not count_lines(engine, maybe):
            return frozenset()
        held = engine.aggregate(
            marks.join(maybe, on="mark", how="semi"), ["user", "mark"], {"marked": queries}
        )
        held = engine.compute(held, {"holders": "count(*) OVER (PARTITION BY `mark`)"})
        often = engine.cache(held.filter(nw.col("holders") <= most, nw.col("marked") >= MIN_QUERIES))
        if not count_lines(engine, often):
            return frozenset()
        totals = engine.aggregate(lines.join(often, on="user", how="semi"), ["user"], {"total": queries})
        marked = often.join(totals, on="user").filter(2 * nw.col("marked") >= nw.col("total"))
        return frozenset(engine.collect(marked.select("user").unique())["user"].to_pylist())
