"""The observer's view of a dynamic table."""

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
from auditor.traces.trace import TableAccesses, period_length

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.rows import RowMapping

MAX_PERIODS = 10_000


def observe_dynamic(engine: Engine, recorded: Recorded, mapping: RowMapping) -> TableAccesses:
    """Return the accesses to a dynamic table, each with the row that the observer sees."""
    counts, periods = recorded.counts[mapping.name], _periods(recorded, mapping)
    cells = _cells(engine, recorded, mapping, periods).drop_nulls("value")
    if periods > 1:
        counts = cells.group_by("period", "value").agg(count=nw.len().cast(nw.Int64))
    is_number = counts.collect_schema()["value"] == nw.Int64
    rotates = mapping.hash is not None and periods > 1
    if table_row := mapping.table_row_sql("`value`") if is_number and not rotates else None:
        if mapping.hash is None and mapping.size:
            ends = only_line(engine, counts.select(low=nw.col("value").min(), high=nw.col("value").max()))
            mapping.check_range(*ends.values())
        vocabulary = engine.compute(counts, {"table_row": table_row})
    else:
        values = engine.collect(counts)
        vocabulary = engine.from_arrow(values.append_column("table_row", _table_rows(mapping, values)))
    vocabulary = engine.compute(vocabulary, {"row": _row_sql(mapping, periods, "table_row")})
    vocabulary = vocabulary.select("value", "table_row", "row", "count", *(["period"] if periods > 1 else []))
    if expression := "`value`" if mapping.protected else table_row:  # which spares every scan a join
        accesses = engine.compute(cells, {"row": _row_sql(mapping, periods, expression)})
    else:
        keys = ["value", "period"] if periods > 1 else ["value"]
        accesses = cells.join(vocabulary.select(*keys, "row"), on=keys, how="left")
    return TableAccesses(
        spec=mapping.spec,
        accesses=accesses.select("user", "time", "query", "value", "row"),
        vocabulary=vocabulary,
        prior=typed_prior(recorded, mapping, is_number=is_number),
        rows_per_page=mapping.page_bytes / mapping.row_bytes,
        periods=periods,
        lookup=mapping.lookup,
    )


def _periods(recorded: Recorded, mapping: RowMapping) -> int:
    """Return how many secrets the table uses in turn during the trace."""
    if not (length := period_length(mapping.spec)) or not recorded.span or mapping.protected:
        return 1
    periods = (recorded.span[1] - recorded.span[0]) // length + 1
    if periods > MAX_PERIODS:
        cause = f"the trace spans more than the limit of {MAX_PERIODS:,} rotations"
        raise InputError(Problem(cause, key=("tables", mapping.name, "hash", "rotate_days")))
    return periods


def _cells(engine: Engine, recorded: Recorded, mapping: RowMapping, periods: int) -> Frame:
    """Return one line for each access, with its `period` if the secret rotates."""
    cells = accesses_of(engine, recorded.frames[mapping.name], recorded.columns[mapping.name])
    if periods == 1 or not recorded.span:
        return cells
    return engine.compute(
        cells, {"period": f"coalesce(div(`time` - {recorded.span[0]}, {period_length(mapping.spec)}), 0)"}
    )


def _row_sql(mapping: RowMapping, periods: int, table_row: str) -> str:
    row = mapping.observed_sql(table_row)
    return f"`period` * {mapping.size} + {row}" if periods > 1 else row


def _table_rows(mapping: RowMapping, values: pa.Table) -> pa.Array:
    if "period" not in values.column_names:
        return pa.array(mapping.table_rows(values["value"].combine_chunks()))
    periods, rows = np.asarray(values["period"]), np.empty(len(values), np.int64)
    order = np.argsort(periods, kind="stable")
    for lines in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1):
        rows[lines] = mapping.table_rows(values["value"].take(lines).combine_chunks(), int(periods[lines[0]]))
    return pa.array(rows)


def typed_prior(recorded: Recorded, mapping: RowMapping, *, is_number: bool) -> pa.Table | None:
    """Return the table's prior in the type of the trace's values, without text where those are numbers."""
    prior = recorded.priors.get(mapping.name)
    if prior is None or mapping.spec.physical:
        return None
    if mapping.spec.hash and not mapping.hash:
        return prior
    if is_number and not pa.types.is_integer(prior["value"].type):
        prior = prior.filter(is_whole(prior["value"]))
    return prior.set_column(0, "value", pc.cast(prior["value"], pa.int64() if is_number else pa.string()))
