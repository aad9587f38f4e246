"""What a model's outputs are, told from how they behave and what computes them; never from their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.core.documents import suggestion
from auditor.models.data.rows import as_numbers
from auditor.models.sources.classes import MAX_CLASSES, classes_of_labels, seen_labels, with_classes
from auditor.models.sources.onnx.graph import RESHAPING
from auditor.models.sources.onnx.runtime import Arrays
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.reading import Reading, chosen, unclear
from auditor.models.target import ModelOutput

SLACK = 2e-3
"""A forest's probabilities fall just outside 0 to 1, and half-precision ones barely add up."""

_DECIDING = {"ArgMax", "Greater", "GreaterOrEqual", "Less", "Round", "Sign", "Where"}
_REGRESSORS = {"LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor"}


def interpret(outputs: Arrays, predictor: Predictor, stated: ModelOutput, truths: Sequence[str]) -> Reading:
    """`truths` are the distinct true answers, as far as the target knows any."""
    label, scores = _roles(outputs, predictor, stated, truths)
    if scores is None:
        seen = seen_labels(chosen(outputs[label or ""], stated))
        counted = "ArgMax" in predictor.operators.get(label or "", ())
        reading = Reading(
            kind="label",
            label=label,
            classes=classes_of_labels(seen, predictor, truths, counted),
            stated=stated,
        )
    else:
        values = chosen(outputs[scores], stated).astype(float)
        kind = stated.kind or _kind(values, predictor.operators.get(scores), truths, labelled=bool(label))
        reading = Reading(kind=kind, label=label, scores=scores, stated=stated)
        if kind == "value" and values.shape[1] > 1:
            raise unclear(
                f"the model predicts {values.shape[1]} values; choose one with `output: {{column: 0}}`"
            )
        if kind == "probabilities" and not _in_unit_range(values):
            raise unclear("these are not probabilities: some lie outside 0 to 1")
        if kind != "value":
            reading = with_classes(reading, outputs, values, predictor.class_lists)
    if stated.threshold and (len(reading.classes) != 2 or not reading.scores):
        raise unclear("a threshold needs a model with scores for two classes")
    return reading


def _roles(
    outputs: Arrays, predictor: Predictor, stated: ModelOutput, truths: Sequence[str]
) -> tuple[str | None, str | None]:
    """The outputs that hold the label and the scores."""
    if not outputs:
        raise unclear("no output of the model has one answer for each row")
    if stated.name and stated.name not in outputs:
        raise unclear(f"the model has no output '{stated.name}'; {suggestion(stated.name, list(outputs))}")
    labels = [n for n, o in outputs.items() if _is_label(o, predictor.operators.get(n, ()), truths)]
    scores = [n for n, o in outputs.items() if n not in labels and o.dtype.kind in "fiu"]
    if stated.kind == "label" or (stated.name in labels and not stated.kind):
        return _only([stated.name] if stated.name else labels or list(outputs)), None
    if stated.name or (stated.kind and not scores):
        scores = [stated.name] if stated.name else [n for n in labels if outputs[n].dtype.kind in "fiub"]
    labels = [name for name in labels if name not in scores and stated.kind != "value"]
    if not scores and not stated.kind:
        return _only(labels), None
    if len(scores) > 1:
        # Beside logits or an embedding, the probabilities; among integers, such as leaves, the numbers.
        scores = [n for n in scores if outputs[n].dtype.kind == "f"] or scores
        likely = [
            n
            for n in scores
            if _kind(outputs[n], predictor.operators.get(n), truths, labelled=bool(labels)) == "probabilities"
        ]
        scores = likely if likely and stated.kind in (None, "probabilities") else scores
    return (labels[0] if labels else None), _only(scores)


def _only(names: Sequence[str]) -> str:
    if len(names) != 1:
        choices = f"one of {', '.join(names)}" if names else "it, and its `kind`"
        raise unclear(f"cannot tell which output holds the answer; give as `name` {choices}")
    return names[0]


def _is_label(output: NDArray[Any], operators: Sequence[str], truths: Sequence[str]) -> bool:
    if output.shape[1] > 1:
        return False
    if output.dtype.kind not in "fiu":
        return True
    distinct = np.unique(output)
    if len(distinct) > MAX_CLASSES or (distinct != distinct.round()).any():
        return False
    if output.dtype.kind != "f":
        # A function that returns many different integers may be counting something.
        return bool(operators) or len(distinct) <= 50 or 0 < len(truths) <= 200
    # Whole numbers may also be a saturated sigmoid, or the leaves of a regression tree.
    return len(distinct) <= 20 and (not operators or _last_step(operators) in _DECIDING)


def _last_step(operators: Sequence[str]) -> str | None:
    return next((name for name in reversed(operators) if name not in RESHAPING), None)


def _in_unit_range(values: NDArray[np.float64]) -> bool:
    return bool(((values > -SLACK) & (values < 1 + SLACK)).all())


def _kind(
    values: NDArray[np.float64], operators: Sequence[str] | None, truths: Sequence[str], *, labelled: bool
) -> str:
    last, unit = _last_step(operators or ()), _in_unit_range(values)
    if values.shape[1] > 1:
        if unit and (last == "Sigmoid" or np.allclose(values.sum(axis=1), 1, atol=0.02)):
            return "probabilities"
        regresses = last in _REGRESSORS or len(truths) > 3 * values.shape[1] + 10
        return "value" if regresses and not labelled else "logits"
    numeric = len(truths) > MAX_CLASSES or not np.isnan(as_numbers(truths)).any()
    if not labelled and ((len(truths) > 2 and numeric) or last in _REGRESSORS):
        return "value"
    if unit and (last in ("Sigmoid", "Softmax") or operators is None or len(truths) == 2):
        return "probabilities"
    return "logits" if labelled or len(truths) == 2 else "value"
