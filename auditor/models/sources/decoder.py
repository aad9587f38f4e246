"""From a model's raw outputs to its answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.models.oracle import Answers, Api
from auditor.models.sources.heads import one_head
from auditor.models.sources.protocol import Outputs, RowsRefused
from auditor.models.target import ModelOutput, OutputKind
from auditor.tables.sheets import positions


class UnknownClass(InputError):
    """The model answered with a label that is none of its known classes."""


@dataclass(frozen=True, kw_only=True)
class OutputDecoder:
    """Which outputs hold a model's label and scores, and what they mean. `infer_decoder` makes one."""

    kind: OutputKind
    """What the `scores` output holds, or `label` where there is none."""
    label: str | None = None
    scores: str | None = None
    classes: tuple[str, ...] = ()
    """As the model itself names them."""
    weights: NDArray[np.float64] | None = None
    """Turns raw scores into one for each class that is higher the likelier the class is."""
    confidence: bool = False
    """The one column of scores is the probability of the label that was given, whichever that is."""
    head: tuple[int, int] | None = None
    """Where the model predicts several labels: which to read, and of how many."""
    stated: ModelOutput
    """What the target says of the output."""

    @property
    def api(self) -> Api:
        """What a client gets who sees all that the model gives."""
        if self.kind == "value":
            return Api("value")
        return Api("probabilities" if self.scores else "label", self.classes)

    def answers(self, outputs: Outputs) -> Answers:
        """Return the predictions, and the probabilities where the model has scores."""
        outputs = one_head(outputs, *self.head) if self.head else outputs
        if self.scores is None:
            return Answers(self._labels(outputs))
        scores = stated_column(outputs.arrays[self.scores], self.stated).astype(float)
        require_finite(Outputs({self.scores: scores}))
        if self.kind == "value":
            return Answers(scores[:, 0])
        if self.confidence:
            given = self._labels(outputs)[:, None] == np.arange(len(self.classes))
            scores = np.where(given, scores, (1 - scores) / (len(self.classes) - 1))
        probabilities = _probabilities(scores if self.weights is None else scores @ self.weights, self.kind)
        if self.stated.threshold:
            return Answers((probabilities[:, 1] >= self.stated.threshold).astype(np.int64), probabilities)
        return Answers(self._labels(outputs) if self.label else probabilities.argmax(axis=1), probabilities)

    def threshold(self, outputs: Outputs) -> float:
        """Return the probability from which the second of two classes is answered.

        Where the target states none, these outputs may show one that is applied inside the model.
        """
        answers = self.answers(outputs)
        if self.stated.threshold or answers.probabilities is None or len(self.classes) != 2:
            return self.stated.threshold or 0.5
        scores, flagged = answers.probabilities[:, 1], answers.predictions == 1
        below, above = scores[~flagged].max(initial=0), scores[flagged].min(initial=1)
        return 0.5 if below >= above or below <= 0.5 <= above else float(below + above) / 2

    def _labels(self, outputs: Outputs) -> NDArray[np.int64]:
        labels = outputs.arrays[self.label or ""]
        require_finite(Outputs({"label": labels}))
        index, distinct = pd.factorize((labels if self.scores else stated_column(labels, self.stated))[:, 0])
        places = positions(map(str, distinct), self.classes)
        if (places < 0).any():
            cause = "the model answered with a class that it had not given before; list all its classes here"
            raise UnknownClass(Problem(cause, key=("classes",)))
        return places[index]


def require_finite(outputs: Outputs) -> None:
    """Raise `RowsRefused` if any row's outputs hold NaN or infinity."""
    if outputs.unanswered.any():
        raise RowsRefused("the model returns NaN or infinity", "it does so within the statistics' range")


def output_error(message: str) -> InputError:
    """Return an error that points to the target's `output` key."""
    return InputError(Problem(message, key=("output",)))


def stated_column(output: NDArray[Any], stated: ModelOutput) -> NDArray[Any]:
    """Return the column that `output.column` names, or else all columns."""
    if stated.column is None:
        return output
    if stated.column >= output.shape[1]:
        cause = f"there is no column {stated.column}: the output has {output.shape[1]}, counted from 0"
        raise output_error(cause)
    return output[:, [stated.column]]


def _probabilities(scores: NDArray[np.float64], kind: OutputKind) -> NDArray[np.float64]:
    """Return one probability for each class. A single column belongs to the second of two classes."""
    from scipy.special import softmax

    if kind == "probabilities":
        shares = scores.clip(0, 1)
        if shares.shape[1] == 1:
            return np.column_stack([1 - shares, shares])
        # Dividing by a sum that is 1 but for rounding would blur a forest's exact votes.
        total = shares.sum(axis=1, keepdims=True)
        return shares if np.allclose(total, 1, atol=1e-5) else (shares + 1e-300) / (total + 1e-300)
    logits = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    return np.asarray(softmax(logits, axis=1))
