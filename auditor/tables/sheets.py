"""A table of statistics or of real rows, from a file or a DataFrame, with the line of every cell."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Key, Problem
from auditor.core.files import accessing
from auditor.tables.layout import (
    Layout,
    bounded_lines,
    filled_lines,
    find_column,
    find_layout,
    fold,
    open_text,
)

MAX_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000
MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")

_NOISE = "[\\s\u00a0\u202f'\u2019$€£¥]"
_POINT = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:e[-+]?\d+)?"
_COMMA = r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Sheet:
    """A table in memory, which knows the file and line of each row."""

    cells: pd.DataFrame
    """Indexed by line, where it comes from a text file."""
    path: Path | None = None
    key: Key = ()
    delimiter: str | None = None
    header_confirmed: bool = True

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self.cells.columns)

    def has(self, name: str) -> bool:
        """Tell whether a column has this name, whatever its case and padding."""
        return fold(name) in map(fold, self.columns)

    def column(self, name: str) -> "pd.Series[str]":
        """Return the column that the name means, or raise."""
        key = () if self.path else self.key
        path = self.path or Path("the DataFrame")
        return self.cells[find_column(name, self.columns, path, key, quotable=self.header_confirmed)]

    def error(self, message: str, row: int | None = None) -> InputError:
        """Return an error placed at the line of a row."""
        line = int(self.cells.index[row]) if row is not None and self.delimiter else None
        return InputError(Problem(message, self.path, line or None, () if self.path else self.key))

    def texts(self, name: str) -> "pd.Series[str]":
        """Return a column as text, with '' for an empty cell."""
        column = self.column(name)
        texts = column.astype(str).fillna("")
        return texts.str.removesuffix(".0") if column.dtype.kind == "f" else texts

    def is_numeric(self, name: str) -> bool:
        """Tell whether a column holds numbers."""
        column = self.column(name)
        if not self.delimiter:
            return column.infer_objects().dtype.kind in "iuf"
        cells = _plain(pd.Series(column.unique())).dropna()
        fits = _fits(cells, _POINT) | _fits(cells, _COMMA)
        # A stray '#DIV/0!' among many numbers is a fault to report, and makes no categories of them.
        return bool(fits.all() or (fits.sum() > 10 and (~fits).sum() <= 2))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column as numbers, with NaN for a missing value."""
        column = self.column(name)
        if column.dtype.kind in "iufb":
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            index, distinct = pd.factorize(column.astype(str).fillna(""))
            values = self._parse(pd.Series(distinct), name, index)[index]
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise self.error(
                f"column '{name}' holds a number that is infinite or too large", int(huge.argmax())
            )
        return values

    def _parse(self, distinct: "pd.Series[str]", name: str, index: NDArray[np.intp]) -> NDArray[np.float64]:
        cells = _plain(distinct).replace({"true": "1", "false": "0"})
        known = cells.notna().to_numpy()
        point, comma = _fits(cells, _POINT), _fits(cells, _COMMA)
        marks = _decimal_marks(cells) or self._marks
        unclear = cells.str.contains("[.,]", na=False).to_numpy() & point & comma
        if len(marks) != 1 and unclear.any():
            cause = "a number such as 1,234 or 1.234 can be read in two ways; save it without thousands marks"
            raise self.error(
                f"column '{name}': {cause}, and with decimal points", int(unclear[index].argmax())
            )
        mark = "," if marks == {","} else "."
        if (bad := known & ~(comma if mark == "," else point)).any():
            cause = (
                "mixes decimal points and commas"
                if (point | comma)[bad].all()
                else "holds text, not a number"
            )
            raise self.error(f"column '{name}' {cause}", int(bad[index].argmax()))
        bare = cells.str.replace("." if mark == "," else ",", "").str.replace(",", ".")
        percent = distinct.str.endswith("%").to_numpy()
        return np.asarray(bare.astype(float).to_numpy() / np.where(percent, 100, 1))

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal mark that the other columns show; failing that, the one usual for the separator."""
        sample = pd.Series(self.cells.head(1000).to_numpy().ravel()).astype(str).drop_duplicates()
        shown = _decimal_marks(_plain(sample))
        return shown | {"."} if self.delimiter == "," or (not shown and self.delimiter != ";") else shown


def _plain(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Without currency signs and spaces; missing values are NaN."""
    lower = cells.str.normalize("NFKC").str.strip().str.lower()
    plain = lower.str.replace(_NOISE, "", regex=True).str.removesuffix("%").str.replace("\u2212", "-")
    return plain.str.replace(r"^\((.*)\)$", r"-\1", regex=True).mask(lower.isin(MISSING))


def _fits(cells: "pd.Series[str]", pattern: str) -> NDArray[np.bool_]:
    has_digit = cells.str.contains(r"^[^e]*\d", na=False)
    return np.asarray(cells.str.fullmatch(pattern, na=False) & has_digit)


def _decimal_marks(cells: "pd.Series[str]") -> set[str]:
    point, comma = _fits(cells, _POINT), _fits(cells, _COMMA)
    return {mark for mark, alone in ((".", point & ~comma), (",", comma & ~point)) if alone.any()}


def spelling(text: str) -> str:
    """Return what two spellings of one category or class share: ' Male' and 'male', '1.0' and '01'."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    text = text.removesuffix(".") or text
    number = re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?", text)
    return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".") if number else text


def positions(names: Iterable[str], known: Sequence[str]) -> NDArray[np.int64]:
    """Return where each name stands among the known ones, exactly or in another spelling; -1 if nowhere."""
    exact = {name: place for place, name in enumerate(known)}
    loose = {spelling(name): place for name, place in reversed(exact.items())}
    return np.array([exact.get(name, loose.get(spelling(name), -1)) for name in names], dtype=np.int64)


def absent(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the names that are not among the known ones in any spelling."""
    return [name for name, place in zip(names, positions(names, known), strict=True) if place < 0]


def read_sheet(source: Path | pd.DataFrame, key: Key = (), expected: Iterable[str] = ()) -> Sheet:
    """Read a file or DataFrame. The `expected` column names help to find the header."""
    if isinstance(source, pd.DataFrame):
        sheet = Sheet(source.set_axis(list(map(str, source.columns)), axis=1), key=key)
    else:
        with accessing(source):
            if source.stat().st_size > MAX_BYTES:
                raise InputError(
                    Problem(f"larger than the limit of {MAX_BYTES // 10**6:,} MB; sample it", source)
                )
            sheet = _parquet(source) if source.suffix.lower() == ".parquet" else _text(source, expected)
    if sheet.cells.empty:
        raise sheet.error("the table has no rows")
    return sheet


def _parquet(path: Path) -> Sheet:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        _check_size(file.metadata.num_rows * file.metadata.num_columns, path)
        return Sheet(file.read().to_pandas().rename(columns=str), path)
    except ValueError:
        raise InputError(Problem("not a Parquet file, or cut off", path)) from None


def _text(path: Path, expected: Iterable[str]) -> Sheet:
    layout = find_layout(path, expected=expected)
    width, parts = len(layout.columns), []
    with open_text(path) as file:
        lines = _whole_lines(islice(bounded_lines(file, path), layout.skip, None), layout, path)
        while chunk := dict(islice(lines, 500_000 // width + 1)):
            parts.append(pd.DataFrame(list(chunk.values()), index=list(chunk), dtype=str))
            _check_size(sum(part.size for part in parts), path)
    cells = pd.concat(parts).set_axis(list(layout.columns), axis=1) if parts else pd.DataFrame()
    return Sheet(cells, path, delimiter=layout.delimiter, header_confirmed=layout.confirmed)


def _whole_lines(text: Iterable[str], layout: Layout, path: Path) -> Iterator[tuple[int, list[str]]]:
    width, header = len(layout.columns), list(layout.columns)
    named = max(place for place, name in enumerate(header, 1) if name)
    try:
        for line, cells in filled_lines(text, layout.delimiter):
            if len(cells) < named or any(cells[width:]):
                cause = f"this line has {len(cells)} cells and the header has {named}"
                advice = "is it cut off, or a note?" if len(cells) < named else "is a quotation mark missing?"
                raise InputError(Problem(f"{cause}; {advice}", path, line + layout.skip))
            if cells != header:  # files joined end to end repeat it
                yield line + layout.skip, (cells + [""] * (width - len(cells)))[:width]
    except csv.Error as error:
        raise InputError(Problem(f"not a readable table: {error}", path)) from None


def _check_size(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise InputError(Problem(f"holds more than the limit of {MAX_CELLS:,} cells; sample it", path))
