"""Prepare rows for DP training so that no training row affects how another is treated.

The statistics file, the target's `inputs` and the original model may all have been made from the training
rows. So none of their figures, categories or classes is used: the holdout file alone gives those, coarsely.
Only what they declare of the schema is public: which columns are features, and which hold categories.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.data.encoding import MAX_CATEGORIES, encoding
from auditor.models.data.features import Feature
from auditor.models.data.labels import distinct_labels, label_indices
from auditor.models.data.rows import read_rows
from auditor.models.model import Model
from auditor.models.target import Input
from auditor.tables.numbers import depend_on_mark
from auditor.tables.sheets import Sheet, positions, spelling
from auditor.tables.text import WESTERN

MIN_HOLDERS = 5
"""A category or class is named only if this many holdout people have it. DP-SGD learns none rarer."""
TAIL = 0.01
"""This share of a number's values at each end is pulled in, so that no outlier sets its scale."""
CLIP = 5.0
"""Standardised inputs and labels are held within this many standard deviations."""


@dataclass(frozen=True)
class EncodedRows:
    """Rows as the network takes them."""

    inputs: NDArray[np.float32]
    labels: NDArray[np.float64]
    """Class indices, or a regressor's standardised values."""
    persons: NDArray[np.intp]
    """Numbered from 0."""


@dataclass(frozen=True)
class PublicSchema:
    """What the private network takes and gives, as the holdout file alone determines it."""

    features: tuple[Feature, ...]
    label: Feature
    """Its categories are the classes. For a regressor it has a mean and a standard deviation."""
    person: str | None

    @property
    def inputs(self) -> list[Input]:
        """The target file's description of `encode`."""
        return [
            Input(feature=f.name, one_hot=f.categories)
            if f.categories
            else Input(feature=f.name, center=f.mean or 0, scale=f.std or 1, missing=f.mean)
            for f in self.features
        ]

    def encode(self, sheet: Sheet) -> EncodedRows:
        """Return the rows whose label is usable, each encoded by itself, in an order set by their content."""
        label = self.label
        rows = read_rows(sheet, self.features, {f.name: f.categories for f in self.features})
        inputs = encoding(self.features)(rows).clip(-CLIP, CLIP)
        if label.categories:
            indices = label_indices(sheet.texts(label.name).to_numpy(), label.categories)
            labels = np.where(indices < 0, np.nan, indices)
        else:
            labels = ((sheet.numbers(label.name) - (label.mean or 0)) / (label.std or 1)).clip(-CLIP, CLIP)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(inputs).assign(label=labels), index=False)
        order = np.argsort(hashes.to_numpy(), kind="stable")
        order = order[~np.isnan(labels[order])]
        return EncodedRows(inputs[order], labels[order], pd.factorize(_persons(sheet, self.person)[order])[0])


def public_schema(model: Model, holdout: Sheet) -> PublicSchema:
    """Return the features and classes of the private network, in the order of the holdout's columns."""
    assert model.target.label
    # The statistics also list sensitive attributes that the model does not take, and should not.
    taken = {column.feature: not column.numeric for column in model.predictor.encoder.columns}
    categorical = {holdout.column(name).name: holds_categories for name, holds_categories in taken.items()}
    label, persons = model.target.label, _persons(holdout, model.target.person)
    features = [
        _categorical(holdout, name, persons) if categorical[name] else _numeric(holdout, name)
        for name in holdout.columns
        if name in categorical
    ]
    classifies = bool(model.bare.api.classes)
    return PublicSchema(
        tuple(feature for feature in features if feature.categories or feature.std),
        Feature(label, categories=_classes(model, holdout, persons))
        if classifies
        else _numeric(holdout, label),
        model.target.person,
    )


def require_same_reading(training: Sheet, holdout: Sheet, schema: PublicSchema) -> None:
    """Raise if the training file is read with another code page or decimal mark than the holdout.

    Both are inferred from a file's cells, so one person's 1,5 would rescale everybody else's 1,234.
    """
    expected = WESTERN if holdout.encoding.startswith("utf") else holdout.encoding
    if not training.encoding.startswith(("utf", expected)):
        raise training.error("its encoding seems to differ from the holdout's; save both files as UTF-8")
    for name in (each.name for each in (*schema.features, schema.label) if not each.categories):
        if training.column(name).dtype.kind in "iufb":
            continue
        own, public = (pd.Series(sheet.texts(name).unique()) for sheet in (training, holdout))
        comma = bool(training.delimiter) and holdout.marks(public) == {","}
        if depend_on_mark(own).any() and (training.marks(own) == {","}) != comma:
            raise training.error(
                f"column '{name}' holds numbers such as 1,234 or 1.234, and its other cells suggest another "
                "decimal mark than the holdout's; write the numbers of both files in one way"
            )


def _persons(sheet: Sheet, column: str | None) -> NDArray[np.intp]:
    """Return a number for each row's person. Without a column, each row is a person."""
    return pd.factorize(sheet.texts(column).map(spelling))[0] if column else np.arange(len(sheet.cells))


def _numeric(holdout: Sheet, name: str) -> Feature:
    """Return a column's winsorised mean and spread, rounded to two digits of the spread."""
    values = holdout.numbers(name)
    values = np.sort(values[np.isfinite(values)])  # a sum depends on its order
    if not values.size:
        return Feature(name)
    values = values.clip(*np.quantile(values, [TAIL, 1 - TAIL]))
    spread = float(values.std()) if values[0] < values[-1] else abs(float(values[0])) or 1.0
    digits = 1 - math.floor(math.log10(spread))
    return Feature(name, mean=round(float(values.mean()), digits), std=round(spread, digits))


def _categorical(holdout: Sheet, name: str, persons: NDArray[np.intp]) -> Feature:
    texts = holdout.texts(name).to_numpy()
    categories = _commonest(texts, persons, sorted(set(texts) - {""}), MAX_CATEGORIES)
    return Feature(name, categories=categories, shares=tuple(1 / len(categories) for _ in categories))


def _classes(model: Model, holdout: Sheet, persons: NDArray[np.intp]) -> tuple[str, ...]:
    """Return the classes in sorted order; under a threshold, the two in the order that it refers to."""
    texts = holdout.texts(model.target.label or "").to_numpy()
    names = distinct_labels(list(set(texts)))
    if not model.target.output.threshold:
        return _commonest(texts, persons, names, len(names))
    pair = _commonest(texts, persons, names, 2)
    return tuple(pair[at] for at in np.argsort(positions(pair, model.bare.api.classes), kind="stable"))


def _commonest(
    texts: NDArray[np.object_], persons: NDArray[np.intp], names: Sequence[str], most: int
) -> tuple[str, ...]:
    """Return up to `most` of the names that enough people hold, in their given order."""
    indices = np.unique([label_indices(texts, names), persons], axis=1)[0]
    counts = np.bincount(indices[indices >= 0], minlength=len(names))
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return tuple(names[at] for at in kept if counts[at] >= MIN_HOLDERS)
