"""What a model's outputs mean, inferred from their values and operators, and never from their names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.documents import suggestion
from auditor.core.errors import InputError
from auditor.models.data.rows import as_numbers
from auditor.models.sources.classes import MAX_CLASSES, classes_of_labels, seen_labels, with_classes
from auditor.models.sources.decoder import OutputDecoder, output_error, stated_column
from auditor.models.sources.heads import count_heads, one_head
from auditor.models.sources.onnx.graph import RESHAPING
from auditor.models.sources.protocol import Outputs
from auditor.models.target import ModelOutput, OutputKind

RANGE_SLACK = 2e-3
"""A forest's probabilities, summed in single precision, fall just outside 0 to 1."""
SUM_SLACK = 0.02
"""Probabilities in half precision, or rounded to two decimals, add up to 1 within this."""
MAX_RIVAL_SLACK = 0.1
"""Sigmoids of classes that exclude each other add up to 1 within this, in the median row."""

# Rules of thumb for when whole numbers are labels. `output.kind` overrules them.
MAX_FLOAT_LABELS = 20
MAX_INTEGER_LABELS = 50
MAX_TRUE_LABELS = 200

_DECIDING = {"ArgMax", "Greater", "GreaterOrEqual", "Less", "Round", "Sign", "Where"}
_REGRESSORS = {"LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor"}


def infer_decoder(outputs: Outputs, stated: ModelOutput, true_labels: Sequence[str]) -> OutputDecoder:
    """Work out how to read a model from its outputs for some rows.

    `true_labels` are the distinct true answers, as far as the target knows any.
    """
    heads = 1 if stated.kind in ("logits", "value") else count_heads(outputs)
    if heads == 1:
        return _infer_one(outputs, stated, true_labels)
    if stated.column is None or stated.column >= heads:
        raise _which_column(f"{heads} labels")
    unsplit = stated.model_copy(update={"column": None})
    decoder = _infer_one(one_head(outputs, stated.column, heads), unsplit, true_labels)
    return replace(decoder, head=(stated.column, heads))


def _which_column(what: str) -> InputError:
    return output_error(f"the model predicts {what}; choose one with `output.column`, counted from 0")


def _infer_one(outputs: Outputs, stated: ModelOutput, true_labels: Sequence[str]) -> OutputDecoder:
    label, scores = _label_and_scores(outputs, stated, true_labels)
    if scores is None:
        seen = seen_labels(stated_column(outputs.arrays[label or ""], stated))
        indices = "ArgMax" in outputs.operators.get(label or "", ())
        classes = classes_of_labels(seen, outputs.class_lists, true_labels, indices=indices)
        decoder = OutputDecoder(kind="label", label=label, classes=classes, stated=stated)
    else:
        values = stated_column(outputs.arrays[scores], stated).astype(float)
        kind = stated.kind or _kind(values, outputs.operators.get(scores), true_labels, labelled=bool(label))
        decoder = OutputDecoder(kind=kind, label=label, scores=scores, stated=stated)
        if kind == "value" and values.shape[1] > 1:
            raise _which_column(f"{values.shape[1]} values")
        if kind == "probabilities" and not (stated.kind or label) and _independent(values, true_labels):
            raise _which_column(f"{values.shape[1]} probabilities that do not add up to 1")
        if kind == "probabilities" and not _in_unit_range(values):
            raise output_error("these are not probabilities: some lie outside 0 to 1")
        if kind != "value":
            decoder = with_classes(decoder, outputs, values.shape[1], true_labels)
    if stated.threshold and (len(decoder.classes) != 2 or not decoder.scores):
        raise output_error("a threshold needs a model with scores for two classes")
    return decoder


def _label_and_scores(
    outputs: Outputs, stated: ModelOutput, true_labels: Sequence[str]
) -> tuple[str | None, str | None]:
    """Return the names of the outputs that hold the label and the scores."""
    arrays, operators = outputs.arrays, outputs.operators
    if not arrays:
        raise output_error("no output has one answer for each row; a sequence model cannot be audited")
    if stated.name and stated.name not in arrays:
        raise output_error(
            f"the model has no output '{stated.name}'; {suggestion(stated.name, list(arrays))}"
        )
    labels = [name for name in arrays if _is_label(arrays[name], operators.get(name, ()), true_labels)]
    scores = [name for name in arrays if name not in labels and arrays[name].dtype.kind in "fiu"]
    if stated.kind == "label" or (stated.name in labels and not stated.kind):
        return _only([stated.name] if stated.name else labels or list(arrays)), None
    if stated.name or (stated.kind and not scores):
        scores = [stated.name] if stated.name else [n for n in labels if arrays[n].dtype.kind in "fiub"]
    labels = [name for name in labels if name not in scores and stated.kind != "value"]
    if not scores and not stated.kind:
        return _only(labels), None
    if len(scores) > 1:
        # Prefer floats to integers such as leaf numbers, and probabilities to logits or an embedding.
        scores = [name for name in scores if arrays[name].dtype.kind == "f"] or scores
        likely = [
            name
            for name in scores
            if _kind(arrays[name], operators.get(name), true_labels, labelled=bool(labels)) == "probabilities"
        ]
        fitting = [name for name in likely if not _far_more(true_labels, arrays[name].shape[1])]
        scores = fitting if fitting and stated.kind in (None, "probabilities") else scores
    chosen = _only(scores)
    if stated.name and len(arrays) > 2:  # a label may belong to another of the model's predictions
        labels = [name for name in labels if _follows(arrays[name][:, 0], arrays[chosen])]
    return (labels[0] if labels else None), chosen


def _follows(labels: NDArray[Any], scores: NDArray[Any]) -> bool:
    """Tell whether the scores decide the labels: by their highest column, or by a threshold."""
    codes = pd.factorize(labels)[0]
    by_column = pd.crosstab(scores.argmax(axis=1), codes).to_numpy().max(axis=1).sum()
    changes = np.count_nonzero(np.diff(codes[np.argsort(scores[:, -1], kind="stable")]))
    return bool(by_column == len(labels) or changes <= 1)


def _independent(values: NDArray[np.float64], true_labels: Sequence[str]) -> bool:
    """Tell whether columns of probabilities belong to separate labels, and not to the classes of one."""
    width = values.shape[1]
    one_against_rest = len(true_labels) == width > 2
    return (
        width > 1 and not one_against_rest and bool(np.median(abs(values.sum(axis=1) - 1)) > MAX_RIVAL_SLACK)
    )


def _far_more(true_labels: Sequence[str], width: int) -> bool:
    """Tell whether there are too many true answers to be the classes of `width` columns."""
    return len(true_labels) > 3 * width + 10


def _only(names: Sequence[str]) -> str:
    if len(names) != 1:
        advice = f"set `name` to one of {', '.join(names)}" if names else "set `name` and `kind`"
        raise output_error(f"cannot tell which output holds the answer; {advice}")
    return names[0]


def _is_label(output: NDArray[Any], operators: Sequence[str], true_labels: Sequence[str]) -> bool:
    if output.shape[1] > 1:
        return False
    if output.dtype.kind not in "fiu":
        return True
    distinct = np.unique(output)
    if len(distinct) > MAX_CLASSES or (distinct != distinct.round()).any():
        return False
    if output.dtype.kind != "f":
        # A black box that returns many different integers may be counting something.
        few = len(distinct) <= MAX_INTEGER_LABELS or 0 < len(true_labels) <= MAX_TRUE_LABELS
        return bool(operators) or few
    # Whole numbers may also be a saturated sigmoid, or the leaves of a regression tree.
    return len(distinct) <= MAX_FLOAT_LABELS and (not operators or _last_step(operators) in _DECIDING)


def _last_step(operators: Sequence[str]) -> str | None:
    return next((name for name in reversed(operators) if name not in RESHAPING), None)


def _in_unit_range(values: NDArray[np.float64]) -> bool:
    return bool(((values > -RANGE_SLACK) & (values < 1 + RANGE_SLACK)).all())


def _kind(
    values: NDArray[np.float64],
    operators: Sequence[str] | None,
    true_labels: Sequence[str],
    *,
    labelled: bool,
) -> OutputKind:
    """Tell probabilities, logits and a regressor's values apart. A `labelled` model also gives a label."""
    last, unit, width = _last_step(operators or ()), _in_unit_range(values), values.shape[1]
    if width > 1:
        if unit and (last == "Sigmoid" or np.allclose(values.sum(axis=1), 1, atol=SUM_SLACK)):
            return "probabilities"
        # TreeEnsemble also stands for regressors, so only true labels show that its columns are classes.
        regressor = last in _REGRESSORS or (last == "TreeEnsemble" and not true_labels)
        return "value" if (regressor or _far_more(true_labels, width)) and not labelled else "logits"
    numeric = len(true_labels) > MAX_CLASSES or not np.isnan(as_numbers(true_labels)).any()
    if not labelled and ((len(true_labels) > 2 and numeric) or last in _REGRESSORS):
        return "value"
    if unit and (last in ("Sigmoid", "Softmax") or operators is None or len(true_labels) == 2):
        return "probabilities"
    return "logits" if labelled or len(true_labels) == 2 else "value"
