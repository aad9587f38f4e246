"""A whole table in memory, from a file or a DataFrame, with the line of every row."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from auditor.core.errors import InputError, Key, Problem
from auditor.core.files import accessing
from auditor.tables.files import FileRead, json_objects, open_parquet, open_text
from auditor.tables.formats import format_of
from auditor.tables.names import MAX_CATEGORIES, Header, loose
from auditor.tables.numbers import NumberError, are_numbers, decimal_marks, parse_numbers
from auditor.tables.rows import LINE, read_rows, row_schema
from auditor.tables.text import Text
from auditor.tables.totals import refuse_subtotals

MAX_BYTES = 1_000_000_000
MAX_CELLS = 100_000_000
DELIBERATE_ROWS = 10
"""A spelling that this many rows hold is no slip."""
_LONG_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
"""With NumPy's types, one gap would make floats of a column, and round its long codes and ids."""


@dataclass(frozen=True)
class Sheet:
    """A table in memory, whose errors name their file and line."""

    cells: pd.DataFrame
    """Indexed by `LINE`, where it comes from text or a workbook."""
    file: FileRead | None = None
    key: Key = ()
    """The place of a DataFrame in the target."""
    delimiter: str | None = None
    """Set where all cells are text, to be typed by what they hold."""
    encoding: str = "utf-8"

    @cached_property
    def columns(self) -> Header:
        """The names of the columns."""
        return Header(self.cells.columns)

    def has(self, name: str) -> bool:
        """Tell whether a column has this name, in any spelling."""
        return self.columns.has(name)

    def column(self, name: str) -> "pd.Series[str]":
        """Return the column that the name means, or raise."""
        place = (self.file.path, ()) if self.file else (Path("the DataFrame"), self.key)
        return self.cells.iloc[:, self.columns.find(name, *place)]

    def error(self, message: str, row: int | None = None) -> InputError:
        """Return an error at the line of a row."""
        line = int(self.cells.index[row]) if row is not None and self.cells.index.name == LINE else None
        return InputError(
            Problem(message, self.file.path, line or None) if self.file else Problem(message, key=self.key)
        )

    def texts(self, name: str) -> "pd.Series[str]":
        """Return a column as text, with '' for an empty cell. No cell's spelling depends on the others."""
        column = self.column(name)
        if column.dtype.kind in "mM":  # pandas would show all with the precision that any one needs
            return column.map(str, na_action="ignore").astype(str).fillna("").str.removesuffix(" 00:00:00")
        texts = column.astype(str).fillna("")
        return texts.str.removesuffix(".0") if column.dtype.kind == "f" else texts

    def is_numeric(self, name: str) -> bool:
        """Tell whether a column holds numbers."""
        column = self.column(name)
        if self.delimiter:
            return are_numbers(pd.Series(column.unique()))
        return column.infer_objects().dtype.kind in "iuf"

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column as numbers, with NaN for a missing value."""
        column = self.column(name)
        if column.dtype.kind in "iufb":
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            index, distinct = pd.factorize(column.astype(str).fillna(""))
            texts = pd.Series(distinct)
            try:
                values = parse_numbers(texts, self.marks(texts))[index]
            except NumberError as error:
                raise self.error(f"column '{name}' {error}", int(error.cells[index].argmax())) from None
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            cause = f"column '{name}' holds a number that is infinite or too large"
            raise self.error(cause, int(huge.argmax()))
        return values

    def marks(self, texts: "pd.Series[str]") -> set[str]:
        """Return the decimal marks that a column's distinct cells show, or else those of the other columns.

        Between commas, "1,234" has thousands.
        """
        if own := decimal_marks(texts):
            return own
        if self._marks == {"."} and all(texts.str.fullmatch(p).any() for p in (r"[1-9]\d*", r"\d+\.\d\d0")):
            return set()  # no format writes both 850 and 5.100 for decimals
        quoted_commas = self.delimiter == "," and texts.str.contains(",").any()
        return self._marks or ({"."} if quoted_commas else set())

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(
            pd.Series(self.cells.head(1000).to_numpy().ravel()).astype(str).drop_duplicates()
        )


def spelling(text: str) -> str:
    """Return what two spellings of one category or class share: ' Male' and 'male', '1.0' and '01'."""
    text = loose(text)
    number = re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?", text)
    return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".") if number else text


def positions(names: Iterable[str], known: Sequence[str]) -> NDArray[np.int64]:
    """Return where each name stands among the known ones, exactly or in another spelling; -1 if nowhere."""
    exact = {name: place for place, name in enumerate(known)}
    spelt = {spelling(name): place for name, place in reversed(exact.items())}
    return np.array([exact.get(name, spelt.get(spelling(name), -1)) for name in names], dtype=np.int64)


def absent(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the names that are not among the known ones in any spelling."""
    return [name for name, place in zip(names, positions(names, known), strict=True) if place < 0]


def usual_spellings(texts: "pd.Series[str]") -> dict[str, str]:
    """Map each value to itself, or a rare spelling, such as one 'Male' among 'male', to the commonest."""
    counts, usual = texts.value_counts().sort_index().sort_values(ascending=False, kind="stable"), {}
    commonest: dict[str, str] = {}
    for name, count in zip(counts.index, counts, strict=True):
        first = commonest.setdefault(spelling(name), name) if len(counts) <= MAX_CATEGORIES else name
        usual[name] = first if count < DELIBERATE_ROWS else name
    return usual


def read_sheet(
    source: Path | pd.DataFrame, key: Key = (), expected: Collection[str] = (), *, totals: bool = True
) -> Sheet:
    """Read a table. The `expected` names help to find its header; with `totals`, a last line may be one."""
    if isinstance(source, pd.DataFrame):
        sheet = Sheet(source.set_axis(list(map(str, source.columns)), axis=1), key=key)
    else:
        with accessing(source):
            _check_size(source, source.stat().st_size, 0)
            sheet = _read_file(source, expected, totals=totals)
    if sheet.cells.empty:
        raise sheet.error("the table has no rows")
    return sheet


def _read_file(path: Path, expected: Collection[str], *, totals: bool) -> Sheet:
    if (kind := format_of(path)) == "parquet":
        return Sheet(cells := _parquet_cells(path), FileRead(path, len(cells)))
    if kind == "json":
        cells = _json_cells(text := Text(path))
        return Sheet(cells, FileRead(path, len(cells)), encoding=text.encoding)
    text, layout, other_sheets = open_text(path, expected)
    _check_text_size(text, layout.delimiter)
    table = pa.concat_tables([row_schema(layout).empty_table(), *read_rows(text, layout, totals=totals)])
    if totals:
        refuse_subtotals(table, path)
    cells = table.to_pandas().set_index(LINE).set_axis(list(layout.columns), axis=1)
    return Sheet(
        cells, FileRead(path, len(cells), other_sheets), delimiter=layout.delimiter, encoding=text.encoding
    )


def _parquet_cells(path: Path) -> pd.DataFrame:
    with open_parquet(path) as file:
        _check_size(path, 0, file.metadata.num_rows * file.metadata.num_columns)
        try:
            cells: pd.DataFrame = file.read().to_pandas(types_mapper=_LONG_INTEGERS.get).rename(columns=str)
        except pa.ArrowException:
            raise InputError(Problem("the Parquet file is damaged", path)) from None
    # pandas restores a saved index, which in the file is a column like any other.
    return cells.reset_index([name for name in cells.index.names if name and name not in cells])


def _json_cells(text: Text) -> pd.DataFrame:
    _check_text_size(text, ",")
    rows = dict(json_objects(text))
    _check_size(text.path, 0, len(rows) * len(set().union(*rows.values())))
    # One gap or fraction makes floats of a column, which would round integers of more than 53 bits.
    exact = [
        {
            name: str(cell) if isinstance(cell, int) and abs(cell) > 2**53 else cell
            for name, cell in row.items()
        }
        for row in rows.values()
    ]
    return pd.DataFrame(exact, index=pd.Index(list(rows), name=LINE))


def _check_text_size(text: Text, delimiter: str) -> None:
    """Count separators before any cell is parsed, so that a small gzip of a huge table is refused at once."""
    size = cells = 0
    for block in text.blocks():
        size, cells = size + len(block.text), cells + block.breaks + block.text.count(delimiter)
        _check_size(text.path, size, cells)


def _check_size(path: Path, size: int, cells: int) -> None:
    if size > MAX_BYTES:
        raise InputError(Problem(f"larger than the limit of {MAX_BYTES // 10**6:,} MB; sample it", path))
    if cells > MAX_CELLS:
        raise InputError(Problem(f"holds more than the limit of {MAX_CELLS:,} cells; sample it", path))
