"""The sheets of an Excel workbook as comma-separated text, with one line for each of their rows."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

from auditor.core.errors import InputError, Problem
from auditor.tables.text import Text

MAX_UNPACKED_BYTES = 500_000_000
MAX_CELLS = 20_000_000
"""A full sheet of 1,048,576 rows with 19 columns. Empty cells to the left of a value count."""


def read_workbook(path: Path) -> dict[str, Text]:
    """Return each sheet that holds anything, by its name. Formulas give their last result, and never run."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(Problem("this is a zip archive, and no .xlsx workbook; unpack it", path))
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(path)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state too few rows
                sheets[sheet.title] = _as_csv(sheet.iter_rows(values_only=True), path)
    except InputError:
        raise
    except Exception:  # what a damaged archive or its XML raises depends on the bytes
        raise InputError(Problem("the workbook is damaged or cut off", path)) from None
    return {name: Text(path, content) for name, content in sheets.items() if content.strip(b',\n"')}


def _as_csv(rows: Iterable[tuple[object, ...]], path: Path) -> bytes:
    table, width = [], 1
    for row in rows:
        table.append([_cell(value) for value in row])
        width = max(width, len(row))
        if width * len(table) > MAX_CELLS:
            raise _too_large(path)
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(cells + [""] * (width - len(cells)) for cells in table)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if isinstance(value, datetime):  # stored as a fraction of a day, so a second may come back a little short
        return (value + timedelta(microseconds=500)).isoformat(" ", "milliseconds")
    if isinstance(value, float) and abs(value) >= 1e15:  # Excel keeps 15 digits, so such an id is rounded
        return f"{value:.14E}"
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", repr(value)):
        return f"{value!r}0"  # its point is surely no thousands separator
    return "" if value is None else re.sub(r"[\r\n]+", " ", str(value))


def _too_large(path: Path) -> InputError:
    limits = f"{MAX_CELLS:,} cells or {MAX_UNPACKED_BYTES // 10**6} MB unpacked"
    return InputError(Problem(f"the workbook is past the limit of {limits}; save it as CSV", path))
