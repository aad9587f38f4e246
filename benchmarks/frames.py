"""Between DataFrames and the numeric rows that attacks work on."""

import numpy as np
import pandas as pd

from auditor.models.data.features import Rows, Statistics
from auditor.models.data.rows import look_up, read_rows, vocabulary_of
from auditor.tables.sheets import read_sheet


def to_rows(frame: pd.DataFrame, statistics: Statistics) -> Rows:
    """Columns match by name; other columns are ignored."""
    sheet = read_sheet(frame)
    return read_rows(sheet, statistics.features, vocabulary_of(statistics.features, [sheet]))


def to_frame(rows: Rows, statistics: Statistics) -> pd.DataFrame:
    """Categories come back as text. One that is not published comes back missing."""
    columns = {}
    for feature, values in zip(statistics.features, rows.T, strict=True):
        names = feature.categories
        columns[feature.name] = look_up(np.array([*names, None], dtype=object), values) if names else values
    return pd.DataFrame(columns)
