"""What kind of file a path holds, and which columns."""

import csv
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing
from auditor.core.names import fold
from auditor.tables.layout import (
    DELIMITERS,
    Layout,
    bounded_lines,
    filled_lines,
    find_layout,
    open_text,
)
from auditor.traces.target import ReadSpec

JSON_SAMPLE_LINES = 5000
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
TENSORS = (".pt", ".pth")
DELIMITED = (".csv", ".tsv", ".txt", ".log", ".dat", "")


@dataclass(frozen=True)
class Shape:
    """Files of one shape are read together."""

    format: Literal["parquet", "delimited", "json"]
    layout: Layout
    types: tuple[str, ...] = ()
    lists: frozenset[str] = frozenset()


def suffix(path: Path) -> str:
    """Return the file's suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def share_of_numbers(cells: Sequence[str]) -> float:
    """Return the share of numbers, dates and hex ids, which tell a line of data from a header."""
    return sum(bool(re.fullmatch(r"-?[0-9][0-9.:/ T-]*|[0-9a-f]{8,}", cell)) for cell in cells) / len(cells)


def shape_of(path: Path, spec: ReadSpec, expected: Collection[str]) -> Shape:
    """Find a file's format and columns."""
    with accessing(path), path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise InputError(Problem("the file is empty", path))
    if start == b"PAR1" or suffix(path) in PARQUET:
        return _parquet_shape(path)
    if start.startswith(b"\x1f\x8b") and path.suffix != ".gz":
        raise InputError(Problem("the file is gzipped; its name must end in .gz", path))
    if start == b"PK\x03\x04":
        raise InputError(Problem("a zip file or a workbook; unpack it, or save it as CSV", path))
    if suffix(path) in JSON or start.startswith(b'{"'):
        return _json_shape(path)
    if spec.columns:
        return Shape("delimited", _headerless(path, spec))
    return Shape("delimited", find_layout(path, expected=expected, delimiter=spec.delimiter))


def _parquet_shape(path: Path) -> Shape:
    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError):
        raise InputError(Problem("not a Parquet file, or one that is cut off", path)) from None
    return Shape("parquet", Layout("", 0, tuple(schema.names)), tuple(map(str, schema.types)))


def _json_shape(path: Path) -> Shape:
    fields: dict[str, bool] = {}
    with accessing(path), open_text(path) as file:
        for number, line in enumerate(islice(bounded_lines(file, path), JSON_SAMPLE_LINES), 1):
            try:
                for name, value in json.loads(line.strip() or "{}").items():
                    fields[name] = fields.get(name, False) or isinstance(value, list)
            except (ValueError, AttributeError, RecursionError):
                cause = "expected one JSON object on each line; is the file cut off?"
                raise InputError(Problem(cause, path, number)) from None
    return Shape("json", Layout("", 0, tuple(fields)), lists=frozenset(filter(fields.get, fields)))


def _headerless(path: Path, spec: ReadSpec) -> Layout:
    """Return the layout of a file whose columns the target names."""
    with accessing(path), open_text(path) as file:
        sample = list(islice(bounded_lines(file, path), 20))
    widths = [0]
    for delimiter in spec.delimiter or DELIMITERS:
        with suppress(csv.Error, IndexError):
            lines = list(islice(filled_lines(sample, delimiter), 2))
            (line, first), (_, second) = lines[0], lines[-1]
            widths.append(len(first))
            if len(first) == len(spec.columns):
                named = list(map(fold, first)) == list(map(fold, spec.columns))
                wordy = (
                    all(first)
                    and not share_of_numbers(first)
                    and share_of_numbers(second) > 0.5
                    and len(first) > 2
                )
                return Layout(delimiter, line if named or wordy else 0, spec.columns)
    cause = f"`read.columns` names {len(spec.columns)} columns, but the first line has {max(widths)}"
    raise InputError(Problem(cause, path, 1))
