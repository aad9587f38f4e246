"""Matching the labels of real rows to the model's classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.models.data.rows import as_numbers
from auditor.models.sources.classes import MAX_CLASSES
from auditor.tables.cells import MISSING
from auditor.tables.sheets import positions, spelling

_NO_LABEL = set(MISSING) - {"none", "-"}  # these two also name classes


def distinct_labels(texts: Sequence[str]) -> list[str]:
    """Return each label in one spelling, sorted as scikit-learn's LabelEncoder sorts them."""
    names = sorted(text for text in set(texts) if text.lower() not in _NO_LABEL)
    if len(names) > MAX_CLASSES:  # a regressor's values
        return names
    names = sorted({spelling(name): name for name in reversed(names)}.values())
    numbers = as_numbers(names)
    return names if np.isnan(numbers).any() else [names[place] for place in np.argsort(numbers)]


def stated_classes(classes: tuple[str, ...], stated: tuple[str, ...]) -> tuple[str, ...]:
    """Return the target's names for the model's classes, in the model's order."""
    places = positions(classes, stated)
    if (places >= 0).all() and np.isnan(as_numbers(classes)).any():  # the model names them itself
        return tuple(stated[place] for place in places)
    if len(stated) != len(classes):
        has = f"has {len(classes)} classes" if classes else "is a regressor"
        raise InputError(Problem(f"{len(stated)} are listed, but the model {has}", key=("classes",)))
    return stated


def inferred_classes(
    classes: tuple[str, ...], labels: NDArray[Any], predictions: NDArray[np.int64]
) -> tuple[str, ...]:
    """Name the classes of a model that only numbers them, by matching its predictions to the labels.

    The matching is the assignment (Hungarian method) under which most predictions are right.
    """
    names = distinct_labels(pd.unique(labels).tolist())
    known = positions(names, classes) >= 0
    spare = len(names) - len(classes)  # a rare class may be missing from the training rows
    numbered = not np.isnan(as_numbers(classes)).any()
    if known.all() or known.sum() == len(classes) or spare > len(classes) or not numbered:
        return classes
    from scipy.optimize import linear_sum_assignment

    truth = label_indices(labels, names)
    confusion = np.zeros((len(names), len(classes)))
    np.add.at(confusion, (truth[truth >= 0], predictions[truth >= 0]), 1)
    if not spare:
        # A small bonus keeps the sorted order for classes that the model hardly ever gives.
        confusion += np.diag(0.1 * confusion.sum(axis=1))
    named = dict(zip(*reversed(linear_sum_assignment(confusion, maximize=True)), strict=True))
    return tuple(
        names[named[place]] if place in named else f"class {old}" for place, old in enumerate(classes)
    )


def label_indices(labels: NDArray[Any], classes: Sequence[str]) -> NDArray[np.int64]:
    """Return the index of each label among the classes, or -1."""
    index, distinct = pd.factorize(labels)
    return positions(distinct, classes)[index]


def check_labels(indices: NDArray[np.int64], classes: Sequence[str], name: str) -> str | None:
    """Return a warning if some labels name no class of the model, and raise if over a fifth do not."""
    unknown = int((indices < 0).sum())
    listing = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
    found = f"{unknown:,} of the {len(indices):,} {name} rows name none of the model's classes ({listing})"
    if unknown > len(indices) / 5:
        raise InputError(
            Problem(f"{found}; check this column, or name the classes under `classes`", key=("label",))
        )
    return f"{found}." if unknown else None
