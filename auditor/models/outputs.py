"""What a model's outputs are, told from how they behave and what computes them; never from their names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem
from auditor.models.graph import RESHAPING
from auditor.models.oracle import Answers, Api
from auditor.models.predictor import Predictor
from auditor.models.runtime import Arrays, Refused
from auditor.models.sheets import positions, spelling
from auditor.models.target import ModelOutput

MAX_CLASSES = 1000
SLACK = 2e-3
"""A forest's probabilities fall just outside 0 to 1, and half-precision ones barely add up."""

_REGRESSORS = {"LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    kind: str
    """One of `ModelOutput.kind`: what the `scores` output holds, or `label` where there is none."""
    label: str | None = None
    scores: str | None = None
    classes: tuple[str, ...] = ()
    weights: NDArray[np.float64] | None = None
    """Turns raw scores into one for each class that is higher the likelier the class is."""
    stated: ModelOutput

    @property
    def api(self) -> Api:
        return (
            Api("value")
            if self.kind == "value"
            else Api("probabilities" if self.scores else "label", self.classes)
        )

    def answers(self, outputs: Arrays) -> Answers:
        if self.scores is None:
            return Answers(self._labels(outputs))
        scores = _chosen(outputs[self.scores], self.stated).astype(float)
        check_finite({self.scores: scores})
        if self.kind == "value":
            return Answers(scores[:, 0])
        probabilities = _probabilities(scores if self.weights is None else scores @ self.weights, self.kind)
        if self.stated.threshold:
            return Answers((probabilities[:, 1] >= self.stated.threshold).astype(np.int64), probabilities)
        return Answers(self._labels(outputs) if self.label else probabilities.argmax(axis=1), probabilities)

    def _labels(self, outputs: Arrays) -> NDArray[np.int64]:
        labels = outputs[self.label or ""]
        check_finite({"": labels})
        index, distinct = pd.factorize((labels if self.scores else _chosen(labels, self.stated))[:, 0])
        places = positions(map(str, distinct), self.classes)
        if (places < 0).any():
            raise InputError(
                Problem("the model gave a class that it had not given before; list all", key=("classes",))
            )
        return places[index]


def check_finite(outputs: Arrays) -> None:
    for output in outputs.values():
        # The logarithm of a zero probability is a fair score, beside a finite one.
        if pd.isna(output).any() or (output.dtype.kind == "f" and np.isinf(output.max(axis=1)).any()):
            raise Refused(
                Problem("the model returns NaN or infinity for a row that has all its values", key=("model",))
            )


def interpret(outputs: Arrays, predictor: Predictor, stated: ModelOutput, truths: Sequence[str]) -> Reading:
    """`truths` are the distinct true answers, as far as the target knows any."""
    label, scores = _roles(outputs, predictor, stated, truths)
    if scores is None:
        seen = _seen(_chosen(outputs[label or ""], stated))
        counted = "ArgMax" in predictor.operators.get(label or "", ())
        reading = Reading(
            kind="label",
            label=label,
            classes=_classes_of_labels(seen, predictor, truths, counted),
            stated=stated,
        )
    else:
        values = _chosen(outputs[scores], stated).astype(float)
        kind = stated.kind or _kind(values, predictor.operators.get(scores), truths, labelled=bool(label))
        reading = Reading(kind=kind, label=label, scores=scores, stated=stated)
        if kind == "value" and values.shape[1] > 1:
            raise _unclear(
                f"the model predicts {values.shape[1]} values; choose one with `output: {{column: 0}}`"
            )
        if kind == "probabilities" and not _in_unit_range(values):
            raise _unclear("these are not probabilities: some lie outside 0 to 1")
        if kind != "value":
            reading = _with_classes(reading, outputs, values, predictor.class_lists)
    if stated.threshold and (len(reading.classes) != 2 or not reading.scores):
        raise _unclear("a threshold needs a model with scores for two classes")
    return reading


def _unclear(message: str) -> InputError:
    return InputError(Problem(message, key=("output",)))


def _chosen(output: NDArray[Any], stated: ModelOutput) -> NDArray[Any]:
    if stated.column is not None and stated.column >= output.shape[1]:
        raise _unclear(
            f"there is no column {stated.column}: the output has {output.shape[1]}, counted from 0"
        )
    return output if stated.column is None else output[:, [stated.column]]


def _seen(labels: NDArray[Any]) -> list[str]:
    return [
        str(label).removesuffix(".0" if labels.dtype.kind == "f" else "")
        for label in np.sort(pd.unique(labels[:, 0]))
    ]


def _roles(
    outputs: Arrays, predictor: Predictor, stated: ModelOutput, truths: Sequence[str]
) -> tuple[str | None, str | None]:
    """The outputs that hold the label and the scores."""
    if not outputs:
        raise _unclear("no output of the model has one answer for each row")
    if stated.name and stated.name not in outputs:
        raise _unclear(f"the model has no output '{stated.name}'; {suggestion(stated.name, list(outputs))}")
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
        raise _unclear(f"cannot tell which output holds the answer; give as `name` {choices}")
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
        return bool(operators) or len(distinct) <= max(50, len(truths) * (len(truths) <= 200))
    # Whole numbers may also be a saturated sigmoid, or the leaves of a regression tree.
    last = _last_step(operators)
    return (
        len(distinct) <= 20
        and last not in {"Sigmoid", "Softmax", *_REGRESSORS}
        and (
            not operators or last in {"ArgMax", "Greater", "GreaterOrEqual", "Less", "Round", "Sign", "Where"}
        )
    )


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
    if not labelled and (len(truths) > 2 or last in _REGRESSORS):
        return "value"
    if unit and (last in ("Sigmoid", "Softmax") or operators is None or len(truths) == 2):
        return "probabilities"
    return "logits" if labelled or len(truths) == 2 else "value"


def _probabilities(scores: NDArray[np.float64], kind: str) -> NDArray[np.float64]:
    if kind == "probabilities":
        shares = scores.clip(0, 1)
        if shares.shape[1] == 1:
            return np.column_stack([1 - shares, shares])
        # Dividing by a sum that is 1 but for rounding would blur a forest's exact votes.
        total = shares.sum(axis=1, keepdims=True)
        return shares if np.allclose(total, 1, atol=1e-5) else (shares + 1e-300) / (total + 1e-300)
    logits = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _classes_of_labels(
    seen: list[str], predictor: Predictor, truths: Sequence[str], counted: bool
) -> tuple[str, ...]:
    if len(seen) > MAX_CLASSES:
        raise _unclear(f"the model gives more than the limit of {MAX_CLASSES:,} classes")
    for classes in (*predictor.class_lists, ("False", "True"), truths, ("0", "1")):
        if 1 < len(classes) <= MAX_CLASSES and (positions(seen, classes) >= 0).all():
            return tuple(classes)
    if all(label.isdecimal() and int(label) < MAX_CLASSES for label in seen) and (counted or "0" in seen):
        return tuple(map(str, range(max(int(seen[-1]) + 1, len(truths) * (len(truths) <= 50)))))
    return tuple(seen) if len(seen) > 1 else (*seen, "any other")


def _with_classes(
    reading: Reading, outputs: Arrays, values: NDArray[np.float64], class_lists: Sequence[tuple[str, ...]]
) -> Reading:
    """Names the columns, and checks that the scores speak for the label that the model gives."""
    width = values.shape[1]
    if width > MAX_CLASSES:
        raise _unclear(f"the model gives more than the limit of {MAX_CLASSES:,} classes")
    count = max(width, 2)
    plain = [
        tuple(map(str, range(count))),
        tuple(map(str, range(1, count + 1))),
        ("False", "True"),
        ("-1", "1"),
    ]
    if reading.label is None:
        return replace(reading, classes=next(c for c in (*class_lists, *plain) if len(c) == count))
    seen = _seen(outputs[reading.label])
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
        raise _unclear(f"{cause}; give as `name` the one that clients get")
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
