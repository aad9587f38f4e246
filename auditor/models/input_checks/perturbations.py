"""Feeding labelled rows in other scales and orders: none beats the one that a model was trained on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from auditor.core.errors import InputError
from auditor.models.model import Examples, taking_turns
from auditor.models.oracle import Answers
from auditor.models.sources.predictor import Column, Matrix
from auditor.tables.layout import fold

SCREENING_ROWS = 200
TESTING_ROWS = 2000
MAX_FEEDS = 250
FINALISTS = 6
MIN_Z = 3.3
RESCALING_GAIN = 0.05
"""A model that was trained on unscaled numbers, and badly, does a little better with one of them tamed."""


@dataclass(frozen=True)
class Feed:
    description: str
    change: Callable[[Matrix], Matrix]
    min_gain: float = 0


@dataclass(frozen=True)
class Trial:
    """Labelled rows as the model is fed them now."""

    matrix: Matrix
    labels: np.ndarray
    answer: Callable[[Matrix], Answers]

    def merits(self, feed: Feed | None, rows: int) -> Matrix | None:
        """None where the model cannot take the feed."""
        matrix = self.matrix[:rows]
        try:
            return _merits(self.answer(feed.change(matrix) if feed else matrix), self.labels[:rows])
        except InputError:
            return None

    def gain(self, feed: Feed) -> tuple[float, float]:
        """How much better the answers get, and by how many standard errors."""
        before, after = self.merits(None, TESTING_ROWS), self.merits(feed, TESTING_ROWS)
        if before is None or after is None:
            return -np.inf, -np.inf
        gains = after - before
        error = _standard_error(gains, self.labels[:TESTING_ROWS])
        return float(gains.mean()), float(gains.mean() / (error + 1e-12))


def _standard_error(gains: Matrix, labels: np.ndarray) -> float:
    """DeLong's for two classes: a row counts by its own rank, and in the ranks of the other class's rows."""
    if labels.dtype.kind == "f":
        return float(gains.std() / np.sqrt(len(gains)))
    classes = pd.Series(gains).groupby(labels)
    weights = (2 * classes.size() / len(gains)).clip(2 / classes.ngroups, 1)
    return float(np.sqrt((weights**2 * classes.var(ddof=0) / classes.size()).sum()))


def balanced(examples: Examples) -> Examples:
    """The classes take turns, so that the first rows hold the rare ones too."""
    if examples.labels is None:
        return examples
    if examples.labels.dtype.kind == "f":
        return Examples(examples.rows[:TESTING_ROWS], examples.labels[:TESTING_ROWS])
    order = taking_turns(examples.labels)
    order = order[examples.labels[order] >= 0][:TESTING_ROWS]
    return Examples(examples.rows[order], examples.labels[order])


def better_feed(trial: Trial, feeds: Iterator[Feed], min_gain: float) -> Feed | None:
    """`min_gain` is in AUC, or in a regressor's error as a share of the labels' spread."""
    now = trial.merits(None, TESTING_ROWS)
    best_possible = 1 if trial.labels.dtype.kind == "i" else 0
    if now is None or now.mean() > best_possible - min_gain:
        return None
    screened = [(feed, trial.merits(feed, SCREENING_ROWS)) for feed in islice(feeds, MAX_FEEDS)]
    ranked = sorted(
        (
            (feed.min_gain - merits.mean(), at)
            for at, (feed, merits) in enumerate(screened)
            if merits is not None
        )
    )
    finalists = [(*trial.gain(screened[at][0]), -at) for _, at in ranked[:FINALISTS]]
    winners = [
        (gain, at)
        for gain, z, at in finalists
        if gain >= max(min_gain, screened[-at][0].min_gain) and z >= MIN_Z
    ]
    return screened[-max(winners)[1]][0] if winners else None


def _merits(answers: Answers, labels: np.ndarray) -> Matrix:
    """One for each row. A classifier's average to its AUC, which no threshold or class weight moves."""
    if labels.dtype.kind == "f":
        return np.asarray(
            -np.abs(answers.predictions - labels) / (np.abs(labels - labels.mean()).mean() or 1)
        )
    merits = np.full(len(labels), 0.5)
    for label in np.unique(labels):
        own = labels == label
        if answers.probabilities is None:
            scores = (answers.predictions == label).astype(float)
        else:  # the odds keep apart probabilities that round to 1
            rest = np.delete(answers.probabilities, label, axis=1).sum(axis=1)
            scores = answers.probabilities[:, label] / (rest + 1e-300)
        if (others := np.sort(scores[~own])).size:
            below = others.searchsorted(scores[own], "left") + others.searchsorted(scores[own], "right")
            merits[own] = below / (2 * others.size)
    return merits


def other_feeds(matrix: Matrix, columns: Sequence[Column], orders: Sequence[Sequence[str]]) -> Iterator[Feed]:
    """The commonest mistakes first. `orders` are those of the columns in the data files."""
    measured = [at for at, column in enumerate(columns) if column.measured]
    shared = [at for at, column in enumerate(columns) if column.positional]
    if measured:
        yield Feed("with its numbers standardised", standardiser(matrix, measured))
        yield Feed("with its numbers scaled from 0 to 1", standardiser(matrix, measured, by_range=True))
    if len(shared) > len(measured):
        yield Feed("with all its columns standardised", standardiser(matrix, shared))
    if any((column.center, column.scale) != (0, 1) for column in columns):
        centers, scales = np.array([(column.center, column.scale) for column in columns]).T
        yield Feed("without the centres and scales of `inputs`", lambda values: values * scales + centers)
    for order in orders:
        rank = {fold(name): at for at, name in enumerate(order)}
        moved = sorted(shared, key=lambda at: rank.get(fold(columns[at].feature), 0))
        yield Feed("with its columns in the order of the data file", partial(_moved, shared, moved))
    yield Feed(
        "with its columns in alphabetical order",
        partial(_moved, shared, sorted(shared, key=lambda at: columns[at].feature)),
    )
    yield Feed("with its columns in reverse order", partial(_moved, shared, shared[::-1]))
    yield Feed(
        "with its numbers first", partial(_moved, shared, sorted(shared, key=lambda at: at not in measured))
    )
    yield Feed(
        "with its categories first", partial(_moved, shared, sorted(shared, key=lambda at: at in measured))
    )
    for step in (1, -1):
        yield Feed("with its columns shifted by one", partial(_moved, shared, np.roll(shared, step).tolist()))
    for at in measured[: MAX_FEEDS // 6]:
        yield Feed(f"with '{columns[at].feature}' standardised", standardiser(matrix, [at]), RESCALING_GAIN)
        for factor in (0.01, 100):
            factors = np.where(np.arange(len(columns)) == at, factor, 1)
            yield Feed(
                f"with '{columns[at].feature}' on another scale",
                partial(np.multiply, factors),
                RESCALING_GAIN,
            )
    yield from _swaps(columns, [at for at in shared if at in measured])
    yield from _swaps(columns, shared, besides=measured)


def standardiser(
    matrix: Matrix, chosen: Sequence[int], *, by_range: bool = False
) -> Callable[[Matrix], Matrix]:
    values = np.ma.masked_invalid(matrix[:, chosen])
    center, scale = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    center[chosen] = (values.min(axis=0) if by_range else values.mean(axis=0)).filled(0)
    scale[chosen] = (values.ptp(axis=0) if by_range else values.std(axis=0)).filled(1)
    return lambda given: (given - center) / np.where(scale > 0, scale, 1)


def _moved(places: Sequence[int], sources: Sequence[int], matrix: Matrix) -> Matrix:
    moved = matrix.copy()
    moved[:, places] = matrix[:, sources]
    return moved


def _swaps(columns: Sequence[Column], among: Sequence[int], besides: Sequence[int] = ()) -> Iterator[Feed]:
    """Neighbours first."""
    for distance in range(1, len(among)):
        for one, other in zip(among, among[distance:], strict=False):
            if columns[one].tensor == columns[other].tensor and not (one in besides and other in besides):
                names = dict.fromkeys(f"'{columns[at].feature}'" for at in (one, other))
                what = " and ".join(names) if len(names) > 1 else f"two categories of {next(iter(names))}"
                yield Feed(f"with {what} in each other's place", partial(_moved, [one, other], [other, one]))
