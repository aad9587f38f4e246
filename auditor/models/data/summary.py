"""Exact statistics of real rows, and the statistics file as text."""

import csv
import re
from collections.abc import Collection, Sequence
from io import StringIO
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import Problems
from auditor.models.data.features import Feature, Statistics
from auditor.tables.names import is_index
from auditor.tables.sheets import Sheet

MAX_CLASSES = 50
"""A label with more values than this is a regressor's, and gives no figures for each class."""

Values: TypeAlias = "NDArray[np.float64] | pd.Categorical[str]"

_FORMULA = r"'*[=+\-@\t\r]"


def feature_columns(sheet: Sheet, label: str | None) -> list[str]:
    """Return the columns without the label and without the index column that pandas saves."""
    answer = sheet.column(label).name if label else None
    return [name for name in sheet.columns if name != answer and not is_index(name)]


def typed_columns(sheet: Sheet, names: Sequence[str], categorical: Collection[str] = ()) -> dict[str, Values]:
    """Read each column as numbers if it holds numbers and is not listed as `categorical`."""
    columns: dict[str, Values] = {}
    problems = Problems()
    for name in names:
        with problems.gather():
            numeric = name not in categorical and sheet.is_numeric(name)
            columns[name] = (
                sheet.numbers(name) if numeric else pd.Categorical(sheet.texts(name).replace("", None))
            )
    problems.raise_any()
    return columns


def summarise(name: str, values: Values) -> Feature:
    """Return a column's shares of categories, or its mean, standard deviation and range."""
    if isinstance(values, pd.Categorical):
        counts = values.value_counts().to_numpy()
        shares = counts / max(counts.sum(), 1)
        return Feature(name, categories=tuple(values.categories), shares=tuple(shares.tolist()))
    known = np.sort(values[~np.isnan(values)])  # sorted, as a sum depends on its order
    if not known.size:
        return Feature(name)
    std = float(known.std(ddof=1)) if known.size > 1 else 0.0
    return Feature(name, float(known.mean()), std, float(known[0]), float(known[-1]))


def to_csv(statistics: Statistics) -> str:
    """Return the text of a statistics file, with a line for each number and for each category."""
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
                (escape_formula(c), f"{s:.6g}")
                for c, s in zip(feature.categories, feature.shares, strict=True)
            ]
            for share in shares or [("", "")]:
                writer.writerow(
                    [escape_formula(feature.name), *figures, *share, escape_formula(group)][:width]
                )
    return text.getvalue()


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if re.match(_FORMULA, cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` added."""
    return cell.removeprefix("'") if re.match(_FORMULA, cell) else cell
