"""The observer's view of a dynamic table, and of the history that it holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.errors import InputError, Problem
from auditor.traces.engines import only_line
from auditor.traces.io.ids import is_whole
from auditor.traces.io.recorded import Recorded, accesses_of
from auditor.traces.trace import DAY, History, TableAccesses

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.rows import View

MAX_PERIODS = 10_000


def dynamic_of(engine: Engine, recorded: Recorded, view: View) -> TableAccesses:
    counts, periods = recorded.counts[view.name], _periods(recorded, view)
    cells = _cells(engine, recorded, view).drop_nulls("value")
    if periods > 1:
        counts = cells.group_by("period", "value").agg(count=nw.len().cast(nw.Int64))
    if table_row := _table_row_sql(recorded, view):
        if view.hash is None and view.size:
            ends = only_line(engine, counts.select(low=nw.col("value").min(), high=nw.col("value").max()))
            view.check_range(*ends.values())
        vocabulary = engine.compute(counts, {"table_row": table_row})
    else:
        values = engine.collect(counts)
        vocabulary = engine.from_arrow(values.append_column("table_row", _table_rows(view, values)))
    vocabulary = engine.compute(vocabulary, {"row": _row_sql(recorded, view, "table_row")})
    vocabulary = vocabulary.select("value", "table_row", "row", "count", *(["period"] if periods > 1 else []))
    return TableAccesses(
        spec=view.spec,
        accesses=_with_row(engine, recorded, view, cells, vocabulary).select(
            "user", "time", "query", "value", "row"
        ),
        vocabulary=vocabulary,
        prior=prior_of(recorded, view, is_number=counts.collect_schema()["value"] == nw.Int64),
        rows_per_page=view.page_bytes / view.row_bytes,
        periods=periods,
        lookup=view.lookup,
    )


def history_of(
    engine: Engine, recorded: Recorded, view: View, table: TableAccesses, length: int | None
) -> History:
    cells = _cells(engine, recorded, view).drop_nulls(["user", "time"])
    rows = _with_row(engine, recorded, view, cells, table.vocabulary)
    lists = rows.drop_nulls("row").select("user", "time", "query", "age", "row")
    return History(
        table=view.name,
        length=length,
        events=rows.select("user", "time", "row", joins=nw.col("joins") & ~nw.col("value").is_null()),
        lists=lists if view.name in recorded.whole_histories else None,
    )


def _period_length(view: View) -> int | None:
    return round(view.spec.hash.rotate_days * DAY) if view.spec.hash and view.spec.hash.rotate_days else None


def _periods(recorded: Recorded, view: View) -> int:
    if not (length := _period_length(view)) or not recorded.span or view.protected:
        return 1
    periods = (recorded.span[1] - recorded.span[0]) // length + 1
    if periods > MAX_PERIODS:
        cause = f"the trace spans more than the limit of {MAX_PERIODS:,} rotations"
        raise InputError(Problem(cause, key=("tables", view.name, "hash", "rotate_days")))
    return periods


def _cells(engine: Engine, recorded: Recorded, view: View) -> Frame:
    cells = accesses_of(engine, recorded.lines, recorded.columns[view.name])
    if _periods(recorded, view) == 1 or not recorded.span:
        return cells
    return engine.compute(
        cells, {"period": f"coalesce(div(`time` - {recorded.span[0]}, {_period_length(view)}), 0)"}
    )


def _table_row_sql(recorded: Recorded, view: View) -> str | None:
    is_number = recorded.counts[view.name].collect_schema()["value"] == nw.Int64
    rotates = view.hash is not None and _periods(recorded, view) > 1
    return view.table_row_sql("`value`") if is_number and not rotates else None


def _row_sql(recorded: Recorded, view: View, table_row: str) -> str:
    row = view.observed_sql(table_row)
    return f"`period` * {view.size} + {row}" if _periods(recorded, view) > 1 else row


def _table_rows(view: View, values: pa.Table) -> pa.Array:
    if "period" not in values.column_names:
        return pa.array(view.table_rows(values["value"].combine_chunks()))
    periods, rows = np.asarray(values["period"]), np.empty(len(values), np.int64)
    order = np.argsort(periods, kind="stable")
    for lines in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1):
        rows[lines] = view.table_rows(values["value"].take(lines).combine_chunks(), int(periods[lines[0]]))
    return pa.array(rows)


def _with_row(engine: Engine, recorded: Recorded, view: View, cells: Frame, vocabulary: Frame) -> Frame:
    """By an expression where there is one, which spares every scan a join."""
    if table_row := "`value`" if view.protected else _table_row_sql(recorded, view):
        return engine.compute(cells, {"row": _row_sql(recorded, view, table_row)})
    keys = ["value", "period"] if "period" in vocabulary.columns else ["value"]
    return cells.join(vocabulary.select(*keys, "row"), on=keys, how="left")


def prior_of(recorded: Recorded, view: View, *, is_number: bool) -> pa.Table | None:
    """In the type of the trace's values. Text that is no number cannot be a value of a table of numbers."""
    prior = recorded.priors.get(view.name)
    if prior is None or (view.spec.hash and not view.hash):
        return prior
    if is_number and not pa.types.is_integer(prior["value"].type):
        prior = prior.filter(is_whole(prior["value"]))
    return prior.set_column(0, "value", pc.cast(prior["value"], pa.int64() if is_number else pa.string()))
