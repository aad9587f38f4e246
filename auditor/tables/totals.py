"""Recognising the line in which a spreadsheet adds up its table."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.errors import InputError, Problem

TOTALS = ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "total général"]
TOLERANCE = 0.005
"""Cells are often saved as they are shown, rounded, while their sum is not."""
MIN_ROWS = 4
"""Among fewer rows, one may well be the sum of the others."""


def is_total(cells: Sequence[str], batches: Iterable[pa.Table], path: Path, line: int) -> bool:
    """Tell whether the batches' last row is a total. Raise if it adds up or is labelled, but not both."""
    words = [cell for cell in cells if cell and not re.fullmatch(r"[^\w]*\d[\d\W]*", cell)]
    labelled = len(words) == 1 and words[0].lower().rstrip(":") in TOTALS
    if words and not labelled:
        return False
    # Each number is read both with a decimal point and with a decimal comma.
    places = [place for place, cell in enumerate(cells) if re.search("[1-9]", cell)]
    stated = np.array([_sums(pa.array([cells[place]])) for place in places]).reshape(-1, 2)
    needed = 1 if labelled else max(sum(map(bool, cells)) // 2 + 1, 1 if "" in cells else 2)
    sums, rows = -stated, -1
    for batch in batches:
        sums, rows = sums + np.reshape([_sums(batch[place]) for place in places], (-1, 2)), rows + len(batch)
        # The sums of a long file soon outgrow an ordinary row, which ends the search.
        if not labelled and (np.abs(sums) < 2 * np.abs(stated)).any(axis=1).sum() < needed:
            return False
    equal = np.isclose(sums, stated, rtol=TOLERANCE) | (labelled & (stated == rows))
    adding_up = (equal & (stated != 0)).any(axis=1).sum()
    if labelled and (adding_up or not places) and len(cells) > 1:
        return True
    if labelled and "" in cells:
        raise InputError(Problem("this line is called a total, but does not add up; remove it", path, line))
    if adding_up >= needed and rows >= MIN_ROWS:
        raise InputError(Problem("this line is the sum of the rows above it; remove it", path, line))
    return False


def _sums(cells: pa.Array) -> list[float]:
    sums = []
    for mark in ".,":
        bare = pc.replace_substring(pc.replace_substring_regex(cells, f"[^-0-9{mark}]", ""), mark, ".")
        numbers = bare.filter(pc.match_substring_regex(bare, r"^-?\d{1,30}(\.\d+)?$"))
        sums.append(pc.sum(pc.cast(numbers, pa.float64())).as_py() or 0.0)
    return sums
