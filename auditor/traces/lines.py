"""A file of any layout as typed lines: one for each query, with a value or a list for each field."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.core.errors import Key, Problem, Problems
from auditor.traces.engine import literal
from auditor.traces.ids import as_text, canonical, id_readings, trimmed
from auditor.traces.readings import SAMPLE_LINES, Column, typed
from auditor.traces.target import ReadSpec, TableSpec
from auditor.traces.times import time_readings

if TYPE_CHECKING:
    from auditor.traces.engine import Engine, Frame
    from auditor.traces.sources import Source

LARGE_BYTES = 200_000_000
"""Parsed files past this size are kept compressed on disk, and leave the memory to the attacks."""
BRACKETED = r"^ *\[[^\]\[]*\] *$"
PLAIN = TableSpec(role="static")


@dataclass(frozen=True)
class Field:
    """What the target wants from a file."""

    columns: tuple[str, ...]
    key: Key
    spec: TableSpec = PLAIN


def is_long(source: Source, spec: ReadSpec) -> bool:
    """The file has one line for each access."""
    return bool(spec.table or spec.value) or (
        source.has("table") and (source.has("row") or source.has("value"))
    )


def is_large(source: Source) -> bool:
    packed = (5 if path.suffix in (".gz", ".parquet") else 1 for path in source.files)
    return (
        sum(p.stat().st_size * factor for p, factor in zip(source.files, packed, strict=True)) > LARGE_BYTES
    )


def read_lines(source: Source, spec: ReadSpec, fields: Mapping[str, Field], *, long: bool = False) -> Frame:
    """One column for each field, of Int64 or String or a list of either. The field `time` is of times."""
    with source.blamed():
        return _read_lines(source, spec, fields, long=long)


def _read_lines(source: Source, spec: ReadSpec, fields: Mapping[str, Field], *, long: bool) -> Frame:
    engine, large = source.engine, is_large(source)
    cells = {f"{name}_{i}": (column, f) for name, f in fields.items() for i, column in enumerate(f.columns)}
    if long:
        raw = engine.cache(_by_query(source, spec, cells), large=large)
    else:
        raw = _read(source, {name: (column, field.key) for name, (column, field) in cells.items()})
    raw = _split(engine, raw, {name: field.spec for name, (_, field) in cells.items() if name[:5] == "table"})
    columns = {}
    for name, dtype in raw.collect_schema().items():
        column, field = cells[name]
        if name == "time_0":
            readings = time_readings(engine, f"`{name}`", dtype, spec.time_format)
            cause = f"'{column}' must hold times of one form; `read.time_format` can state it"
        else:
            scalar_only = dtype.is_nested() and name[:5] != "table"
            hexadecimal = field.spec.parse == "hex"
            readings = [] if scalar_only else id_readings(engine, f"`{name}`", dtype, hexadecimal=hexadecimal)
            cause = f"'{column}' must hold " + (
                "up to 16 hex digits"
                if hexadecimal
                else "whole ids, not ones rounded as floats or as 1.2E+11"
            )
        if not readings:
            cause = f"'{column}' holds {dtype.base_type()} values, which cannot be used here"
        columns[name] = Column(readings, Problem(cause, key=field.key))
    problems = Problems()
    for column_ in columns.values():
        if not column_.readings:
            problems.add(column_.failure)
    problems.raise_any()
    costly = source.is_text or long or (spec.time_format or "s") not in ("s", "ms", "us", "ns")
    frame = typed(
        engine, raw, columns, keep=costly or raw.collect_schema().get("time_0") == nw.String, large=large
    )
    schema = frame.collect_schema()
    values = {name: _value(engine, name, field, schema) for name, field in fields.items()}
    return engine.compute(frame, values).select(list(values))


def _read(source: Source, wanted: Mapping[str, tuple[str, Key]]) -> Frame:
    problems = Problems()
    for column, key in wanted.values():
        with problems.gather():
            source.check(column, key)
    problems.raise_any()
    return source.read({name: column for name, (column, _) in wanted.items()})


def _by_query(source: Source, spec: ReadSpec, cells: Mapping[str, tuple[str, Field]]) -> Frame:
    """Gathers the accesses of each query. Without a column that orders them, they are in order of value."""
    engine = source.engine
    own = {name: (column, field.key) for name, (column, field) in cells.items() if source.has(column)}
    wanted = {
        name: (column, field.key) for name, (column, field) in cells.items() if name[:5] != "table"
    } | own
    tables = {name: column for name, (column, _) in cells.items() if name not in wanted}
    layout = {
        "table": spec.table or "table",
        "value": spec.value or ("row" if source.has("row") else "value"),
        "query": spec.query or ("query" if source.has("query") or "time_0" not in wanted else None),
        "position": spec.position or ("position" if source.has("position") else None),
    }
    raw = _read(
        source, wanted | {name: (column, ("read", name)) for name, column in layout.items() if column}
    )
    place = "try_cast(`position` AS double)" if layout["position"] else "0"
    table = trimmed("cast(`table` AS string)")
    lists = {
        name: engine.call("gather", f"CASE WHEN {table} = {literal(engine, column)} THEN `value` END", place)
        for name, column in tables.items()
    }
    return engine.aggregate(raw, [*wanted, *(["query"] if layout["query"] else [])], lists).select(
        list(cells)
    )


def _split(engine: Engine, raw: Frame, tables: Mapping[str, TableSpec]) -> Frame:
    """Lists in one cell: `1|2|3` by its separator, and `[1, 2, 3]` or `['a', 'b']` as pandas saves them."""
    texts = [name for name, dtype in raw.collect_schema().items() if name in tables and dtype == nw.String]
    if not texts:
        return raw
    bracketed = {name: f"min(cast(rlike(`{name}`, '{BRACKETED}') AS int))" for name in texts}
    listed = engine.collect(engine.aggregate(raw.head(SAMPLE_LINES), [], bracketed)).to_pylist()[0]
    lists = {}
    for name in texts:
        separator = tables[name].separator
        if listed[name] and (separator or tables[name].role == "dynamic"):
            inside = f"replace(trim(BOTH '[] ' FROM `{name}`), chr(10), '')"
            glue = (
                f"if(contains({inside}, ','), ',', ' ')" if separator is None else literal(engine, separator)
            )
            entries = engine.call("split", inside, glue)
            lists[name] = engine.call("each", entries, "trim(BOTH ' ' || chr(34) || chr(39) FROM x)")
        elif separator:
            lists[name] = engine.call("split", f"`{name}`", literal(engine, separator))
    return engine.compute(raw, lists)


def _value(engine: Engine, name: str, field: Field, schema: nw.Schema) -> str:
    """The field's columns as one value or one list, without padding."""
    types = {f"`{name}_{i}`": schema[f"{name}_{i}"] for i in range(len(field.columns))}
    is_text = any(dtype in (nw.String, nw.List(nw.String)) for dtype in types.values())
    parts = {(as_text(engine, c, dtype) if is_text else c): dtype == nw.List for c, dtype in types.items()}
    padding = ", ".join(_padding(engine, field.spec, is_text=is_text))

    def unpadded(entry: str) -> str:
        return f"CASE WHEN {entry} NOT IN ({padding}) THEN {entry} END" if padding else entry

    if list(parts.values()) == [False]:
        return unpadded(next(iter(parts)))
    nothing = engine.call("list", "NULL")
    lists = [
        f"coalesce({part}, {nothing})" if listed else engine.call("list", part)
        for part, listed in parts.items()
    ]
    entries = f"concat({', '.join(lists)})" if len(lists) > 1 else lists[0]
    return f"array_compact({engine.call('each', entries, unpadded('x')) if padding else entries})"


def _padding(engine: Engine, spec: TableSpec, *, is_text: bool) -> list[str]:
    literals = []
    for value in (spelled(cell, spec) for cell in spec.padding):
        with suppress(ValueError):  # text never equals a number
            literals.append(literal(engine, value) if is_text else str(int(value)))
    return literals


def spelled(cell: str, spec: TableSpec) -> str:
    """A value of the target file as it is once read from the trace."""
    if spec.parse == "hex":
        with suppress(ValueError):
            return str(int(cell, 16))
    return canonical(cell)
