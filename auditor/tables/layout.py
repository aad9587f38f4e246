"""Finding the separator and the header of delimited text, below any title.

The separator is the one under which a line names the expected columns, and most rows have that line's width.
CleverCSV and DuckDB's sniffer take lists such as `1|2|3` for columns, and `csv.Sniffer` fails on titles.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high, median_low

from auditor.core.errors import InputError, Problem
from auditor.tables.cells import MISSING, NUMBER, SURE_EVIDENCE, Line, row_evidence, split_lines
from auditor.tables.names import Header, column_key, without_type
from auditor.tables.text import Text

DELIMITERS = (",", ";", "\t", "|", "\x01")
LONG_DELIMITER = re.compile(r"[:|~^#@!*]{2,4}")
SAMPLE_LINES = 200
MIN_ROWS_BELOW_UNITS = 10


class NoHeaderError(InputError):
    """The first line is data. The layout says what can be known without names."""

    def __init__(self, problem: Problem, layout: "Layout") -> None:
        super().__init__(problem)
        self.layout = layout


@dataclass(frozen=True)
class Layout:
    """Where the rows of delimited text are."""

    delimiter: str
    columns: Header
    skip: int = 0
    """The lines above the first row."""
    headings: tuple[tuple[str, ...], ...] = ()
    """The cells of any titles and then of the header, which files that were joined repeat."""


def find_layout(
    text: Text, expected: Collection[str] = (), *, delimiter: str | None = None, columns: Sequence[str] = ()
) -> Layout:
    """Find the header: the first line that names most of the `expected` columns and spans the table.

    With `columns` the file needs no header, and one that it has after all gives way to these names.
    """
    sample = "".join(block.text for block in islice(text.blocks(), 2))
    splits = {
        option: lines
        for option in ([delimiter] if delimiter else _delimiters(sample))
        if (lines := list(islice(split_lines(sample, option), SAMPLE_LINES)))
    }
    if not splits:
        raise InputError(Problem("the file is empty", text.path))
    if columns:
        return _named_layout(text, splits, Header(columns))
    wanted = set(map(column_key, expected))
    ranked = {option: _best_header(lines, wanted) for option, lines in splits.items()}
    delimiter = max(ranked, key=lambda option: (ranked[option][0], len(option)))
    (named, *_), place = ranked[delimiter]
    lines = splits[delimiter]
    titles, header = [line.cells for line in lines[:place]], lines[place].cells
    below = [line.cells for line in lines[place + 1 :] if line.cells != header]
    names = Header(map(without_type, header))
    skip = lines[place].number + "".join(header).count("\n")
    layout = Layout(delimiter, names, skip, tuple(map(tuple, (*titles, header))))
    full_titles = [cells for cells in titles if sum(map(bool, cells)) > len(header) / 2]
    rows_above = any(row_evidence(full_titles, row) >= SURE_EVIDENCE for row in below[:1])
    if rows_above or (named < 2 and named + _header_votes(header, below) <= 0):
        cause = "the file has no header above its rows; add one, or for a trace name them in `read.columns`"
        cause = cause if below else "the file has no rows below a header"
        raise NoHeaderError(Problem(cause, text.path, lines[0].number), layout)
    if _holds_units(below):
        cause = "this line has words above columns of numbers; if it holds units or more headings, remove it"
        raise InputError(Problem(cause, text.path, lines[place + 1].number))
    return layout


def _holds_units(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether all that the first row holds is words, each above a column of numbers."""
    if len(rows) <= MIN_ROWS_BELOW_UNITS or len(rows[0]) < 2:
        return False
    # A dash stands for a number without a unit, and `NA` for a missing one.
    filled = [place for place, cell in enumerate(rows[0]) if cell == "-" or cell.lower() not in MISSING]
    numbers = [[place < len(row) and bool(NUMBER.fullmatch(row[place])) for place in filled] for row in rows]
    return bool(filled) and not any(numbers[0]) and all(map(all, numbers[1:]))


def _delimiters(sample: str) -> list[str]:
    """List the usual separators, and long ones such as MovieLens' `::` that every last line holds."""
    lines = [line for line in sample.split("\n", SAMPLE_LINES)[:-1] if line.strip()]
    runs = [set(LONG_DELIMITER.findall(line)) for line in lines[-20:]]
    return [*DELIMITERS, *sorted(set.intersection(*runs) if runs else ())]


def _best_header(lines: list[Line], wanted: set[str]) -> tuple[tuple[int, ...], int]:
    """Return the place of the likeliest header, after a score for comparing separators."""
    rows = [line.cells for line in lines]
    reaches = [max(place for place, cell in enumerate(cells, 1) if cell) for cells in rows]
    usual_reach, usual_filled = median_low(reaches), median_high(sum(map(bool, cells)) for cells in rows)
    keys = {cell: column_key(cell) for cell in {cell for cells in rows for cell in cells}}
    named = [len(wanted.intersection(map(keys.get, cells))) for cells in rows]

    def merit(place: int) -> tuple[int, bool]:
        # A spreadsheet pads its title with separators, and pandas leaves the index column unnamed.
        filled = sum(map(bool, rows[place][1:])) + 1
        spans = reaches[place] >= usual_reach and filled > min(usual_filled // 2 + 1, usual_filled - 1)
        # One name alone may be chance: a title, or a cell of data.
        return named[place] if named[place] > 1 else 0, spans

    first = max(range(len(rows)), key=merit)
    width = len(rows[first])
    fitting = sum(reaches[at] <= width <= len(rows[at]) for at in range(first, len(rows))) if width > 1 else 0
    words = sum(bool(re.search(r"\w", cell)) for cell in rows[first])
    return (named[first], fitting, -lines[first].number, words), first


def _header_votes(first: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """Weigh whether a line is a header (above 0) or data, by how each cell compares with its column."""
    numbers = [int(cell) for cell in first if re.fullmatch(r"[0-9]{1,4}", cell)]
    # Columns may be numbered, as pandas does from 0, and a column may stand for each year.
    counted = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    counted = counted and (numbers[0] == 0 or numbers[0] >= 1900 or len(numbers) > 4)
    votes = int(counted and len(numbers) > 2)
    for place, name in enumerate(first):
        cells = [row[place] for row in below if place < len(row) and row[place]]
        if name.lower() in MISSING or (counted and name.isdigit()):
            continue
        form, forms = _form(name), Counter(map(_form, cells))
        if name in cells or form in ("number", "address") or (form and forms[form]):
            votes -= 2
        elif cells and forms[""] <= len(cells) / 2:
            votes += 2
        elif 0 < len(set(cells)) <= len(cells) / 2:  # categories, of which the name is none
            votes += 1
    return votes


def _form(cell: str) -> str:
    """Return what cells of one kind share, such as `SKU-0` for SKU-1020; '' for plain words."""
    if NUMBER.fullmatch(cell) or re.fullmatch(r"(?=.*\d)[0-9a-f-]{8,}", cell):
        return "number"
    if re.fullmatch(r"\S+@\S+\.\w+", cell[:300]):
        return "address"
    return re.sub(r"\d+", "0", cell) if re.search(r"\d", cell) else ""


def _named_layout(text: Text, splits: dict[str, list[Line]], columns: Header) -> Layout:
    for delimiter, lines in sorted(splits.items(), key=lambda split: -len(split[0])):
        first, below = lines[0].cells, [line.cells for line in lines[1:]]
        if len(first) == len(columns):
            is_header = all(map(columns.has, first)) or _header_votes(first, below) > max(len(first), 2)
            return Layout(delimiter, columns, *((lines[0].number, (tuple(first),)) if is_header else ()))
    widest = max(len(lines[0].cells) for lines in splits.values())
    cause = f"`read.columns` names {len(columns)} columns, but the first line has {widest}"
    raise InputError(Problem(cause, text.path, 1))
