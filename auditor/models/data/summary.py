"""Statistics of real rows, and the file that publishes them."""

import csv
import re
from collections.abc import Collection, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import Problems
from auditor.models.data.features import Feature, Statistics
from auditor.tables.sheets import Sheet, read_sheet

MAX_CLASSES = 50
"""A label with more values than this is a regressor's, and gives no figures for each class."""
MIN_CLASS_ROWS = 5
"""The figures of a smaller class would all but spell out its rows."""

_FORMULA = r"'*[=+\-@\t\r]"


def statistics_of(frame: pd.DataFrame, label: str | None = None, *, by_class: bool = False) -> Statistics:
    """Every column but the label is a feature: numeric if its type is, else categorical."""
    sheet = read_sheet(frame)
    return summarise(sheet, feature_columns(sheet, label), classes=label if by_class else None)


def statistics_csv(path: Path, label: str | None = None) -> str:
    """The figures of every column of a table. With a label, also those of each class."""
    sheet = read_sheet(path, expected=[label] if label else [])
    names = [name for name in feature_columns(sheet, label) if not is_identifier(sheet, name)]
    if not names:
        raise sheet.error("no column holds a feature")
    return to_csv(summarise(sheet, names, classes=label))


def feature_columns(sheet: Sheet, label: str | None) -> list[str]:
    """Leaves out the label, and the index column that pandas saves."""
    answer = sheet.column(label).name if label else None
    return [name for name in sheet.columns if name != answer and not re.fullmatch(r"|Unnamed: \d+", name)]


def is_identifier(sheet: Sheet, name: str) -> bool:
    """Text that differs from row to row, such as names: listing its values would publish them."""
    texts = sheet.texts(name)
    return texts.nunique() > max(10, (texts != "").sum() / 2) and not sheet.is_numeric(name)


def summarise(
    sheet: Sheet, names: Sequence[str], *, categorical: Collection[str] = (), classes: str | None = None
) -> Statistics:
    columns: dict[str, Any] = {}
    problems = Problems()
    for name in names:
        with problems.gather():
            numeric = name not in categorical and sheet.is_numeric(name)
            columns[name] = (
                sheet.numbers(name) if numeric else pd.Categorical(sheet.texts(name).replace("", None))
            )
    problems.raise_any()

    def features(chosen: NDArray[np.bool_]) -> tuple[Feature, ...]:
        return tuple(_feature(name, values[chosen]) for name, values in columns.items())

    by_class = {}
    if classes and (labels := sheet.texts(classes)).nunique() <= MAX_CLASSES:
        counts = labels[labels != ""].value_counts()
        by_class = {
            c: features((labels == c).to_numpy()) for c in sorted(counts.index[counts >= MIN_CLASS_ROWS])
        }
    return Statistics(features(np.ones(len(sheet.cells), bool)), by_class)


def _feature(name: str, values: NDArray[np.float64] | pd.Categorical) -> Feature:
    if isinstance(values, pd.Categorical):
        counts = values.value_counts().to_numpy() + (0 if values.notna().any() else 1)
        shares = counts / max(counts.sum(), 1)
        return Feature(name, categories=tuple(values.categories), shares=tuple(shares.tolist()))
    known = np.sort(values[~np.isnan(values)])  # sorted, as a sum depends on its order
    if not known.size:
        return Feature(name)
    std = float(known.std(ddof=1)) if known.size > 1 else 0.0
    return Feature(name, float(known.mean()), std, float(known[0]), float(known[-1]))


def to_csv(statistics: Statistics) -> str:
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    width = 8 if statistics.by_class else 7
    writer.writerow(["feature", "mean", "std", "min", "max", "category", "share", "class"][:width])
    for group, features in {"": statistics.features, **statistics.by_class}.items():
        for feature in features:
            figures = [
                "" if x is None else f"{x:.10g}"
                for x in (feature.mean, feature.std, feature.min, feature.max)
            ]
            shares = [
                (as_text(c), f"{s:.6g}") for c, s in zip(feature.categories, feature.shares, strict=True)
            ]
            for share in shares or [("", "")]:
                writer.writerow([as_text(feature.name), *figures, *share, as_text(group)][:width])
    return text.getvalue()


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if re.match(_FORMULA, cell) else cell


def from_text(cell: str) -> str:
    return cell.removeprefix("'") if re.match(_FORMULA, cell) else cell
