"""Matching rows to values by what is read together, for a mapping that is wholly secret.

Rows and values each get a vector from their own side's baskets. A soft matching starts from how often and
when each is read. Each round then favours the pairs whose neighbours are matched, a little more sharply.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.guesses import TOP, falling
from auditor.traces.attacks.hash_inversion.logs import (
    Dense,
    Log,
    alike_in_frequency,
    alike_in_time,
    crowding,
    unit,
)
from auditor.traces.attacks.hash_inversion.vectors import vectors

MIN_READS = 3
"""An item that is read less often has no pattern to match."""
VALUES_PER_ROW = 3
SHARPNESS = (1.5, 40)
"""Of the first and the last round. A sharp start would lock in the first, poor matches."""
HINTED_SHARPNESS = 25


@dataclass(frozen=True)
class MatchingProblem:
    """The commonest rows and values. A plan gives each row a probability for each value."""

    rows: Ints
    values: Ints
    truncated: bool
    """Items were left out for the sake of time."""
    start: Dense
    """The log likelihood of each pair before any is matched."""
    weights: Dense
    """A row that holds several values looks like the commonest of them, which is also the one to guess."""
    of_rows: Dense
    of_values: Dense
    signs: Dense
    """Of the rows' dimensions times those of the values'."""


def puzzle_of(known: Log, seen: Log, limit: int, rng: np.random.Generator) -> MatchingProblem | None:
    rows = _commonest(seen, rng)
    values = _commonest(known, rng)[: VALUES_PER_ROW * len(rows)]
    if min(len(rows), len(values)) < 2:
        return None
    truncated, rows, values = max(len(rows), len(values)) > limit, rows[:limit], values[:limit]
    start = alike_in_frequency(known, values, seen, rows)
    if (in_time := alike_in_time(known, values, seen, rows)) is not None:
        start += in_time
    weights = (known.counts[values] / known.counts.max() + 1e-6).astype(np.float32) ** crowding(known, seen)
    (of_rows, row_signs), (of_values, value_signs) = vectors(seen, rows, rng), vectors(known, values, rng)
    return MatchingProblem(
        rows, values, truncated, start, weights, of_rows, of_values, np.outer(row_signs, value_signs)
    )


def solve(puzzle: MatchingProblem, limit: int) -> Ints:
    """Guesses for the puzzle's rows."""
    plan = _balanced(puzzle.start.copy(), puzzle.weights)
    rounds = int(np.clip(15 * limit / plan.size**0.5, 16, 50))  # a small puzzle can afford to cool slowly
    for sharpness in np.geomspace(*SHARPNESS, rounds if puzzle.signs.any() else 0):
        plan = _improved(puzzle, plan, float(sharpness))
    return _guesses(puzzle, plan)


def solve_with_hint(puzzle: MatchingProblem, holds: NDArray[np.bool_]) -> Ints:
    """The same for an attacker who is told which values some rows hold."""
    plan = holds * puzzle.weights
    plan /= np.maximum(plan.sum(axis=1, keepdims=True), 1e-12)
    return _guesses(puzzle, _improved(puzzle, plan, HINTED_SHARPNESS))


def _commonest(log: Log, rng: np.random.Generator) -> Ints:
    reads = np.bincount(log.item, minlength=len(log.counts)).astype(float)
    return falling(reads, rng)[: np.sum(reads >= MIN_READS)]


def _improved(puzzle: MatchingProblem, plan: Dense, sharpness: float) -> Dense:
    link = puzzle.signs * (puzzle.of_rows.T @ (plan @ puzzle.of_values))
    # Its singular vectors, in half the time of an SVD. Those on which the two sides agree count for more.
    squares, right = np.linalg.eigh(link.T.astype(float) @ link)
    trust = squares.clip(1e-12 * squares[-1] + 1e-30) ** 0.25
    left, right = link @ (right / trust).astype(np.float32), (right * trust).astype(np.float32)
    merit = (sharpness * unit(puzzle.of_rows @ left)) @ unit(puzzle.of_values @ right).T
    merit += puzzle.start
    return _balanced(merit, puzzle.weights)


def _balanced(merit: Dense, weights: Dense) -> Dense:
    """Sinkhorn's soft assignment, computed in place: no value is the favourite of many rows."""
    merit -= merit.max(axis=1, keepdims=True)
    plan = np.exp(np.maximum(merit, -30, out=merit), out=merit)  # smaller numbers are slow to multiply
    by_value: NDArray[Any] = np.ones(plan.shape[1], np.float32)
    for _ in range(6):
        by_value = 1 / (1 / (plan @ by_value) @ plan + np.float32(1e-6))
    plan *= by_value * weights
    plan /= plan.sum(axis=1, keepdims=True)
    return plan


def _guesses(puzzle: MatchingProblem, plan: Dense) -> Ints:
    top = np.argpartition(plan, -min(TOP, plan.shape[1]), axis=1)[:, -TOP:]
    best = puzzle.values[np.take_along_axis(top, np.argsort(-np.take_along_axis(plan, top, axis=1)), axis=1)]
    return np.pad(best, [(0, 0), (0, TOP - best.shape[1])], constant_values=-1)
