"""Recognising the line in which a spreadsheet adds up its table."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem

TOTALS = ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "total général"]
TOLERANCE = 0.005
"""Cells are often saved as they are shown, rounded, while their sum is not."""
OUTLIER = 2
"""An unlabelled sum is more than this many times its largest term. Small counts often add up by chance."""

_AMOUNT = re.compile(r"\W*\d[\d.,'\u2019\s]*\W*")


def is_total(cells: Sequence[str], batches: Iterable[pa.Table], path: Path, line: int) -> bool:
    """Tell whether the batches' last row is a total. Raise if it adds up or is labelled, but not both."""
    words = [cell for cell in cells if cell and not _AMOUNT.fullmatch(cell)]
    labelled = len(words) == 1 and words[0].lower().rstrip(":") in TOTALS
    if words and not labelled:
        return False
    places = [place for place, cell in enumerate(cells) if re.search("[1-9]", cell)]
    stated = np.reshape([_numbers(pa.array([cells[place]])) for place in places], (-1, 2))
    needed = max(sum(map(bool, cells)) // 2 + 1, 1 if "" in cells else 2)
    sums, outlying, rows = np.zeros_like(stated), np.ones_like(stated, bool), 0
    for batch in batches:
        above = batch.filter(pc.less(batch["line"], line))
        terms = np.reshape([_numbers(above[place]) for place in places], (len(places), 2, len(above)))
        sums, rows = sums + terms.sum(axis=2), rows + len(above)
        outlying &= np.abs(stated) > OUTLIER * np.abs(terms).max(axis=2, initial=0)
        # The sums of a long file soon outgrow an ordinary row, which ends the search.
        if not labelled and (np.abs(sums) < 2 * np.abs(stated)).any(axis=1).sum() < needed:
            return False
    equal = (np.isclose(sums, stated, rtol=TOLERANCE) | (labelled & (stated == rows))) & (stated != 0)
    if labelled and (equal.any() or not any(map(_AMOUNT.fullmatch, cells))) and len(cells) > 1:
        return True
    if labelled and "" in cells:
        raise InputError(Problem("this line is called a total, but does not add up; remove it", path, line))
    if equal.any(axis=1).sum() >= needed and (equal & outlying).any(axis=1).sum() >= min(needed, 2):
        raise InputError(Problem("this line is the sum of the rows above it; remove it", path, line))
    return False


def _numbers(cells: pa.Array) -> list[NDArray[np.float64]]:
    """Read the cells once with a decimal point and once with a decimal comma; 0 for any other text."""
    readings = []
    for mark in ".,":
        bare = pc.replace_substring(pc.replace_substring_regex(cells, f"[^-0-9{mark}]", ""), mark, ".")
        numbers = pc.if_else(pc.match_substring_regex(bare, r"^-?\d{1,30}(\.\d+)?$"), bare, "0")
        readings.append(np.asarray(pc.cast(numbers, pa.float64())))
    return readings
