"""The observer's view of the static tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.traces.dynamic import typed_prior
from auditor.traces.engines import distinct, literal
from auditor.traces.io.ids import is_whole
from auditor.traces.io.lines import spelled
from auditor.traces.io.people import GLUE, flattened
from auditor.traces.trace import TableAccesses

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.rows import RowMapping

EMPTY_ROW = -(2**62)
"""The row of an empty cell."""
FEW_CELLS = 12
"""Up to this many distinct cells, comparing with each is quicker than a join."""


@dataclass(frozen=True, eq=False)
class StaticRows:
    """What the observer sees of one static table."""

    cells: pa.Table
    """value, row: the observed row of each distinct cell."""
    reads: TableAccesses


def observe_static(engine: Engine, recorded: Recorded, mapping: RowMapping, *, by_user: bool) -> StaticRows:
    """Return the row of each distinct cell of a static table, and its reads as those of a dynamic one."""
    cells = _texts(recorded.static_values[mapping.name])
    if mapping.name in recorded.several:
        reads, rows = _rows_of_lists(mapping, cells)
    else:
        reads = _rows_of_values(mapping, recorded.static_values[mapping.name]).append_column("cell", cells)
        rows = reads["row"]
    column, lines = recorded.columns[mapping.name], recorded.frames[mapping.name]
    cell = {"cell": f"cast({column} AS string)"}
    if by_user:
        lines = lines if recorded.people.unchanging else distinct(engine, lines, ["user", column])
        once = {"time": "cast(NULL AS bigint)", "query": "cast(0 AS bigint)"}
        lines = engine.compute(lines, once | cell, keep=["user"]).drop_nulls("user")
    else:
        lines = engine.compute(flattened(engine, lines, [column]), cell, keep=["user", "time", "query"])
    accesses = lines.join(engine.from_arrow(reads.drop_null()), on="cell")
    table = TableAccesses(
        spec=mapping.spec,
        accesses=accesses.select("user", "time", "query", "value", "row"),
        vocabulary=engine.aggregate(accesses, ["value", "table_row", "row"], {"count": "count(*)"}),
        prior=typed_prior(recorded, mapping, is_number=pa.types.is_integer(reads["value"].type)),
        rows_per_page=mapping.page_bytes / mapping.row_bytes,
        lookup=mapping.lookup,
    )
    return StaticRows(pa.table({"value": cells, "row": rows}), table)


def observe_profiles(
    engine: Engine, recorded: Recorded, tables: tuple[tuple[RowMapping, StaticRows], ...]
) -> Frame:
    """Return user, events and the observed row of each static table, for each distinct combination."""
    frame, computed, copy = recorded.people.frame, {}, False
    columns = [recorded.columns[mapping.name] for mapping, _ in tables]
    for (mapping, static), column in zip(tables, columns, strict=True):
        name = mapping.name
        is_number = pa.types.is_integer(recorded.static_values[name].type)
        as_recorded = not mapping.spec.merge and mapping.spec.keep is None
        if mapping.protected and name not in recorded.several:
            computed[column] = "cast(0 AS bigint)"
        elif is_number and as_recorded and (table_row := mapping.table_row_sql(column)):
            row, has_empty = mapping.observed_sql(table_row), recorded.static_values[name].null_count
            # Rows of a narrow range are grouped faster.
            computed[column] = f"coalesce({row}, {EMPTY_ROW})" if has_empty else row
        elif len(static.cells) <= FEW_CELLS:
            cases = (
                f"WHEN {literal(engine, c['value'])} THEN {c['row']:d}" for c in static.cells.to_pylist()
            )
            cell = f"coalesce(cast({column} AS string), '')"
            computed[column] = f"cast(CASE {cell} {' '.join(cases)} END AS bigint)"
        else:
            rows = engine.from_arrow(static.cells.rename_columns([column, f"{column}_row"]))
            frame = frame.with_columns(nw.col(column).cast(nw.String).fill_null("")).join(rows, on=column)
            computed[column], copy = f"{column}_row", True
    observed = engine.compute(frame, computed, keep=["user", "events"])
    if not recorded.people.unchanging:
        summed = observed.group_by("user", *columns).agg(nw.col("events").sum().cast(nw.Int64))
        return engine.cache(summed.select("user", "events", *columns))
    return engine.cache(observed) if copy else observed


def _texts(values: pa.Array) -> pa.Array:
    return pc.cast(values, pa.string()).fill_null("")


def _rows_of_values(mapping: RowMapping, values: pa.Array) -> pa.Table:
    """Return value, table_row and row for sorted, distinct values. Merged values become their first."""
    filled, stands_for = np.asarray(values.is_valid()), np.arange(len(values))
    table_rows = np.full(len(values), EMPTY_ROW)
    table_rows[filled] = mapping.table_rows(values.drop_null())
    rows = np.where(filled | mapping.protected, mapping.observed(table_rows), EMPTY_ROW)

    def among(cells: tuple[str, ...]) -> np.typing.NDArray[np.bool_]:
        return np.asarray(
            pc.is_in(_texts(values), pa.array([spelled(c, mapping.spec) for c in cells], pa.string()))
        )

    groups = [among((new, *old)) for new, old in mapping.spec.merge.items()]
    if mapping.spec.keep is not None:
        groups.append(~np.logical_or.reduce([among(mapping.spec.keep), *groups]))
    for group in groups:
        stands_for[group] = group.argmax()
    return pa.table({"value": values, "table_row": table_rows, "row": rows}).take(stands_for)


def _rows_of_lists(mapping: RowMapping, cells: pa.Array) -> tuple[pa.Table, pa.Array]:
    """Return the reads of cells that hold lists, and one number for each cell's multiset of rows.

    Protection hides which rows a cell reads, but only padding hides how many.
    """
    lists = pc.split_pattern(cells, GLUE)
    entries, owners = pc.list_flatten(lists), pc.list_parent_indices(lists)
    entries = pc.if_else(pc.equal(entries, ""), None, entries)
    if pc.all(is_whole(entries)).as_py():
        entries = pc.cast(entries, pa.int64())
    values = entries.unique().sort()
    reads = (
        _rows_of_values(mapping, values)
        .take(pc.index_in(entries, values))
        .append_column("cell", cells.take(owners))
    )
    if mapping.protected and mapping.spec.pad_to:
        return reads, pa.array(np.zeros(len(cells), np.int64))
    seen = [
        tuple(sorted(rows))
        for rows in pa.ListArray.from_arrays(lists.offsets, reads["row"].combine_chunks()).to_pylist()
    ]
    numbers = {rows: number for number, rows in enumerate(sorted(set(seen)))}
    return reads, pa.array([numbers[rows] for rows in seen], pa.int64())
