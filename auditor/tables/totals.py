"""Recognising the lines in which a spreadsheet adds up its table."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem

Floats = NDArray[np.float64]

TOTALS = ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "total général"]
TOLERANCE = 0.005
"""Cells are often saved as they are shown, rounded, while their sum is not."""
OUTLIER = 2
"""An unlabelled sum is more than this many times its largest term. Small counts often add up by chance."""
MAX_SUBTOTALS = 20

_LABEL = f"(?i)^(.* )?(sub-?)?({'|'.join(TOTALS)}):?$"
_AMOUNT = re.compile(r"\W*\d[\d.,'\u2019\s]*\W*")


def refuse_subtotals(table: pa.Table, path: Path) -> None:
    """Raise for each line with a label such as "Graz Total" that adds up the rows before or after it."""
    labels = [pc.match_substring_regex(cells, _LABEL) for cells in table.columns[:-1]]
    found = np.flatnonzero(np.any(labels, axis=0))
    problems, ends = [], [-1, *found, len(table)]
    for before, at, after in islice(zip(ends, ends[1:], ends[2:], strict=False), MAX_SUBTOTALS):
        *cells, line = table.slice(at, 1).to_pylist()[0].values()
        groups = table.slice(before + 1, at - before - 1), table.slice(at + 1, after - at - 1)
        if any(_is_sum(cells, [group], line) for group in groups):
            problems.append(Problem("this line is a total of other rows; remove it", path, line))
    if problems:
        raise InputError(*problems)


def is_total(cells: Sequence[str], batches: Iterable[pa.Table], path: Path, line: int) -> bool:
    """Tell whether the batches' last row is a total. Raise if it adds up or is labelled, but not both."""
    words = [cell for cell in cells if cell and not _AMOUNT.fullmatch(cell)]
    labelled = len(words) == 1 and words[0].lower().rstrip(":") in TOTALS
    if not labelled:
        if not words and _is_sum(cells, batches, line):
            raise InputError(Problem("this line is the sum of the rows above it; remove it", path, line))
        return False
    stated, sums, _, rows = _add_up(cells, batches, line)
    equal = np.isclose(sums, stated, rtol=TOLERANCE) | (stated == rows)
    if len(cells) > 1 and ((equal & (stated != 0)).any() or not any(map(_AMOUNT.fullmatch, cells))):
        return True
    if "" in cells:
        raise InputError(Problem("this line is called a total, but does not add up; remove it", path, line))
    return False


def _is_sum(cells: Sequence[str], batches: Iterable[pa.Table], line: int) -> bool:
    """Tell whether most of a line's numbers equal their column's sum, and two tower over its terms."""
    needed = max(sum(bool(_AMOUNT.fullmatch(cell)) for cell in cells) // 2 + 1, 1 if "" in cells else 2)
    stated, sums, largest, _ = _add_up(cells, batches, line, needed)
    equal = np.isclose(sums, stated, rtol=TOLERANCE) & (stated != 0)
    towering = equal & (np.abs(stated) > OUTLIER * largest)
    return bool(equal.any(axis=1).sum() >= needed and towering.any(axis=1).sum() >= min(needed, 2))


def _add_up(
    cells: Sequence[str], batches: Iterable[pa.Table], line: int, needed: int = 0
) -> tuple[Floats, Floats, Floats, int]:
    """Return a line's numbers, the sums and largest terms of the other rows there, and their count.

    Stop once fewer than `needed` sums can still match, as in a long file they soon outgrow an ordinary row.
    """
    places = [place for place, cell in enumerate(cells) if re.search("[1-9]", cell)]
    stated = np.reshape([_numbers(pa.array([cells[place]])) for place in places], (-1, 2))
    sums, largest, rows = np.zeros_like(stated), np.zeros_like(stated), 0
    for batch in batches:
        others = batch.filter(pc.not_equal(batch["line"], line))
        terms = np.reshape([_numbers(others[place]) for place in places], (len(places), 2, len(others)))
        sums, rows = sums + terms.sum(axis=2), rows + len(others)
        largest = np.maximum(largest, np.abs(terms).max(axis=2, initial=0))
        if (np.abs(sums) < 2 * np.abs(stated)).any(axis=1).sum() < needed:
            break
    return stated, sums, largest, rows


def _numbers(cells: pa.Array) -> list[Floats]:
    """Read the cells once with a decimal point and once with a decimal comma; 0 for any other text."""
    readings = []
    for mark in ".,":
        bare = pc.replace_substring(pc.replace_substring_regex(cells, f"[^-0-9{mark}]", ""), mark, ".")
        numbers = pc.if_else(pc.match_substring_regex(bare, r"^-?\d{1,30}(\.\d+)?$"), bare, "0")
        readings.append(np.asarray(pc.cast(numbers, pa.float64())))
    return readings
