"""Between DataFrames and the numeric rows that attacks work on."""

from typing import Any

import numpy as np
import pandas as pd

from auditor.models.data.features import Rows, Statistics
from auditor.models.data.rows import look_up, read_rows, vocabulary_of
from auditor.models.exposure import expose
from auditor.models.model import Examples, Model
from auditor.models.oracle import Victim
from auditor.models.target import Exposure, ModelTarget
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


def model_around(bare: Victim, statistics: Statistics, holdout: Examples | None, **exposure: Any) -> Model:
    """Return a model of a ready-made victim, for attacks that only read its answers."""
    limits = Exposure(**exposure)
    parts: dict[str, Any] = {"predictor": None, "decoder": None, "target": ModelTarget.model_construct()}
    victim = expose(bare, limits)
    return Model(statistics=statistics, victim=victim, bare=bare, exposure=limits, holdout=holdout, **parts)
