"""Between tables of raw features and the numeric `Rows` that attacks work on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import Problems
from auditor.models.data.encoding import figures
from auditor.models.data.features import Feature, Rows
from auditor.tables.sheets import Sheet, absent, positions, spelling, usual_spellings

PROBE_ROWS = 2000
"""Enough to know each class's share within about two points."""

Vocabulary = Mapping[str, tuple[str, ...]]
"""For each categorical feature: its published categories, then those that only real rows hold."""

_TRUTH = {"true": True, "false": False}


def look_up(table: NDArray[Any], indices: NDArray[np.float64]) -> NDArray[Any]:
    """Return `table[indices]`, with the table's last entry for a missing or unknown category."""
    last = len(table) - 1
    return table[np.where((indices >= 0) & (indices < last), indices, last).astype(np.intp)]


def as_numbers(categories: Iterable[str]) -> NDArray[np.float64]:
    """Return the number that each category spells, or NaN."""
    spelt = pd.Series([_TRUTH.get(name, name) for name in map(spelling, categories)], dtype=object)
    return pd.to_numeric(spelt, errors="coerce").to_numpy(dtype=float)


def vocabulary_of(features: Sequence[Feature], sheets: Sequence[Sheet]) -> Vocabulary:
    """List each categorical feature's published categories, then those that only the real rows hold."""
    vocabulary = {}
    for feature in features:
        if feature.categories:
            seen = seen_in(sheets, feature.name)
            vocabulary[feature.name] = (*feature.categories, *absent(seen, feature.categories))
    return vocabulary


def seen_in(sheets: Sequence[Sheet], name: str) -> list[str]:
    """Return a column's values in their usual spelling, sorted so that the order of lines has no effect."""
    columns = [sheet.texts(name) for sheet in sheets if sheet.has(name)]
    return sorted(set(usual_spellings(pd.concat(columns)).values()) - {""}) if columns else []


def read_rows(sheet: Sheet, features: Sequence[Feature], vocabulary: Vocabulary) -> Rows:
    """Return a table's features as numbers, with each category as its index in the vocabulary."""
    rows, problems = np.empty((len(sheet.cells), len(features))), Problems()
    for column, feature in enumerate(features):
        with problems.gather():
            if feature.categories:
                index, distinct = pd.factorize(sheet.texts(feature.name))
                places = positions(distinct, vocabulary[feature.name])
                rows[:, column] = np.where(places < 0, np.nan, places)[index]
            else:
                rows[:, column] = sheet.numbers(feature.name)
    problems.raise_any()
    return rows


def plausible_rows(features: Sequence[Feature], count: int, rng: np.random.Generator) -> Rows:
    """Draw rows with independent features from the figures, for probing a model without real rows."""
    return np.column_stack([_draws(feature, count, rng) for feature in features])


def probe_rows(features: Sequence[Feature], limit: int) -> Rows:
    """Return up to `limit` draws from the statistics: always the same, as loading must not depend on luck."""
    return plausible_rows(features, PROBE_ROWS, np.random.default_rng(0))[:limit]


def _draws(feature: Feature, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    if feature.categories:
        return np.asarray(rng.choice(len(feature.shares), count, p=feature.shares), dtype=float)
    known = figures(feature)
    if feature.mean is None and feature.std is None:
        values = rng.uniform(known.min, known.max, count)
    else:
        values = np.clip(rng.normal(known.mean, known.std, count), feature.min, feature.max)
    return np.asarray(values.round() if feature.integer else values)
