"""Outputs of an endpoint that tell a client more than the answer which the attacks read."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from auditor.models.oracle import Answers
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.sources.protocol import Outputs

MAX_OUT_OF_ORDER = 0.01
"""The share of rows that single precision may put out of order, by making two answers equal."""
MIN_RELATED = 0.5
"""The rank correlation from which an output counts as a form of the same prediction. A rule of thumb."""


def unread_outputs(outputs: Outputs, decoder: OutputDecoder) -> dict[str, bool]:
    """Return the outputs whose numbers do not follow from the answer, and whether each is related to it.

    A logit beside its probability follows from it. A score beside its label does not, and is related.
    """
    answers = decoder.answers(outputs)
    read = _columns(answers)
    whole = (decoder.label, decoder.scores) if decoder.stated.column is None else ()
    found = {}
    for name, array in outputs.arrays.items():
        if name in whole or array.dtype.kind not in "fiu" or _are_logits(array, answers):
            continue
        if new := [column for column in array.T if not any(_follows(column, each) for each in read)]:
            ranks = pd.DataFrame(np.column_stack([*read, *new])).rank().corr().to_numpy()
            found[name] = bool((abs(ranks[: len(read), len(read) :]) >= MIN_RELATED).any())
    return found


def _columns(answers: Answers) -> list[NDArray[Any]]:
    """Return the prediction, each class's probability and the highest of them."""
    scores = answers.probabilities
    return [answers.predictions, *([] if scores is None else [*scores.T, scores.max(axis=1)])]


def _are_logits(array: NDArray[Any], answers: Answers) -> bool:
    scores = answers.probabilities
    return scores is not None and array.shape == scores.shape and np.allclose(softmax(array, 1), scores, 1e-4)


def _follows(column: NDArray[Any], read: NDArray[Any]) -> bool:
    """Tell whether a column only rises, or only falls, with another. One that breaks its ties does both."""
    steps = np.diff(column[np.argsort(read, kind="stable")].astype(float))
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= MAX_OUT_OF_ORDER * len(column))
