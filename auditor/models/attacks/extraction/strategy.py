"""What every extraction strategy takes and gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.features import Rows, Statistics
from auditor.models.oracle import Answers, Api, Oracle

Array = NDArray[Any]

Substitute = Callable[[Rows], Array]
"""Predicts class indices, or a regressor's values."""

Copies = dict[int, list[Substitute]]
"""For each budget, one substitute for each attacker."""

Extract = Callable[[Sequence[Oracle], Statistics, Sequence[int], np.random.Generator], Copies]
"""Each oracle serves one attacker. Budgets ascend, and the last one's copies do not depend on the others."""


def targets(answers: Answers, api: Api) -> Array:
    """Answers as columns to learn: probabilities, one-hot labels, or a regressor's values."""
    if not api.classes:
        return answers.predictions[:, None]
    labels: Array = np.eye(len(api.classes))[answers.predictions.astype(int)]
    if answers.probabilities is None:
        return labels
    # The label breaks ties that rounding leaves, and stands in where all classes round to zero.
    tied = (answers.probabilities == answers.probabilities.max(axis=1, keepdims=True)).sum(axis=1) > 1
    step = 0.0 if api.decimals is None else 0.5 * 10.0**-api.decimals
    shares: Array = answers.probabilities.clip(0, 1) + step * labels * tied[:, None]
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def decide(outputs: Array, api: Api) -> Array:
    return np.asarray(outputs.argmax(axis=-1) if api.classes else outputs[..., 0])
