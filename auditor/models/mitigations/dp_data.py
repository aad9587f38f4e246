"""Prepare rows for DP training so that no training row affects how another is treated.

The statistics file, the target's `inputs` and the original model may all have been made from the training
rows. So none of their figures, categories or classes is used: the holdout file alone gives those, coarsely.
Only the schema is taken as public: which columns are features, and which of them hold categories.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.encoding import MAX_CATEGORIES, encoding
from auditor.models.data.examples import in_fixed_order
from auditor.models.data.features import Feature
from auditor.models.data.labels import distinct_labels, label_indices
from auditor.models.data.rows import read_rows
from auditor.models.model import Model
from auditor.models.target import Input
from auditor.tables.sheets import Sheet, positions

MIN_HOLDERS = 5
"""A category or class is named only if this many holdout rows have it. DP-SGD could learn none rarer."""
TAIL = 0.01
"""This share of a number's values at each end is pulled in, so that no outlier sets its scale."""
CLIP = 5.0
"""Standardised inputs and labels are held within this many standard deviations."""


@dataclass(frozen=True)
class PublicSchema:
    """What the private network takes and gives, as the holdout file alone determines it."""

    features: tuple[Feature, ...]
    label: Feature
    """Its categories are the classes. For a regressor it has a mean and a standard deviation."""

    @property
    def inputs(self) -> list[Input]:
        """The target file's description of `encode`."""
        return [
            Input(feature=f.name, one_hot=f.categories)
            if f.categories
            else Input(feature=f.name, center=f.mean or 0, scale=f.std or 1, missing=f.mean)
            for f in self.features
        ]

    def encode(self, sheet: Sheet) -> tuple[NDArray[np.float32], NDArray[np.generic]]:
        """Return the network's inputs and labels for the rows whose label is usable, each row by itself."""
        label = self.label
        rows = read_rows(sheet, self.features, {f.name: f.categories for f in self.features})
        if label.categories:
            labels = label_indices(sheet.texts(label.name).to_numpy(), label.categories)
            examples = in_fixed_order(rows[labels >= 0], labels[labels >= 0])
        else:
            values = ((sheet.numbers(label.name) - (label.mean or 0)) / (label.std or 1)).clip(-CLIP, CLIP)
            examples = in_fixed_order(rows[~np.isnan(values)], values[~np.isnan(values)])
        return encoding(self.features)(examples.rows).clip(-CLIP, CLIP), np.asarray(examples.labels)


def public_schema(model: Model, holdout: Sheet) -> PublicSchema:
    """Return the features and classes of the private network, in the order of the holdout's columns."""
    assert model.target
    assert model.target.label
    assert model.predictor
    # The statistics also list sensitive attributes that the model does not take, and should not.
    taken = {column.feature: not column.numeric for column in model.predictor.encoder.columns}
    categorical = {holdout.column(name).name: holds_categories for name, holds_categories in taken.items()}
    features = [
        _categorical(holdout, name) if categorical[name] else _numeric(holdout, name)
        for name in holdout.columns
        if name in categorical
    ]
    label = model.target.label
    return PublicSchema(
        tuple(feature for feature in features if feature.categories or feature.std),
        Feature(label, categories=_classes(model, holdout))
        if model.bare.api.classes
        else _numeric(holdout, label),
    )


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


def _categorical(holdout: Sheet, name: str) -> Feature:
    texts = holdout.texts(name).to_numpy()
    categories = _commonest(texts, sorted(set(texts) - {""}), MAX_CATEGORIES)
    return Feature(name, categories=categories, shares=tuple(1 / len(categories) for _ in categories))


def _classes(model: Model, holdout: Sheet) -> tuple[str, ...]:
    """Return the classes in sorted order; under a threshold, the two in the order that it refers to."""
    assert model.target
    texts = holdout.texts(model.target.label or "").to_numpy()
    names = distinct_labels(list(set(texts)))
    if not model.target.output.threshold:
        return _commonest(texts, names, len(names))
    pair = _commonest(texts, names, 2)
    return tuple(pair[at] for at in np.argsort(positions(pair, model.bare.api.classes), kind="stable"))


def _commonest(texts: NDArray[np.object_], names: Sequence[str], most: int) -> tuple[str, ...]:
    """Return up to `most` of the names that enough rows hold, in their given order."""
    indices = label_indices(texts, names)
    counts = np.bincount(indices[indices >= 0], minlength=len(names))
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return tuple(names[at] for at in kept if counts[at] >= MIN_HOLDERS)
