"""Splitting text into cells, so that a stray quotation mark never swallows rows.

A cell is quoted only if its quotes are well formed (RFC 4180); any other quotation mark is part of the text.
Two stray marks can also enclose a well-formed cell, which is known by the rows that it would hold.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")
"""What stands for a missing number, in lower case."""
NUMBER = re.compile(r"[-+]?\d[\d.,:/ T+Z-]*")
"""A number, date or time."""
SURE_EVIDENCE = 4
"""The `row_evidence` at which lines are surely rows: four lines of text, or one with three numbers."""

_INSIDE_QUOTES = '(?:[^"]++|"")*+'


@dataclass(frozen=True, slots=True)
class Line:
    """The stripped cells of one record, which quoted line breaks can spread over several lines."""

    number: int
    cells: list[str]
    fault: str | None = None
    """What is wrong with its quotation marks."""


def split_lines(text: str, delimiter: str, first: int = 1) -> Iterator[Line]:
    """Yield the records that have any content, numbering lines from `first`."""
    cell, at = _cell_pattern(delimiter), 0
    while at < len(text):
        end = text.find("\n", at) + 1 or len(text)
        if '"' in text[at:end]:
            cells, end, fault = _quoted_record(text, at, end, cell)
        else:
            cells, fault = [part.strip() for part in text[at:end].split(delimiter)], None
        if any(cells):
            yield Line(first, cells, fault)
        first, at = first + text.count("\n", at, end), end


def _quoted_record(text: str, at: int, end: int, cell: re.Pattern[str]) -> tuple[list[str], int, str | None]:
    """Return the cells, the end and any fault of the record whose first line runs from `at` to `end`."""
    cells, whole_end = _record(text, at, cell)
    if whole_end == end:
        cut_off = text[end - 1] != "\n" and cells[-1].startswith('"') and text.count('"', at) % 2
        return cells, end, "a quotation mark is not closed; is the file cut off?" if cut_off else None
    alone, *enclosed = (_record(line, 0, cell)[0] for line in text[at:whole_end].split("\n") if line.strip())
    if all(len(row) == len(alone) for row in enclosed) and row_evidence(enclosed, alone) >= SURE_EVIDENCE:
        return alone, end, None  # two stray marks, with rows between them
    doubtful = len(alone) == len(cells) and any(_may_be_row(row, alone) for row in enclosed)
    doubt = "a quoted cell runs on over lines that look like rows; mend the quotation mark, or use Parquet"
    return cells, whole_end, doubt if doubtful else None


def row_evidence(lines: Sequence[Sequence[str]], row: Sequence[str]) -> int:
    """Count the lines with this row's width and numbers in its places, times 1 + the count of numbers."""
    numbers = [place for place, cell in enumerate(row) if NUMBER.fullmatch(cell)]
    alike = (
        len(cells) == len(row) and all(not cells[at] or NUMBER.fullmatch(cells[at]) for at in numbers)
        for cells in lines
    )
    return sum(alike) * (1 + len(numbers))


def _may_be_row(cells: Sequence[str], row: Sequence[str]) -> bool:
    """Tell whether a line has this row's width, and digits or gaps for at least half of its numbers."""
    fits = [
        cell.lower() in MISSING or bool(re.search(r"\d", cell))
        for cell, own in zip(cells, row, strict=False)
        if NUMBER.fullmatch(own)
    ]
    return len(cells) == len(row) and 2 * sum(fits) >= len(fits)


def open_quote(text: str, delimiter: str) -> bool:
    """Tell whether the text may end within a quoted cell."""
    if '"' not in text:
        return False
    last_lone_quote = text.replace('""', "  ").rfind('"')
    before = text[text.rfind("\n", 0, max(last_lone_quote, 0)) + 1 : last_lone_quote].rstrip(' "')
    return last_lone_quote >= 0 and (not before or before.endswith(delimiter.strip(" ")))


def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    glue, pad = re.escape(delimiter), "" if delimiter == " " else " *"
    return re.compile(f'(?:{pad}"({_INSIDE_QUOTES})"{pad}|(.*?))(?:({glue})|\\n|\\Z)')


def _record(text: str, at: int, cell: re.Pattern[str]) -> tuple[list[str], int]:
    cells = []
    for match in cell.finditer(text, at):
        cells.append((match[2] if match[1] is None else match[1].replace('""', '"')).strip())
        if not match[3]:
            break
    return cells, match.end()
