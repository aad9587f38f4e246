"""Making each file one that both engines read alike.

Parquet and plain text are scanned where they lie. Any other file is first copied into the engine's private
folder, by the reader of `auditor.tables`.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal
from uuid import uuid4

import pyarrow.parquet as pq

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing
from auditor.tables.files import FileRead, json_objects, open_parquet, open_text
from auditor.tables.formats import GZIP, format_of, suffix
from auditor.tables.layout import Layout
from auditor.tables.names import Header
from auditor.tables.rows import count_plain_rows, read_rows, row_schema
from auditor.tables.text import Text
from auditor.traces.engines import DISK_FULL
from auditor.traces.io.paths import TENSORS
from auditor.traces.io.tensors import to_parquet
from auditor.traces.target import ReadSpec

JSON_SAMPLE_LINES = 5000


@dataclass(frozen=True)
class Shape:
    """What files share that are scanned together."""

    format: Literal["parquet", "delimited", "json", "copied"]
    """A copy is Parquet with the columns of `read_rows`."""
    columns: Header
    layout: Layout | None = None
    types: tuple[str, ...] = ()
    lists: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Staged:
    """One file, ready to be scanned."""

    file: FileRead
    shape: Shape
    scanned: Path
    """The file itself, or its copy."""


@dataclass(frozen=True)
class Request:
    """How to open the files of one input."""

    spec: ReadSpec
    expected: Collection[str] = ()
    """Names that help to find the header."""
    with_lines: bool = False
    """Take the slow way, which knows the line of each row."""
    first_rows: int | None = None
    """Delimited text may end after this many rows."""


def stage(path: Path, request: Request, folder: Path) -> Staged:
    """Find a file's columns, count its rows, and copy it into the folder if the engines need that."""
    copy, spec = folder / uuid4().hex, request.spec
    if suffix(path) in TENSORS:
        to_parquet(path, copy, spec.columns)
        return _stage_parquet(path, copy)
    if (kind := format_of(path)) in ("parquet", "json"):
        return _stage_parquet(path, path) if kind == "parquet" else _stage_json(Text(path), copy, request)
    text, layout, sheets = open_text(path, request.expected, delimiter=spec.delimiter, columns=spec.columns)
    in_place = not (request.with_lines or request.first_rows) and _suffix_is_true(path)
    if in_place and (rows := count_plain_rows(text, layout)):
        return Staged(FileRead(path, rows), Shape("delimited", layout.columns, layout), path)
    rows = _copy_rows(text, layout, copy, request.first_rows)
    return Staged(FileRead(path, rows, sheets), Shape("copied", layout.columns), copy)


def with_common_fields(files: list[Staged]) -> list[Staged]:
    """Give all JSON files the fields of any, since JSON leaves out empty fields."""
    shapes = [file.shape for file in files if file.shape.format == "json"]
    fields = Header(dict.fromkeys(name for shape in shapes for name in shape.columns))
    common = Shape("json", fields, lists=frozenset().union(*(shape.lists for shape in shapes)))
    return [replace(file, shape=common) if file.shape.format == "json" else file for file in files]


def _suffix_is_true(path: Path) -> bool:
    """Tell whether the name shows if the file is gzipped, which is how the engines decide."""
    with accessing(path), path.open("rb") as file:
        return (file.read(2) == GZIP) == (path.suffix == ".gz")


def _stage_parquet(path: Path, scanned: Path) -> Staged:
    with open_parquet(scanned) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    shape = Shape("parquet", Header(schema.names), types=tuple(map(str, schema.types)))
    return Staged(FileRead(path, rows), shape, scanned)


def _copy_rows(text: Text, layout: Layout, copy: Path, first_rows: int | None) -> int:
    rows = 0
    try:
        with pq.ParquetWriter(copy, row_schema(layout), use_dictionary=False, write_statistics=False) as out:
            for batch in read_rows(text, layout):
                out.write_table(batch)
                rows += len(batch)
                if first_rows and rows >= first_rows:
                    break
    except OSError:
        raise InputError(Problem(DISK_FULL.format(copy.parent.parent))) from None
    return rows


def _stage_json(text: Text, copy: Path, request: Request) -> Staged:
    is_list: dict[str, bool] = {}
    for _, fields in islice(objects := json_objects(text), JSON_SAMPLE_LINES):
        is_list |= {name: is_list.get(name) or isinstance(value, list) for name, value in fields.items()}
    if request.with_lines:
        deque(objects, maxlen=0)  # raises at a broken line
    rows, in_place = 0, _suffix_is_true(text.path)
    for block in islice(text.blocks(), 1 if request.first_rows else None):
        rows += sum(map(bool, map(str.strip, block.text.split("\n"))))
        in_place &= block.verbatim
    if not in_place:
        with accessing(copy), copy.open("w", encoding="utf-8") as file:
            file.writelines(block.text for block in text.blocks())
    shape = Shape("json", Header(is_list), lists=frozenset(filter(is_list.get, is_list)))
    return Staged(FileRead(text.path, rows), shape, text.path if in_place else copy)
