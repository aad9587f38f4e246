"""Statistical disclosure control: the figures of a table that say nothing of one person or a few."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.data.features import Feature, Statistics
from auditor.models.data.identifiers import contacts_in, is_person_column
from auditor.models.data.summary import MAX_CLASSES, Values, feature_columns, summarise, to_csv, typed_columns
from auditor.tables.sheets import Sheet, read_sheet, usual_spellings

MIN_PEOPLE = 10
"""The threshold rule: each figure rests on this many people. Ten is usual for official statistics."""
MAX_CATEGORIES = 50
"""Text with more distinct values may be names or addresses, so a value must also hold 1 / 50 of the rows."""
FEW_STEPS = 30
"""Whole numbers in a shorter range may be codes, and a model may refuse a code that lies past the last."""


def statistics_csv(path: Path, label: str | None = None, categorical: Collection[str] = ()) -> str:
    """Return the statistics file of a table: every column but identifiers, and with a label each class."""
    sheet = read_sheet(path, expected=[label] if label else [])
    names = [name for name in feature_columns(sheet, label) if not is_identifier(sheet, name)]
    if not names:
        raise sheet.error("no column holds a feature")
    coded = [str(sheet.column(name).name) for name in categorical]
    return to_csv(public_statistics(sheet, names, categorical=coded, label=label))


def public_statistics(
    sheet: Sheet, names: Sequence[str], *, categorical: Collection[str] = (), label: str | None = None
) -> Statistics:
    """Summarise columns, leaving out rare categories, small classes and the exact extremes of numbers.

    Where a column names each row's person, the thresholds count people and not rows.
    """
    columns, people = typed_columns(sheet, names, categorical), _people(sheet)
    if _count(people) < MIN_PEOPLE:
        raise sheet.error(f"statistics of fewer than {MIN_PEOPLE} people would give their values away")
    columns = {name: _one_spelling(values) for name, values in columns.items()}
    identifiers = {name for name in names if is_identifier(sheet, name)}

    def features(rows: NDArray[np.bool_]) -> tuple[Feature, ...]:
        return tuple(
            Feature(name) if name in identifiers else _public_feature(name, values[rows], people[rows])
            for name, values in columns.items()
        )

    classes = {}
    if label and (labels := sheet.texts(label)).nunique() <= MAX_CLASSES:
        members = {name: (labels == name).to_numpy() for name in sorted(set(labels) - {""})}
        classes = {name: rows for name, rows in members.items() if _count(people[rows]) >= MIN_PEOPLE}
    # The overall figures minus those of the classes would show a few people who are in none of them.
    covered = np.any([np.zeros(len(people), bool), *classes.values()], axis=0)
    overall = covered if classes and _count(people[~covered]) < MIN_PEOPLE else np.ones_like(covered)
    return Statistics(features(overall), {name: features(rows) for name, rows in classes.items()})


def is_identifier(sheet: Sheet, name: str) -> bool:
    """Tell whether a column names people, or holds text that differs from row to row."""
    texts = sheet.texts(name)
    mostly_distinct = texts.nunique() > max(MIN_PEOPLE, (texts != "").sum() / 2)
    return _names_people(sheet, name) or (mostly_distinct and not sheet.is_numeric(name))


def _names_people(sheet: Sheet, name: str) -> bool:
    distinct = sheet.texts(name).unique()
    if np.mean([bool(contacts_in(text)) for text in distinct[:1000]]) > 0.5:
        return True
    return len(distinct) >= MIN_PEOPLE and is_person_column(name, numeric=sheet.is_numeric(name))


def _people(sheet: Sheet) -> NDArray[np.intp]:
    """Return a number for each row's person, by the column that tells most people apart."""
    named = [name for name in feature_columns(sheet, None) if _names_people(sheet, name)]
    codes = [pd.factorize(sheet.texts(name))[0] for name in named]
    repeating = [code for code in codes if MIN_PEOPLE <= _count(code) < len(code)]
    return max(repeating, key=_count, default=np.arange(len(sheet.cells)))


def _one_spelling(values: Values) -> Values:
    if not isinstance(values, pd.Categorical):
        return values
    texts = pd.Series(values).astype(object)
    return pd.Categorical(texts.map(usual_spellings(texts)))


def _count(people: NDArray[np.intp]) -> int:
    return len(pd.unique(people))


def _public_feature(name: str, values: Values, people: NDArray[np.intp]) -> Feature:
    holders = pd.Series(people).groupby(pd.Series(values), observed=True).nunique()
    if isinstance(values, pd.Categorical):
        exact = summarise(name, values)
        least_share = 1 / MAX_CATEGORIES if len(holders) > MAX_CATEGORIES else 0
        shares = {
            category: share
            for category, share in zip(exact.categories, exact.shares, strict=True)
            if holders.get(category, 0) >= MIN_PEOPLE and share >= least_share and not contacts_in(category)
        }
        return Feature(name, categories=tuple(shares), shares=tuple(shares.values()))
    known = ~np.isnan(values)
    if _count(people[known]) < MIN_PEOPLE:
        return Feature(name)
    usual = float(holders.index[int(holders.argmax())])
    if _count(people[known & (values != usual)]) < MIN_PEOPLE:  # the mean would show what these few hold
        return Feature(name, usual, 0.0) if holders.max() >= MIN_PEOPLE else Feature(name)
    exact = summarise(name, values)
    low, high = (-_upper_bound(-values[known], people[known]) + 0, _upper_bound(values[known], people[known]))
    return Feature(name, exact.mean, exact.std, low, high)


def _upper_bound(values: NDArray[np.float64], people: NDArray[np.intp]) -> float:
    """Return the maximum if many people hold it, and else a round number that is nobody's value."""
    highest, spread = float(values.max()), float(np.ptp(values))
    tops = pd.Series(values).groupby(people).max().nlargest(MIN_PEOPLE)
    if tops.iloc[-1] == highest or highest == 0:
        return highest
    if spread < FEW_STEPS and (values % 1 == 0).all():  # top-coding, at a value that many people hold
        holders = pd.Series(people).groupby(values).nunique()
        common = holders.index[(holders >= MIN_PEOPLE) & (holders.index > values.mean())]
        if len(common):
            return float(common.max())
    # A third of the spread leaves 3 to 30 steps. The sign stays, since the model may take a logarithm.
    step = 10.0 ** math.floor(math.log10(spread / 3 if highest > 0 else min(spread / 3, -highest / 2)))
    return float(f"{(math.floor(highest / step + 1e-9) + 1) * step:.12g}")
