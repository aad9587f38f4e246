"""The two-column files of a table: its prior, and the lookup that stands for its hash."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.errors import InputError, Problem
from auditor.tables.totals import TOTALS
from auditor.traces.io.lines import Field, read_lines
from auditor.traces.io.sources import Source, open_source
from auditor.traces.io.staging import Request
from auditor.traces.target import MAX_ROWS, ReadSpec, TableSpec

if TYPE_CHECKING:
    from auditor.traces.engines import Engine


def open_side_file(engine: Engine, path: Path, name: str, spec: TableSpec) -> Source:
    """Open the prior or the lookup of the table of this name."""
    return open_source(engine, [path], Request(ReadSpec(), ("value", "count", "row", name, *spec.columns)))


def read_prior(source: Source, name: str, spec: TableSpec) -> pa.Table:
    """Read a prior as sorted, distinct values with their `count` (Float64, so that shares will do)."""
    path, pairs = source.files[0], _pairs(source, name, spec, "count")
    try:
        counts = pc.cast(pairs["count"], pa.float64(), safe=False)
    except pa.ArrowInvalid:
        raise InputError(Problem("every count must be a plain number", path)) from None
    if counts.null_count or pc.min(counts).as_py() < 0 or not 0 < pc.sum(counts).as_py() < float("inf"):
        raise InputError(Problem("every value needs a count of 0 or more, and some count above 0", path))
    summed = _without_total(pairs["value"], counts).group_by("value").aggregate([("count", "sum")])
    return summed.rename_columns({"count_sum": "count"}).select(["value", "count"]).sort_by("value")


def _without_total(values: pa.ChunkedArray, counts: pa.ChunkedArray) -> pa.Table:
    """Drop a total that was sorted in among the values, as the likeliest. A brand called Total stays."""
    named = pc.is_in(pc.utf8_lower(pc.cast(values, pa.string())), pa.array(TOTALS))
    adds_up = pc.less(pc.abs(pc.subtract(pc.divide(counts, pc.sum(counts)), 0.5)), 0.005)
    return pa.table({"value": values, "count": counts}).filter(pc.invert(pc.and_(named, adds_up)))


def read_lookup(source: Source, name: str, spec: TableSpec) -> pa.Table:
    """Read a lookup as sorted, distinct values with their `row`."""
    path, pairs = source.files[0], _pairs(source, name, spec, "row").group_by(["value", "row"]).aggregate([])
    rows, size = pairs["row"], spec.hash.size if spec.hash and spec.hash.size else MAX_ROWS
    if not pa.types.is_integer(rows.type) or rows.null_count:
        raise InputError(Problem("every value needs a row that is a whole number", path))
    if pc.min(rows).as_py() < 0 or pc.max(rows).as_py() >= size:
        raise InputError(Problem(f"rows must lie from 0 to {size - 1:,}, within the table's size", path))
    if pc.count_distinct(pairs["value"]).as_py() < len(pairs):
        raise InputError(Problem("a value is listed with two different rows", path))
    return pairs.sort_by("value")


def _pairs(source: Source, name: str, spec: TableSpec, second: str) -> pa.Table:
    engine, path = source.engine, source.files[0]
    # `value_counts().to_csv()` names the first column after the feature.
    first = next((column for column in ("value", name, *spec.columns) if source.has(column)), "value")
    values = TableSpec(role="static", parse=spec.parse)
    try:
        with engine.scope():
            lines = read_lines(source, {"value": Field((first,), (), values), second: Field((second,), ())})
            pairs = engine.collect(lines.filter(~nw.col("value").is_null()))
    except InputError as error:
        raise InputError(
            *(replace(problem, file=problem.file or path) for problem in error.problems)
        ) from None
    if not len(pairs):
        raise InputError(Problem("the file lists no values", path))
    return pairs
