"""Delimited text as people save it: another separator, a title, empty rows, recased or padded headers."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_high, median_low
from typing import TextIO

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Key, Problem
from auditor.core.files import accessing
from auditor.core.names import fold as fold

DELIMITERS = ",;\t|"
TOTALS = ["total", "totals", "grand total", "sum"]
"""What a spreadsheet calls the line below a table."""
SAMPLE_LINES = 200
MAX_LINE = 5_000_000
NO_HEADER = "the file seems to have no header; add one, or for a trace name the columns in `read.columns`"


@dataclass(frozen=True)
class Layout:
    """The separator and header of delimited text."""

    delimiter: str
    skip: int
    """Lines above the first line of data, the header among them."""
    columns: tuple[str, ...]
    """Without padding. A column that has no name is ''."""
    confirmed: bool = field(default=True, compare=False)
    """The columns are surely names. Otherwise they may be a person's row, which no message may quote."""


def open_text(path: Path) -> TextIO:
    """Open a text file, which may be gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline="")


def find_column(
    name: str, columns: Sequence[str], path: Path, key: Key = (), *, quotable: bool = True
) -> str:
    """Return the column that `name` means. With a `key`, a failure is placed in the target file."""
    matches = [c for c in columns if c == name] or [c for c in columns if fold(c) == fold(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        cause = f"has {len(matches)} columns named '{name}'"
    else:
        cause = f"has no column '{name}'; {suggestion(name, list(columns)) if quotable else NO_HEADER}"
    raise InputError(Problem(f"{path} {cause}", key=key) if key else Problem(cause, path))


def find_layout(path: Path, *, expected: Iterable[str] = (), delimiter: str | None = None) -> Layout:
    """Find the header: the first line that names most of the `expected` columns and spans the table."""
    with accessing(path), open_text(path) as file:
        sample = list(islice(bounded_lines(file, path), SAMPLE_LINES))
    wanted = set(map(fold, expected))
    found = [_header(sample, option, wanted) for option in ([delimiter] if delimiter else DELIMITERS)]
    if not any(found):
        raise InputError(Problem("the file is empty, or is not a table", path))
    return max(filter(None, found), key=lambda scored: scored[0])[1]


def _header(sample: list[str], delimiter: str, wanted: set[str]) -> tuple[tuple[int, ...], Layout] | None:
    try:
        lines = list(filled_lines(sample, delimiter))
    except csv.Error:
        return None
    if not lines:
        return None
    reaches = [max(place for place, cell in enumerate(cells, 1) if cell) for _, cells in lines]
    usual = median_low(reaches)
    filled = median_high([sum(map(bool, cells)) for _, cells in lines])

    def named(cells: list[str]) -> int:
        return len(wanted.intersection(map(fold, cells)))

    def merit(place: int) -> tuple[int, bool]:
        cells = lines[place][1]
        # A spreadsheet pads its title with separators, and pandas leaves the index column unnamed.
        spans = reaches[place] >= usual and sum(map(bool, cells[1:])) + 1 > min(filled // 2 + 1, filled - 1)
        # One name alone may be chance: a title, or a cell of data.
        return named(cells) if named(cells) > 1 else 0, spans

    first = max(range(len(lines)), key=merit)
    line, header = lines[first]
    fitting = sum(reaches[at] <= len(header) <= len(lines[at][1]) for at in range(first, len(lines)))
    score = named(header), fitting if len(header) > 1 else 0, -line, len(header)
    below = [cells for _, cells in lines[first + 1 :] if cells != header]
    confirmed = named(header) > 1 or _header_votes(header, below) + named(header) / 2 > 0
    return score, Layout(delimiter, line, tuple(header), confirmed)


def _header_votes(first: list[str], below: list[list[str]]) -> int:
    """Count the columns in which the first line differs from the data, less those in which it does not."""
    votes = 0
    for place, name in enumerate(first):
        cells = [row[place] for row in below if place < len(row) and row[place]]
        if name and (name in cells or re.search(r"^-?\d|@", name)):
            votes -= 1
        elif name and sum(bool(re.search(r"^-?\d|@", cell)) for cell in cells) > len(cells) / 2:
            votes += 1
    return votes


def bounded_lines(file: TextIO, path: Path) -> Iterator[str]:
    """Yield lines up to the limit of length, as a small gzip file can hold one endless line."""
    try:
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise InputError(Problem(f"a line is longer than the limit of {MAX_LINE:,} characters", path))
            yield line
    except zlib.error:
        raise InputError(Problem("the gzip data is damaged", path)) from None


def filled_lines(text: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield line numbers with their stripped cells, leaving out rows without content."""
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != " ")
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            yield reader.line_num, stripped
