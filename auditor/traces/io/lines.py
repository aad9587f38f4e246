"""A file of any layout as typed lines: one for each query, with a value or a list for each field."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import narwhals as nw
import pyarrow.compute as pc
from narwhals.dtypes import DType

from auditor.core.errors import InputError, Key, Problem, Problems
from auditor.tables.totals import TOTALS
from auditor.traces.engines import Engine, Frame, distinct, literal
from auditor.traces.io.ids import as_text, canonical, holds_word, id_parsers, trimmed
from auditor.traces.io.parsers import SAMPLE_LINES, Candidates, parse_columns
from auditor.traces.io.sources import Source, open_source
from auditor.traces.io.times import time_parsers
from auditor.traces.table_spec import TableSpec
from auditor.traces.target import MAX_TABLES

LARGE_BYTES = 200_000_000
"""Parsed files past this size are kept compressed on disk, and leave the memory to the attacks."""
MAX_LOCATED_FILES = 100
BRACKETED = r"^ *\[[^\]\[]*\] *$"


@dataclass(frozen=True)
class Field:
    """One thing that the target needs from a file: its columns there, and its key in the target."""

    columns: tuple[str, ...]
    key: Key
    spec: TableSpec | None = None
    """For a table or an attribute; only these can be lists."""
    candidates: Callable[[str, DType], Candidates] | None = None
    """For a column that holds neither ids nor times: how to parse it, given its name and type."""


def is_long(source: Source) -> bool:
    """Tell whether the file has one line for each access, and not one for each query."""
    return bool(source.request.spec.table or source.request.spec.value) or (
        source.has("table") and (source.has("row") or source.has("value"))
    )


def is_large(source: Source) -> bool:
    """Tell whether the parsed files should be kept on disk."""
    packed = (".gz", ".parquet")
    return sum(p.stat().st_size * (5 if p.suffix in packed else 1) for p in source.files) > LARGE_BYTES


def read_lines(source: Source, fields: Mapping[str, Field], *, long: bool = False) -> Frame:
    """Read one column for each field, of Int64 or String or a list of either; `time` in microseconds."""
    try:
        return _read_lines(source, fields, long=long)
    except InputError:
        if source.is_text and not is_large(source) and len(source.files) <= MAX_LOCATED_FILES:
            # The engines know no lines, so the files are read again to find that of the fault.
            source = open_source(source.engine, source.files, replace(source.request, with_lines=True))
            try:
                _read_lines(source, fields, long=long)
            except InputError as error:
                raise InputError(*map(source.located, error.problems)) from None
        raise


def table_names(source: Source) -> list[str]:
    """List the tables of a file with one line for each access."""
    names = source.read({"name": source.request.spec.table or "table"})
    names = source.engine.compute(distinct(source.engine, names, ["name"]), {"name": _table_name("name")})
    first = source.engine.collect(names.drop_nulls().unique().sort("name").head(MAX_TABLES))
    return sorted(filter(None, first["name"].to_pylist()))


def _table_name(column: str) -> str:
    return trimmed(f"cast(`{column}` AS string)")


def layout_columns(source: Source, *, timed: bool) -> dict[str, str | None]:
    """Name the columns that lay out a file with one line for each access."""
    spec = source.request.spec
    return {
        "table": spec.table or "table",
        "value": spec.value or ("row" if source.has("row") else "value"),
        "query": spec.query or ("query" if source.has("query") or not timed else None),
        "position": spec.position or ("position" if source.has("position") else None),
    }


def _read_lines(source: Source, fields: Mapping[str, Field], *, long: bool) -> Frame:
    engine, large = source.engine, is_large(source)
    cells = {f"{name}_{i}": (column, f) for name, f in fields.items() for i, column in enumerate(f.columns)}
    if long:
        raw = engine.cache(_by_query(source, cells), large=large)
    else:
        raw = _read(source, {name: (column, field.key) for name, (column, field) in cells.items()})
    if source.is_text and "time_0" in cells and raw.collect_schema().get("user_0") == nw.String:
        # A subtotal, above the file's last line. The quick test comes first, and settles nearly every row.
        timed, user = nw.col("time_0").cast(nw.String) != "", nw.col("user_0")
        raw = raw.filter(timed | user.is_null() | ~user.str.to_lowercase().is_in(TOTALS))
    tables = {name: field.spec for name, (_, field) in cells.items() if field.spec}
    bracketed, wordy = _sample_texts(engine, raw, tables)
    raw = _split(engine, raw, tables, bracketed)
    types = raw.collect_schema()
    columns = {name: _column(source, name, types[name], *cells[name], words=name in wordy) for name in cells}
    # Parquet is scanned where it lies, unless each scan would parse dates or hex digits again.
    parsed = types.get("time_0") == nw.String or any(f.spec and f.spec.parse for f in fields.values())
    frame = parse_columns(engine, raw, columns, keep=source.is_text or parsed, large=large)
    schema = frame.collect_schema()
    values = {name: _value(engine, name, field, schema) for name, field in fields.items()}
    return engine.compute(frame, values, keep=())


def _column(source: Source, name: str, dtype: DType, title: str, field: Field, *, words: bool) -> Candidates:
    engine = source.engine
    if field.candidates:
        return field.candidates(name, dtype)
    if name == "time_0":
        parsers = time_parsers(engine, name, dtype, source.request.spec.time_format)
        wanted = "times of one form, which `read.time_format` can state"
    elif field.spec and field.spec.parse == "hex":
        parsers, wanted = id_parsers(engine, name, dtype, hexadecimal=True), "up to 16 hex digits"
    else:
        parsers = id_parsers(engine, name, dtype, words=words) if field.spec or not dtype.is_nested() else []
        wanted = "plain values: no nested lists, no thousands separators, and not rounded like 1.2E+11"
    cause = f"must hold {wanted}" if parsers else f"is of the type {dtype}, which cannot be used here"
    is_trait = bool(field.spec and field.spec.role == "static") and not dtype.is_nested()
    return Candidates(parsers, Problem(f"'{title}' {cause}", key=field.key), is_trait)


def _read(source: Source, wanted: Mapping[str, tuple[str, Key]]) -> Frame:
    problems = Problems()
    for column, key in wanted.values():
        with problems.gather():
            source.check(column, key)
    problems.raise_any()
    return source.read({name: column for name, (column, _) in wanted.items()})


def _by_query(source: Source, cells: Mapping[str, tuple[str, Field]]) -> Frame:
    """Gather the accesses of each query into lists, by their position or else by value."""
    engine = source.engine
    own = {name: (column, field.key) for name, (column, field) in cells.items() if source.has(column)}
    wanted = {name: (column, field.key) for name, (column, field) in cells.items() if not field.spec} | own
    tables = {name: column for name, (column, _) in cells.items() if name not in wanted}
    if not tables:  # the names of its columns only resemble that layout's
        return _read(source, wanted)
    layout = layout_columns(source, timed="time_0" in wanted)
    raw = _read(
        source, wanted | {name: (column, ("read", name)) for name, column in layout.items() if column}
    )
    names = {name: number for number, name in enumerate(dict.fromkeys(tables.values()))}
    numbers = " ".join(f"WHEN {literal(engine, name)} THEN {number}" for name, number in names.items())
    raw = engine.compute(raw, {"table": _table_name("table")})
    raw = engine.compute(raw, {"table": f"CASE `table` {numbers} END"})
    if source.request.with_lines:  # only to find a faulty cell, so each access keeps its line
        return engine.compute(raw, {n: f"if(`table` = {names[t]}, `value`, NULL)" for n, t in tables.items()})
    placed = engine.call("placed", "try_cast(`position` AS double)", "`value`")
    entry = placed if layout["position"] else "`value`"
    lists = {}
    for name, column in tables.items():
        entries = f"array_sort(array_agg({entry}) FILTER (WHERE `table` = {names[column]}))"
        lists[name] = engine.call("each", entries, "x.entry") if layout["position"] else entries
    queries = engine.aggregate(raw, [*wanted, *(["query"] if layout["query"] else [])], lists)
    return engine.compute(queries, {}, keep=list(cells))


def _sample_texts(engine: Engine, raw: Frame, names: Collection[str]) -> tuple[set[str], set[str]]:
    """Return the columns of text whose first cells all stand in brackets, and those that hold a word."""
    texts = [name for name, dtype in raw.collect_schema().items() if name in names and dtype == nw.String]
    if not texts:
        return set(), set()
    # In Arrow, since the engines take long to plan a pattern for each of thousands of columns.
    sample = engine.collect(engine.compute(raw, {}, keep=texts).head(SAMPLE_LINES))
    filled = {name: sample[name].filter(pc.not_equal(sample[name], "")) for name in texts}
    bracketed = {n for n in texts if pc.all(pc.match_substring_regex(filled[n], BRACKETED)).as_py()}
    return bracketed, {name for name in texts if holds_word(filled[name])}


def _split(engine: Engine, raw: Frame, tables: Mapping[str, TableSpec], bracketed: set[str]) -> Frame:
    """Split lists in one cell: `1|2|3` by its separator, and `[1, 2]` or `['a']` as pandas saves them."""
    lists, schema = {}, raw.collect_schema()
    for name, spec in tables.items():
        separator = spec.separator
        if name in bracketed and (separator or spec.role == "dynamic"):
            inside = f"replace(trim(BOTH '[] ' FROM `{name}`), chr(10), '')"
            glue = literal(engine, separator) if separator else f"if(contains({inside}, ','), ',', ' ')"
            entries = engine.call("split", inside, glue)
            lists[name] = engine.call("each", entries, "trim(BOTH ' ' || chr(34) || chr(39) FROM x)")
        elif separator and schema[name] == nw.String:
            lists[name] = engine.call("split", f"`{name}`", literal(engine, separator))
    return engine.compute(raw, lists)


def _value(engine: Engine, name: str, field: Field, schema: nw.Schema) -> str:
    """Return SQL for the field's columns as one value or one list, without padding."""
    types = {f"`{name}_{i}`": schema[f"{name}_{i}"] for i in range(len(field.columns))}
    is_text = any(dtype in (nw.String, nw.List(nw.String)) for dtype in types.values())
    parts = {(as_text(engine, c, dtype) if is_text else c): dtype == nw.List for c, dtype in types.items()}
    padding = ", ".join(_padding(engine, field.spec, is_text=is_text) if field.spec else ())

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
    """Return a value of the target file as it would be read from the trace."""
    if spec.parse == "hex":
        with suppress(ValueError):
            return str(int(cell, 16))
    return canonical(cell)
