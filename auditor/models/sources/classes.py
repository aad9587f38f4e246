"""The model's own names for its classes, and which score belongs to which."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.sources.decoder import OutputDecoder, output_error, stated_column
from auditor.models.sources.protocol import Outputs
from auditor.models.target import OutputKind
from auditor.tables.sheets import positions, spelling

MAX_CLASSES = 1000
MIN_AGREEMENT = 0.7
"""Raw scores must pick the model's label this often. An SVM's pairwise scores, summed, do so in over 80%."""


def seen_labels(labels: NDArray[Any]) -> list[str]:
    """Return the distinct labels of an output as text, sorted."""
    suffix = ".0" if labels.dtype.kind == "f" else ""
    return [str(label).removesuffix(suffix) for label in np.sort(pd.unique(labels[:, 0]))]


def classes_of_labels(
    seen: list[str], class_lists: Sequence[tuple[str, ...]], true_labels: Sequence[str], *, indices: bool
) -> tuple[str, ...]:
    """Return the classes of a model that gives labels alone, some of which it may not have given yet.

    `indices` says that the labels are known to count from 0, as those of an ArgMax do.
    """
    _check_count(len(seen))
    for classes in (*class_lists, ("False", "True"), true_labels, ("0", "1")):
        if 1 < len(classes) <= MAX_CLASSES and (positions(seen, classes) >= 0).all():
            return tuple(classes)
    if all(label.isdecimal() and int(label) < MAX_CLASSES for label in seen) and (indices or "0" in seen):
        count = max(*map(int, seen), min(len(true_labels), MAX_CLASSES) - 1, 1) + 1
        return tuple(map(str, range(count)))
    return tuple(seen) if len(seen) > 1 else (*seen, "any other")


def with_classes(
    decoder: OutputDecoder, outputs: Outputs, width: int, true_labels: Sequence[str]
) -> OutputDecoder:
    """Name the classes of `width` columns of scores, and check that the scores fit the model's labels."""
    _check_count(width)
    count = max(width, 2)
    numbered = [tuple(map(str, range(first, first + count))) for first in (0, 1)]
    class_lists = [*outputs.class_lists, *numbered, ("False", "True"), ("-1", "1")]
    if decoder.label is None:
        return replace(decoder, classes=next(classes for classes in class_lists if len(classes) == count))
    seen = seen_labels(outputs.arrays[decoder.label])
    if decoder.kind == "probabilities" and width == 1 and _is_confidence(decoder, outputs):
        classes = classes_of_labels(seen, outputs.class_lists, true_labels, indices=False)
        return replace(decoder, classes=classes, confidence=True)
    options = [
        replace(decoder, classes=classes, weights=weights)
        for classes in (*class_lists, tuple(sorted(seen, key=spelling)))
        if (positions(seen, classes) >= 0).all()
        for weights in _score_weights(width, len(classes), decoder.kind)
    ]

    def agreement(option: OutputDecoder) -> float:
        answers = replace(option, stated=option.stated.model_copy(update={"threshold": None})).answers(
            outputs
        )
        return float(np.mean(answers.predictions == np.argmax(np.asarray(answers.probabilities), axis=1)))

    # With calibration or a threshold in the graph, true probabilities need not agree with the label.
    if options and decoder.kind == "probabilities":
        return options[0]
    best = max(options, key=agreement, default=None)
    if best is None or agreement(best) < MIN_AGREEMENT:
        cause = f"the scores in '{decoder.scores}' do not fit the labels in '{decoder.label}'"
        raise output_error(f"{cause}; set `name` to the output that clients get")
    return best


def _is_confidence(decoder: OutputDecoder, outputs: Outputs) -> bool:
    """Tell whether one column holds the given label's probability: high for each label, with no threshold."""
    scores = pd.Series(stated_column(outputs.arrays[decoder.scores or ""], decoder.stated)[:, 0])
    by_label = scores.groupby(outputs.arrays[decoder.label or ""][:, 0])
    overlap = by_label.ngroups > 2 or by_label.min().max() < by_label.max().min()
    return bool(by_label.ngroups > 1 and overlap and by_label.median().min() >= 1 / by_label.ngroups)


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise output_error(f"the model gives more than the limit of {MAX_CLASSES:,} classes")


def _score_weights(width: int, classes: int, kind: OutputKind) -> list[NDArray[np.float64] | None]:
    """Return the ways in which `width` scores may stand for the classes. None takes them as they are."""
    direct = max(width, 2) == classes
    if kind == "probabilities":
        return [None] if direct else []
    options: list[NDArray[np.float64] | None] = [None, -np.eye(width)] if direct else []
    if classes > 2 and width == classes * (classes - 1) // 2:  # an SVM's score for each pair of classes
        first, second = np.triu_indices(classes, 1)
        options.append(np.eye(classes)[first] - np.eye(classes)[second])
    return options
