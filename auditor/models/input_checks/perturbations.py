"""Trying labelled rows in other scales and column orders. None should beat those of training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.names import fold
from auditor.models.model import Examples, Model, balanced_sample
from auditor.models.oracle import Answers
from auditor.models.sources.decoder import UnknownClass
from auditor.models.sources.encoders import InputColumn, Matrix
from auditor.models.sources.protocol import RowsRefused
from auditor.stats.roc import share_below

SCREENING_ROWS = 200
TESTING_ROWS = 2000
MAX_PERTURBATIONS = 1000
"""All swaps of 45 columns."""
FINALISTS = 6
"""So many of the perturbations that did best on the screening rows are tested on all rows."""
MIN_Z = 3.3
"""One-sided, p < 0.0005: the finalists were picked from many."""
MIN_LEAD = 1.5
"""Members must gain this many times what others do, since a change may also just sharpen all answers."""

Change = Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Perturbation:
    """Another way to feed the model, with the words that describe it in the report."""

    description: str
    change: Change


class Gain(NamedTuple):
    """How much better the answers get, with the standard error of that."""

    size: float
    error: float

    @property
    def z(self) -> float:
        """The gain in standard errors."""
        return self.size / (self.error + 1e-12)


@dataclass(frozen=True)
class LabelledSample:
    """Labelled rows as the model is fed them now."""

    model: Model
    matrix: Matrix
    labels: NDArray[Any]
    _answers: dict[int, Answers] = field(default_factory=dict)

    def gains(self, change: Change, rows: int = TESTING_ROWS) -> tuple[Gain, Gain]:
        """Return what a change gains on the first `rows` rows: in ranking, and in confidence.

        Both are -inf if the model refuses the changed rows.
        """
        matrix, labels = self.matrix[:rows], self.labels[:rows]
        if rows not in self._answers:
            self._answers[rows] = answer_matrix(self.model, matrix)
        try:
            before, after = self._answers[rows], answer_matrix(self.model, change(matrix))
        except (RowsRefused, UnknownClass):
            return Gain(-np.inf, 1), Gain(-np.inf, 1)
        ranking = compare(before, after, labels)
        if before.probabilities is None or after.probabilities is None:
            return ranking, ranking
        rise = (after.probabilities - before.probabilities)[np.arange(len(labels)), labels]
        return ranking, Gain(float(rise.mean()), float(rise.std() / np.sqrt(len(rise))))


def compare(before: Answers, after: Answers, labels: NDArray[Any]) -> Gain:
    """Return how much better the second answers rank these rows: in AUC, or in a regressor's rank error."""
    gains = row_scores(after, labels) - row_scores(before, labels)
    return Gain(float(gains.mean()), standard_error(gains, labels))


def labelled_sample(model: Model, examples: Examples | None) -> LabelledSample | None:
    """Return a class-balanced sample of these rows; None without labels."""
    if examples is None or examples.labels is None:
        return None
    chosen = balanced_sample(examples, min(TESTING_ROWS, model.allowance.sample))
    return LabelledSample(model, model.predictor.encoder.to_matrix(chosen.rows), np.asarray(chosen.labels))


def answer_matrix(model: Model, matrix: Matrix) -> Answers:
    """Return the model's answers to rows that are already encoded."""
    return model.decoder.answers(model.predictor.source.run(model.predictor.encoder.to_feeds(matrix)))


def better_perturbation(
    sample: LabelledSample, others: LabelledSample | None, candidates: Iterator[Perturbation], min_gain: float
) -> Perturbation | None:
    """Return the perturbation that gains most, if that is significant and at least `min_gain`.

    Any gain is enough if the `sample` is of members, and the model grows surer of them than of the `others`.
    That is memory which the present inputs hide, while the AUC may be near 1 either way.
    """
    # Screening may send as many rows as two samples, and the finalists as many as one.
    allowed = sample.model.allowance.sample
    rows = min(SCREENING_ROWS, allowed // 5)
    tried = list(islice(candidates, min(MAX_PERTURBATIONS, 2 * allowed // rows)))
    screened = np.array([[gain.size for gain in sample.gains(each.change, rows)] for each in tried])
    count, winners = min(FINALISTS, allowed // len(sample.labels)), {}
    by_kind = screened.T[: 2 if others else 1]
    for at in sorted(
        {at for own in by_kind for at in np.argsort(-own, kind="stable")[:count] if own[at] > 0}
    ):
        ranking, confidence = sample.gains(tried[at].change)
        if ranking.size >= min_gain and ranking.z >= MIN_Z:
            winners[tried[at]] = ranking.size
        elif others and ranking.size >= 0 and confidence.z >= MIN_Z:
            usual = others.gains(tried[at].change)[1]
            lead = Gain(
                confidence.size - MIN_LEAD * max(usual.size, 0), np.hypot(confidence.error, usual.error)
            )
            if lead.z >= MIN_Z:
                winners[tried[at]] = confidence.size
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
