"""Numbers as spreadsheets show them: with decimal commas, thousands marks, currency and percent signs."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.tables.cells import MISSING

_NOISE = "[\\s\u00a0\u202f'\u2019$€£¥]"
_POINT = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:e[-+]?\d+)?"
_COMMA = r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:e[-+]?\d+)?"


class NumberError(ValueError):
    """Some cells are no clear numbers."""

    def __init__(self, cause: str, cells: NDArray[np.bool_]) -> None:
        super().__init__(cause)
        self.cells = cells


def are_numbers(distinct: "pd.Series[str]") -> bool:
    """Tell whether a column's distinct cells are numbers, where they are not missing."""
    cells = _plain(distinct).dropna()
    fits = _fits(cells, _POINT) | _fits(cells, _COMMA)
    # A stray '#DIV/0!' among many numbers is a fault to report, and makes no categories of them.
    return bool(fits.all() or (fits.sum() > 10 and (~fits).sum() <= 2))


def decimal_marks(texts: "pd.Series[str]") -> set[str]:
    """Return the decimal marks of those cells that can be read in one way only."""
    cells = _plain(texts)
    point, comma = _fits(cells, _POINT), _fits(cells, _COMMA)
    exponent = _fits(cells, r"-?\d+e-\d+")  # written by a program, and so with points
    return {mark for mark, alone in ((".", point & ~comma | exponent), (",", comma & ~point)) if alone.any()}


def depend_on_mark(texts: "pd.Series[str]") -> NDArray[np.bool_]:
    """Tell which cells, such as 1,234, are one number with a decimal point and another with a comma."""
    cells = _plain(texts)
    return np.asarray(cells.str.contains("[.,]", na=False) & _fits(cells, _POINT) & _fits(cells, _COMMA))


def parse_numbers(texts: "pd.Series[str]", marks: set[str]) -> NDArray[np.float64]:
    """Parse cells, with NaN for a missing value. `marks` are the decimal marks that the table shows."""
    cells = _plain(texts).replace({"true": "1", "false": "0"})
    point, comma = _fits(cells, _POINT), _fits(cells, _COMMA)
    if len(marks) != 1 and (unclear := depend_on_mark(texts)).any():
        cause = "holds numbers such as 1,234 or 1.234, which can be read in two ways"
        raise NumberError(f"{cause}; save them without thousands marks, or with a fourth decimal", unclear)
    mark, thousands = (",", ".") if marks == {","} else (".", ",")
    if (bad := cells.notna().to_numpy() & ~(comma if mark == "," else point)).any():
        mixed = (point | comma)[bad].all()
        raise NumberError("mixes decimal points and commas" if mixed else "holds text, not a number", bad)
    values = cells.str.replace(thousands, "").str.replace(",", ".").astype(float).to_numpy()
    return np.asarray(values / np.where(texts.str.endswith("%"), 100, 1))


def _plain(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Remove currency signs and spaces, and make missing values NaN."""
    lower = cells.str.normalize("NFKC").str.strip().str.lower()
    plain = lower.str.replace(_NOISE, "", regex=True).str.removesuffix("%").str.replace("\u2212", "-")
    return plain.str.replace(r"^\((.*)\)$", r"-\1", regex=True).mask(lower.isin(MISSING))


def _fits(cells: "pd.Series[str]", pattern: str) -> NDArray[np.bool_]:
    has_digit = cells.str.contains(r"^[^e]*\d", na=False)
    return np.asarray(cells.str.fullmatch(pattern, na=False) & has_digit)
