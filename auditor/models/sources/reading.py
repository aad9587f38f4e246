"""From a model's raw outputs to its answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.models.oracle import Answers, Api
from auditor.models.sources.onnx.runtime import Arrays, Refused
from auditor.models.target import ModelOutput
from auditor.tables.sheets import positions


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
        scores = chosen(outputs[self.scores], self.stated).astype(float)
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
        index, distinct = pd.factorize((labels if self.scores else chosen(labels, self.stated))[:, 0])
        places = positions(map(str, distinct), self.classes)
        if (places < 0).any():
            raise InputError(
                Problem("the model gave a class that it had not given before; list all", key=("classes",))
            )
        return places[index]


def unanswered(outputs: Arrays) -> NDArray[np.bool_]:
    """The rows with NaN or infinity; but log(0) is a fair score beside a finite one."""
    failed = [
        ~np.isfinite(o.max(axis=1)) if o.dtype.kind == "f" else pd.isna(o).any(axis=1)
        for o in outputs.values()
    ]
    return np.asarray(np.any(failed, axis=0))


def check_finite(outputs: Arrays) -> None:
    if unanswered(outputs).any():
        cause = "the model returns NaN or infinity for rows like those that the statistics describe"
        raise Refused(Problem(cause, key=("model",)))


def unclear(message: str) -> InputError:
    return InputError(Problem(message, key=("output",)))


def chosen(output: NDArray[Any], stated: ModelOutput) -> NDArray[Any]:
    if stated.column is not None and stated.column >= output.shape[1]:
        raise unclear(f"there is no column {stated.column}: the output has {output.shape[1]}, counted from 0")
    return output if stated.column is None else output[:, [stated.column]]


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
