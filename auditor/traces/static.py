"""The observer's view of the static tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.traces.dynamic import prior_of
from auditor.traces.io.ids import is_whole
from auditor.traces.io.lines import spelled
from auditor.traces.io.people import GLUE, flattened
from auditor.traces.trace import TableAccesses

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.rows import View

EMPTY_ROW = -(2**62)
"""The row of an empty cell."""


@dataclass(frozen=True, eq=False)
class StaticRows:
    """What the observer sees of one static table."""

    cells: pa.Table
    """value, row: the observed row of each distinct cell."""
    reads: TableAccesses


def static_of(engine: Engine, recorded: Recorded, view: View, *, by_user: bool) -> StaticRows:
    """The row of each distinct cell, and the table's reads in the form of a dynamic table's."""
    cells = _texts(recorded.static_values[view.name])
    if view.name in recorded.several:
        reads, rows = _of_lists(view, cells)
    else:
        reads = _of_values(view, recorded.static_values[view.name]).append_column("cell", cells)
        rows = reads["row"]
    column = recorded.columns[view.name]
    if by_user:
        lines = recorded.people.frame.select("user", column).drop_nulls()
        lines = lines if recorded.people.unchanging else lines.unique()
        lines = lines.with_columns(time=nw.lit(None, nw.Int64), query=nw.lit(0, nw.Int64))
    else:
        lines = flattened(engine, recorded.lines, [column])
    lines = lines.select("user", "time", "query", cell=nw.col(column).cast(nw.String))
    accesses = lines.join(engine.from_arrow(reads.drop_null()), on="cell")
    table = TableAccesses(
        spec=view.spec,
        accesses=accesses.select("user", "time", "query", "value", "row"),
        vocabulary=accesses.group_by("value", "table_row", "row").agg(count=nw.len().cast(nw.Int64)),
        prior=prior_of(recorded, view, is_number=pa.types.is_integer(reads["value"].type)),
        rows_per_page=view.page_bytes / view.row_bytes,
        lookup=view.lookup,
    )
    return StaticRows(pa.table({"value": cells, "row": rows}), table)


def profiles_of(engine: Engine, recorded: Recorded, tables: tuple[tuple[View, StaticRows], ...]) -> Frame:
    frame, computed = recorded.people.frame, {}
    columns = [recorded.columns[view.name] for view, _ in tables]
    for (view, static), column in zip(tables, columns, strict=True):
        name = view.name
        is_number = pa.types.is_integer(recorded.static_values[name].type)
        as_recorded = not view.spec.merge and view.spec.keep is None
        if view.protected and name not in recorded.several:
            computed[column] = "cast(0 AS bigint)"
        elif is_number and as_recorded and (table_row := view.table_row_sql(column)):
            row, has_empty = view.observed_sql(table_row), recorded.static_values[name].null_count
            # Rows of a narrow range are grouped faster.
            computed[column] = f"coalesce({row}, {EMPTY_ROW})" if has_empty else row
        else:
            mapping = engine.from_arrow(static.cells.rename_columns([column, f"{column}_row"]))
            frame = frame.with_columns(nw.col(column).cast(nw.String).fill_null("")).join(mapping, on=column)
            computed[column] = f"{column}_row"
    observed = engine.compute(frame, computed).select("user", "events", *columns)
    if not recorded.people.unchanging:
        summed = observed.group_by("user", *columns).agg(nw.col("events").sum().cast(nw.Int64))
        return engine.cache(summed.select("user", "events", *columns))
    return observed if frame is recorded.people.frame else engine.cache(observed)


def _texts(values: pa.Array) -> pa.Array:
    return pc.cast(values, pa.string()).fill_null("")


def _of_values(view: View, values: pa.Array) -> pa.Table:
    """value, table_row, row for sorted, distinct values. Of merged values the first stands for all."""
    filled, stands_for = np.asarray(values.is_valid()), np.arange(len(values))
    table_rows = np.full(len(values), EMPTY_ROW)
    table_rows[filled] = view.table_rows(values.drop_null())
    rows = np.where(filled | view.protected, view.observed(table_rows), EMPTY_ROW)

    def among(cells: tuple[str, ...]) -> np.typing.NDArray[np.bool_]:
        return np.asarray(
            pc.is_in(_texts(values), pa.array([spelled(c, view.spec) for c in cells], pa.string()))
        )

    groups = [among((new, *old)) for new, old in view.spec.merge.items()]
    if view.spec.keep is not None:
        groups.append(~np.logical_or.reduce([among(view.spec.keep), *groups]))
    for group in groups:
        stands_for[group] = group.argmax()
    return pa.table({"value": values, "table_row": table_rows, "row": rows}).take(stands_for)


def _of_lists(view: View, cells: pa.Array) -> tuple[pa.Table, pa.Array]:
    """One row stands for all that a query read. Protection hides which rows, but not how many."""
    lists = pc.split_pattern(cells, GLUE)
    entries, owners = pc.list_flatten(lists), pc.list_parent_indices(lists)
    entries = pc.if_else(pc.equal(entries, ""), None, entries)
    if pc.all(is_whole(entries)).as_py():
        entries = pc.cast(entries, pa.int64())
    values = entries.unique().sort()
    reads = (
        _of_values(view, values).take(pc.index_in(entries, values)).append_column("cell", cells.take(owners))
    )
    seen = [
        tuple(sorted(rows))
        for rows in pa.ListArray.from_arrays(lists.offsets, reads["row"].combine_chunks()).to_pylist()
    ]
    numbers = {rows: number for number, rows in enumerate(sorted(set(seen)))}
    return reads, pa.array([numbers[rows] for rows in seen], pa.int64())
