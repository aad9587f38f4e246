"""The two-column files of a table: its prior, and the lookup that stands for its hash."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dtypes import DType

from auditor.core.errors import InputError, Problem
from auditor.tables.totals import TOLERANCE, TOTALS
from auditor.traces.engines import Engine
from auditor.traces.io.ids import AMBIGUOUS, GROUPED, matches
from auditor.traces.io.lines import Field, read_lines
from auditor.traces.io.parsers import Candidates, Parser
from auditor.traces.io.sources import Source, open_source
from auditor.traces.io.staging import Request
from auditor.traces.table_spec import MAX_ROWS, TableSpec
from auditor.traces.target import ReadSpec


def open_side_file(engine: Engine, path: Path, name: str, spec: TableSpec) -> Source:
    """Open the prior or the lookup of the table of this name."""
    return open_source(engine, [path], Request(ReadSpec(), ("value", "count", "row", name, *spec.columns)))


def read_prior(source: Source, name: str, spec: TableSpec) -> pa.Table:
    """Read a prior as sorted, distinct values with their `count` (Float64, so that shares will do)."""
    pairs = _pairs(source, name, spec, Field(("count",), (), candidates=_counts))
    if not (total := pc.sum(pairs["count"]).as_py()):
        raise InputError(Problem("some count must be above 0", source.files[0]))
    # A total that was sorted in among the values holds half of all counts. A brand called Total stays.
    named = pc.field("value").cast(pa.string())
    is_total = pc.utf8_lower(named).isin(TOTALS) & (pc.abs(pc.field("count") / total - 0.5) < TOLERANCE)
    summed = pairs.filter(~is_total).group_by("value").aggregate([("count", "sum")])
    return summed.rename_columns({"count_sum": "count"}).select(["value", "count"]).sort_by("value")


def read_lookup(source: Source, name: str, spec: TableSpec) -> pa.Table:
    """Read a lookup as sorted, distinct values with their `row`."""
    rows = partial(_rows, size=spec.hash.size if spec.hash and spec.hash.size else MAX_ROWS)
    pairs = _pairs(source, name, spec, Field(("row",), (), candidates=rows))
    ends = pairs.group_by("value").aggregate([("row", "min"), ("row", "max")])
    for twice in ends.filter(pc.field("row_min") != pc.field("row_max")).slice(0, 1).to_pylist():
        cause = f"a value is listed with two different rows, {twice['row_min']} and {twice['row_max']}"
        raise InputError(Problem(cause, source.files[0]))
    return ends.rename_columns({"row_min": "row"}).select(["value", "row"]).sort_by("value")


def _counts(column: str, dtype: DType) -> Candidates:
    text = f"cast({column} AS string)"
    number = f"try_cast(replace(replace({text}, ',', '.'), '%', '') AS double)"
    parsers = [Parser(number, f"{number} BETWEEN 0 AND 1e200")]
    if dtype == nw.String:
        grouped = matches(text, "[0-9]{1,3}|[1-9][0-9]{0,2}([.,][0-9]{3})+")
        whole = Parser(number, matches(text, "[0-9]{1,200}"))
        parsers = [whole, Parser("NULL", grouped, "grouped", ("grouped",), AMBIGUOUS), *parsers]
    return Candidates(parsers, Problem("'count' must hold plain numbers of 0 or more"))


def _rows(column: str, dtype: DType, size: int) -> Candidates:
    number = column if dtype.is_integer() else f"try_cast({column} AS double)"
    row = f"try_cast({number} AS bigint)"
    fits = f"{row} = {number} AND {row} BETWEEN 0 AND {size - 1}"
    fits += f" AND NOT {matches(column, GROUPED)}" if dtype == nw.String else ""
    cause = f"'row' must hold whole numbers from 0 to {size - 1:,}, within the table's size"
    return Candidates([] if dtype.is_nested() else [Parser(row, fits)], Problem(cause))


def _pairs(source: Source, name: str, spec: TableSpec, second: Field) -> pa.Table:
    engine, path = source.engine, source.files[0]
    # `value_counts().to_csv()` names the first column after the feature.
    first = next((column for column in ("value", name, *spec.columns) if source.has(column)), "value")
    values = Field((first,), (), TableSpec(role="static", parse=spec.parse))
    try:
        with engine.scope():
            lines = read_lines(source, {"value": values, second.columns[0]: second})
            pairs = engine.collect(lines.drop_nulls("value"))
    except InputError as error:
        raise InputError(*(replace(each, file=each.file or path) for each in error.problems)) from None
    if not len(pairs):
        raise InputError(Problem("the file lists no values", path))
    return pairs
