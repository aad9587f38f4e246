"""Trying labelled rows in other scales and column orders. None should beat those of training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.names import fold
from auditor.models.model import Model, balanced_sample
from auditor.models.oracle import Answers
from auditor.models.sources.decoder import UnknownClass
from auditor.models.sources.encoders import InputColumn, Matrix
from auditor.models.sources.protocol import RowsRefused
from auditor.stats.roc import share_below

SCREENING_ROWS = 200
TESTING_ROWS = 2000
MAX_PERTURBATIONS = 250
FINALISTS = 6
"""So many of the perturbations that did best on the screening rows are tested on all rows."""
MIN_Z = 3.3
"""One-sided, p < 0.0005: the finalists were picked from many."""

Change = Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Perturbation:
    """Another way to feed the model, with the words that describe it in the report."""

    description: str
    change: Change


class Gain(NamedTuple):
    """How much better the answers get, and by how many standard errors."""

    size: float
    z: float


@dataclass(frozen=True)
class LabelledSample:
    """Labelled rows as the model is fed them now."""

    model: Model
    matrix: Matrix
    labels: NDArray[Any]

    def gain(self, change: Change, rows: int = TESTING_ROWS) -> Gain:
        """Return the gain from a change, on the first `rows` rows. It is -inf if the model refuses them."""
        matrix, labels = self.matrix[:rows], self.labels[:rows]
        before = answer_matrix(self.model, matrix)
        try:
            return compare(before, answer_matrix(self.model, change(matrix)), labels)
        except (RowsRefused, UnknownClass):
            return Gain(-np.inf, -np.inf)


def compare(before: Answers, after: Answers, labels: NDArray[Any]) -> Gain:
    """Return how much better the second answers rank these rows: in AUC, or in a regressor's rank error."""
    gains = row_scores(after, labels) - row_scores(before, labels)
    return Gain(float(gains.mean()), float(gains.mean() / (standard_error(gains, labels) + 1e-12)))


def labelled_sample(model: Model) -> LabelledSample | None:
    """Return a class-balanced sample of the training rows, or else of the holdout; None without labels."""
    examples = model.training or model.holdout
    if examples is None or examples.labels is None:
        return None
    chosen = balanced_sample(examples, min(TESTING_ROWS, model.allowance.sample))
    return LabelledSample(model, model.predictor.encoder.to_matrix(chosen.rows), np.asarray(chosen.labels))


def answer_matrix(model: Model, matrix: Matrix) -> Answers:
    """Return the model's answers to rows that are already encoded."""
    return model.decoder.answers(model.predictor.source.run(model.predictor.encoder.to_feeds(matrix)))


def better_perturbation(
    sample: LabelledSample, candidates: Iterator[Perturbation], min_gain: float
) -> Perturbation | None:
    """Return the perturbation that gains most, if that is significant and at least `min_gain`."""
    # Screening may send as many rows as two samples, and the finalists as many as one.
    allowed = sample.model.allowance.sample
    rows = min(SCREENING_ROWS, allowed // 5)
    tried = list(islice(candidates, min(MAX_PERTURBATIONS, 2 * allowed // rows)))
    screened = [sample.gain(each.change, rows).size for each in tried]
    best_first = np.argsort(np.negative(screened), kind="stable")
    finalists = best_first[: min(FINALISTS, allowed // len(sample.labels))]
    gains = {tried[at]: sample.gain(tried[at].change) for at in finalists if screened[at] > 0}
    winners = {each: gain.size for each, gain in gains.items() if gain.size >= min_gain and gain.z >= MIN_Z}
    return max(winners, key=winners.__getitem__, default=None)


def perturbations(
    matrix: Matrix, columns: Sequence[InputColumn], file_orders: Sequence[Sequence[str]]
) -> Iterator[Perturbation]:
    """Yield what would undo the commonest mistakes: no scaling, another order, and two columns swapped."""
    numeric = [at for at, column in enumerate(columns) if column.numeric]
    positional = [at for at, column in enumerate(columns) if column.positional]
    if numeric:
        yield Perturbation("with its numbers standardised", standardiser(matrix, numeric))
    for order in file_orders:
        rank = {fold(name): at for at, name in enumerate(order)}
        moved = sorted(positional, key=lambda at: rank.get(fold(columns[at].feature), 0))
        if moved != positional:
            change = partial(_move, positional, moved)
            yield Perturbation("with its columns in the order of the data file", change)
    yield from _swaps(columns, [at for at in positional if at in numeric])


def standardiser(matrix: Matrix, chosen: Sequence[int]) -> Change:
    """Return the change that gives the chosen columns of `matrix` mean 0 and standard deviation 1."""
    values = np.ma.masked_invalid(matrix[:, chosen])
    center, scale = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    center[chosen], scale[chosen] = values.mean(axis=0).filled(0), values.std(axis=0).filled(1)
    return lambda given: (given - center) / np.where(scale > 0, scale, 1)


def _move(places: Sequence[int], sources: Sequence[int], matrix: Matrix) -> Matrix:
    moved = matrix.copy()
    moved[:, places] = matrix[:, sources]
    return moved


def _swaps(columns: Sequence[InputColumn], among: Sequence[int]) -> Iterator[Perturbation]:
    """Yield swaps of two columns of one tensor, adjacent columns first."""
    for distance in range(1, len(among)):
        for one, other in zip(among, among[distance:], strict=False):
            if columns[one].tensor == columns[other].tensor:
                description = f"with '{columns[one].feature}' and '{columns[other].feature}' swapped"
                yield Perturbation(description, partial(_move, [one, other], [other, one]))


def row_scores(answers: Answers, labels: NDArray[Any]) -> Matrix:
    """Score each row by ranks alone, which no threshold or transform of the label moves.

    A classifier's scores average to its AUC. A regressor's average to 0 at best, and to -1 by chance.
    """
    if labels.dtype.kind == "f":
        guessed, true = (pd.Series(each).rank(pct=True).to_numpy() for each in (answers.predictions, labels))
        rising, falling = abs(guessed - true), abs(1 - guessed - true)
        return np.asarray(-3 * (rising if rising.sum() <= falling.sum() else falling))
    placements = np.full(len(labels), 0.5)
    for label in np.unique(labels):
        own = labels == label
        if answers.probabilities is None:
            scores = (answers.predictions == label).astype(float)
        else:  # the odds keep apart probabilities that round to 1
            rest = np.delete(answers.probabilities, label, axis=1).sum(axis=1)
            scores = answers.probabilities[:, label] / (rest + 1e-300)
        if not own.all():
            placements[own] = share_below(scores[own], scores[~own])
    return placements


def standard_error(gains: Matrix, labels: NDArray[Any]) -> float:
    """Return the standard error of the mean gain. For two classes it is that of DeLong et al. (1988)."""
    if labels.dtype.kind == "f":
        return float(gains.std() / np.sqrt(len(gains)))
    classes = pd.Series(gains).groupby(labels)
    weights = (2 * classes.size() / len(gains)).clip(2 / classes.ngroups, 1)
    return float(np.sqrt((weights**2 * classes.var(ddof=0) / classes.size()).sum()))
