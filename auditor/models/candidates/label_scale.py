"""The scale on which a regressor answers, which may be a monotone function of the label in the files."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats

LabelScale = Callable[[Floats], Floats]

USUAL: tuple[LabelScale, ...] = (np.positive, np.log, np.log1p, np.log10, np.sqrt)
SLACK = 1.25
"""A usual transform is taken if its squared error is at most this many times that of a fitted map."""
MAX_KNOTS, ROWS_PER_KNOT = 64, 8
"""A map with a knot for most rows would itself memorise them."""
EXACT = 0.2
"""A map of the members alone is taken if it leaves them only this share of the other map's median error."""
MIN_SLOPE = 0.05
"""Answers that say next to nothing of the labels would otherwise stretch a map without bound."""


@dataclass(frozen=True)
class _Interpolation:
    labels: tuple[float, ...]
    answers: tuple[float, ...]

    def __call__(self, labels: Floats) -> Floats:
        return np.interp(labels, self.labels, self.answers)


def find_label_scale(labels: Floats, answers: Floats, member: NDArray[np.bool_]) -> LabelScale:
    """Return the map from labels to the scale of the answers.

    A usual transform is exact, so it is preferred. Otherwise the map has the shape that matches the quantiles
    of both, stretched so that the answers are unbiased for the mapped labels.
    """
    if not answers.std() or not labels.std():
        return USUAL[0]
    shape = _quantile_map(labels, answers)
    slope, offset = np.polyfit(answers, shape(labels), 1)
    fitted = _Interpolation(shape.labels, tuple((np.array(shape.answers) - offset) / max(slope, MIN_SLOPE)))

    def unexplained(scale: LabelScale) -> float:
        with np.errstate(all="ignore"):
            scaled = scale(labels)
            return float(np.nan_to_num(np.mean((scaled - answers) ** 2) / scaled.var(), nan=np.inf))

    if unexplained(usual := min(USUAL, key=unexplained)) <= SLACK * unexplained(fitted):
        return usual
    # A model that repeats its members' labels draws the true map through them.
    exact = _quantile_map(labels[member], answers[member])
    errors = [np.median(abs(scale(labels) - answers)[member]) for scale in (exact, fitted)]
    return exact if errors[0] < EXACT * errors[1] else fitted


def _quantile_map(labels: Floats, answers: Floats) -> _Interpolation:
    from scipy.stats import norm, rankdata

    ranks, count = rankdata(labels), len(labels)
    rising = np.mean((ranks - ranks.mean()) * rankdata(answers)) >= 0
    # Evenly spaced on the normal scale, so that long tails get their share of knots.
    spaced = np.linspace(-1, 1, min(MAX_KNOTS, count // ROWS_PER_KNOT)) * norm.isf(0.5 / count)
    rows = np.argsort(labels)[(norm.cdf(spaced) * count).astype(int)]
    knots, first = np.unique(labels[rows], return_index=True)
    ordered = np.sort(answers)[:: 1 if rising else -1]
    return _Interpolation(tuple(knots), tuple(ordered[ranks[rows[first]].astype(int) - 1]))
