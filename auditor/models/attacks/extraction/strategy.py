"""The signature of an extraction strategy, and the conversions of answers that all strategies use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Rows, Statistics
from auditor.models.oracle import Answers, Api, Oracle

Array = NDArray[Any]

Encode = Callable[[Rows], Array]
"""Turns raw rows into a learner's inputs."""

Substitute = Callable[[Rows], Answers]
"""A copy of the victim. It gives probabilities even where the victim's API shows labels alone."""

Copies = dict[int, list[Substitute]]
"""For each budget, one substitute for each attacker."""

Extract = Callable[[Sequence[Oracle], Statistics, Sequence[int], np.random.Generator], Copies]
"""Each oracle serves one attacker. Budgets ascend, and the last one's copies do not depend on the others."""


def concatenate_answers(batches: Sequence[Answers]) -> Answers:
    """Return several batches of answers as one."""
    shares = [batch.probabilities for batch in batches if batch.probabilities is not None]
    predictions: Array = np.concatenate([batch.predictions for batch in batches])
    return Answers(predictions, np.vstack(shares) if shares else None)


def training_targets(answers: Answers, api: Api) -> Array:
    """Return answers as columns to learn: probabilities, one-hot labels, or a regressor's values."""
    if not api.classes:
        return answers.predictions[:, None]
    labels: Array = answers.predictions[:, None] == np.arange(len(api.classes))
    if answers.probabilities is None:
        return labels.astype(float)
    shares = _align_with_labels(answers.probabilities.clip(0, 1), labels)
    # The label breaks ties that rounding leaves, and stands in where all classes round to zero.
    tied = (shares == shares.max(axis=1, keepdims=True)).sum(axis=1, keepdims=True) > 1
    shares = shares + labels * tied * (1e-9 if api.decimals is None else 0.5 * 10.0**-api.decimals)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _align_with_labels(shares: Array, labels: Array) -> Array:
    """Reweigh classes so that the likeliest is the label, for an API whose threshold is not one half."""
    for column in np.flatnonzero(labels[shares[labels] < shares.max(axis=1)].any(axis=0)):
        best_other = np.delete(shares, column, axis=1).max(axis=1)
        needed = np.log(best_other + 1e-12) - np.log(shares[:, column] + 1e-12)
        levels, level = np.unique(needed, return_inverse=True)
        best = np.bincount(level, np.where(labels[:, column], 1, -1)).cumsum().argmax()
        shares[:, column] *= np.exp(levels[best : best + 2].mean() + 1e-6)
    return shares


def to_answers(outputs: Array, api: Api) -> Answers:
    """Return a copy's answers, from its probabilities or from a regressor's one column of values."""
    return Answers(outputs.argmax(axis=1), outputs) if api.classes else Answers(outputs[:, 0])
