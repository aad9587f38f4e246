"""Opening a file of any format as a table, and saying what became of it."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.errors import InputError, Problem
from auditor.core.files import shown_path
from auditor.core.measurements import Facts
from auditor.core.names import some_names
from auditor.tables.formats import format_of
from auditor.tables.layout import Layout, find_layout
from auditor.tables.text import Text
from auditor.tables.workbooks import read_workbook

_NO_DATA = re.compile(
    r"_(SUCCESS|(common_)?metadata|committed_.*|started_.*)|.*\.(crc|ya?ml|md)|\.DS_Store|~\$.*"
)


@dataclass(frozen=True)
class FileRead:
    """What became of one file, for the overview."""

    path: Path
    rows: int | None
    """None for a file that was passed over."""
    other_sheets: tuple[str, ...] = ()
    """The sheets of a workbook that were passed over."""


def open_text(
    path: Path, expected: Collection[str] = (), *, delimiter: str | None = None, columns: Sequence[str] = ()
) -> tuple[Text, Layout, tuple[str, ...]]:
    """Return delimited text with its layout. The arguments are those of `find_layout`.

    A workbook gives the one sheet that has most of the expected columns, and the other sheets' names.
    """
    if format_of(path) == "text":
        text = Text(path)
        return text, find_layout(text, expected, delimiter=delimiter, columns=columns), ()
    sheets, layouts = read_workbook(path), {}
    for name, text in sheets.items():
        try:
            layouts[name] = find_layout(text, expected, delimiter=",", columns=columns)
        except InputError:
            if len(sheets) == 1:
                raise
    if not layouts:
        raise InputError(Problem("no sheet of the workbook holds a table with a header", path))
    merit = {
        name: (sum(map(own.columns.has, expected)), len(own.columns) > 1) for name, own in layouts.items()
    }
    best, *equals = (name for name in merit if merit[name] == max(merit.values()))
    if equals:
        cause = f"the sheets '{best}' and '{equals[0]}' both hold such a table; save each as its own file"
        raise InputError(Problem(cause, path))
    return sheets[best], layouts[best], tuple(name for name in sheets if name != best)


def open_parquet(path: Path) -> pq.ParquetFile:
    """Read a Parquet file's footer."""
    try:
        return pq.ParquetFile(path)
    except (pa.ArrowException, OSError):
        raise InputError(Problem("not a Parquet file, or one that is cut off", path)) from None


def json_objects(text: Text) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the object of each line of JSON Lines that is not empty."""
    for block in text.blocks():
        for number, line in enumerate(block.text.split("\n"), block.line):
            try:
                if line.strip():
                    yield number, {**json.loads(line)}
            except (ValueError, TypeError, RecursionError):
                cause = "expected one JSON object on each line (JSON Lines); is this an array, or cut off?"
                raise InputError(Problem(cause, text.path, number)) from None


def file_rows(reads: Iterable[FileRead]) -> tuple[Facts, ...]:
    """Return the overview's table of files, in which one that was passed over has no rows."""
    return tuple({"file": shown_path(read.path), "rows_read": read.rows} for read in reads)


def file_warnings(reads: Sequence[FileRead]) -> Iterator[str]:
    """Yield warnings about the files and sheets that were passed over and may hold rows."""
    if names := [r.path.name for r in reads if r.rows is None and not _NO_DATA.fullmatch(r.path.name)]:
        yield f"These files were passed over: {some_names(names)}. To read one, list it by its name."
    for read in reads:
        if read.other_sheets:
            yield f"These sheets of {read.path.name} were passed over: {', '.join(read.other_sheets)}."
