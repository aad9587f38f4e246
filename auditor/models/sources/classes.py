"""The model's own names for its classes, and which score belongs to which."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.sources.onnx.runtime import Arrays
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.reading import Reading, unclear
from auditor.tables.sheets import positions, spelling

MAX_CLASSES = 1000


def seen_labels(labels: NDArray[Any]) -> list[str]:
    return [
        str(label).removesuffix(".0" if labels.dtype.kind == "f" else "")
        for label in np.sort(pd.unique(labels[:, 0]))
    ]


def classes_of_labels(
    seen: list[str], predictor: Predictor, truths: Sequence[str], counted: bool
) -> tuple[str, ...]:
    if len(seen) > MAX_CLASSES:
        raise unclear(f"the model gives more than the limit of {MAX_CLASSES:,} classes")
    for classes in (*predictor.class_lists, ("False", "True"), truths, ("0", "1")):
        if 1 < len(classes) <= MAX_CLASSES and (positions(seen, classes) >= 0).all():
            return tuple(classes)
    if all(label.isdecimal() and int(label) < MAX_CLASSES for label in seen) and (counted or "0" in seen):
        count = max(*map(int, seen), min(len(truths), MAX_CLASSES) - 1, 1) + 1
        return tuple(map(str, range(count)))
    return tuple(seen) if len(seen) > 1 else (*seen, "any other")


def with_classes(
    reading: Reading, outputs: Arrays, values: NDArray[np.float64], class_lists: Sequence[tuple[str, ...]]
) -> Reading:
    """Names the columns, and checks that the scores speak for the label that the model gives."""
    width = values.shape[1]
    if width > MAX_CLASSES:
        raise unclear(f"the model gives more than the limit of {MAX_CLASSES:,} classes")
    count = max(width, 2)
    plain = [
        tuple(map(str, range(count))),
        tuple(map(str, range(1, count + 1))),
        ("False", "True"),
        ("-1", "1"),
    ]
    if reading.label is None:
        return replace(reading, classes=next(c for c in (*class_lists, *plain) if len(c) == count))
    seen = seen_labels(outputs[reading.label])
    options = [
        replace(reading, classes=classes, weights=weights)
        for classes in (*class_lists, *plain, tuple(sorted(seen, key=spelling)))
        if (positions(seen, classes) >= 0).all()
        for weights in _weightings(width, len(classes), reading.kind)
    ]

    def agreement(option: Reading) -> float:
        answers = replace(option, stated=option.stated.model_copy(update={"threshold": None})).answers(
            outputs
        )
        return float(np.mean(answers.predictions == np.argmax(np.asarray(answers.probabilities), axis=1)))

    # Calibration or a threshold in the graph can part true probabilities from the label.
    if options and reading.kind == "probabilities":
        return options[0]
    best = max(options, key=agreement, default=None)
    if best is None or agreement(best) < 0.7:
        cause = f"the scores in '{reading.scores}' do not fit the labels in '{reading.label}'"
        raise unclear(f"{cause}; give as `name` the one that clients get")
    return best


def _weightings(width: int, classes: int, kind: str) -> list[NDArray[np.float64] | None]:
    direct = max(width, 2) == classes
    if kind == "probabilities":
        return [None] if direct else []
    weightings: list[NDArray[np.float64] | None] = [None, -np.eye(width)] if direct else []
    if classes > 2 and width == classes * (classes - 1) // 2:  # an SVM's score for each pair of classes
        first, second = np.triu_indices(classes, 1)
        weightings.append(np.eye(classes)[first] - np.eye(classes)[second])
    return weightings
