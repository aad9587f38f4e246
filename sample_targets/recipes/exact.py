"""Statistics of a table as they are, for samples, benchmarks and tests."""

import pandas as pd

from auditor.models.data.features import Statistics
from auditor.models.data.summary import feature_columns, summarise, typed_columns
from auditor.tables.sheets import read_sheet


def statistics_of(frame: pd.DataFrame, label: str | None = None) -> Statistics:
    """Return the exact figures of every column but the label."""
    sheet = read_sheet(frame)
    columns = typed_columns(sheet, feature_columns(sheet, label))
    return Statistics(tuple(summarise(name, values) for name, values in columns.items()))
