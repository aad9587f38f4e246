"""Match rows to values by what is read together, for a mapping that is wholly secret.

This is graph matching by deterministic annealing. Rows and values are embedded apart, as X and Y, each from
its own side's baskets. A soft assignment P of rows to values starts from S, the log likelihood of counts,
times and other tables' rows. Each iteration aligns the two spaces (as Procrustes does) and assigns again:

    C = X' P Y = U D V'
    P = Sinkhorn(exp(S + beta * cosine(X U D^(1/2), Y V D^(1/2))))

The inverse temperature beta grows geometrically. The constants were chosen on Online Retail, Complete Journey
and synthetic traces.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.embeddings import embed
from auditor.traces.attacks.hash_inversion.guesses import TOP, descending_order
from auditor.traces.attacks.hash_inversion.likelihoods import (
    AccessLog,
    collision_share,
    count_log_likelihood,
    covariate_log_likelihood,
    normalise_rows,
    time_log_likelihood,
)
from auditor.traces.attacks.sampling.subspace import Dense

MIN_READS = 3
"""An item that is read less often has no pattern to match."""
VALUES_PER_ROW = 3
"""Candidate values for each row, at most."""
INVERSE_TEMPERATURES = (1.5, 40)
"""Of the first and the last iteration. A cold start would lock in the first, poor matches."""
HINTED_INVERSE_TEMPERATURE = 25
"""For the one iteration that starts from true pairs."""
ITERATIONS = (16, 50)
"""The least and the most. A problem smaller than the limit can afford to cool more slowly."""
MATCHED_ITEMS = 2000
"""The usual limit on rows and values. Under a lower one, dimensions and iterations shrink too."""
DIMENSIONS = 160
SINKHORN_STEPS = 6
MIN_LOG_WEIGHT = -30
"""Smaller weights become denormal floats, which are slow to multiply."""


@dataclass(frozen=True)
class MatchingProblem:
    """The commonest rows and values, with all that the iterations need of them."""

    rows: Ints
    values: Ints
    truncated: bool
    """Items were left out for the sake of time."""
    start: Dense
    """The log likelihood of each pair before any is matched."""
    weights: Dense
    """Favours common values: a shared row looks like its commonest value, which is also the best guess."""
    row_vectors: Dense
    value_vectors: Dense
    signs: Dense
    """The outer product of the two embeddings' eigenvalue signs."""


def matching_problem(
    known: AccessLog, observed: AccessLog, limit: int, rng: np.random.Generator
) -> MatchingProblem | None:
    """Set up the matching of at most `limit` rows and values; None if there are too few to match."""
    rows = _commonest(observed, rng)
    values = _commonest(known, rng)[: VALUES_PER_ROW * len(rows)]
    if min(len(rows), len(values)) < 2:
        return None
    truncated, rows, values = max(len(rows), len(values)) > limit, rows[:limit], values[:limit]
    dimensions = math.ceil(DIMENSIONS * _effort(limit))
    start = count_log_likelihood(known, values, observed, rows)
    for log_likelihood in (time_log_likelihood, covariate_log_likelihood):
        if (evidence := log_likelihood(known, values, observed, rows)) is not None:
            start += evidence
    weights = (known.counts[values] / known.counts.max() + 1e-6).astype(np.float32) ** collision_share(
        known, observed
    )
    (row_vectors, row_signs), (value_vectors, value_signs) = (
        embed(observed, rows, dimensions, rng),
        embed(known, values, dimensions, rng),
    )
    return MatchingProblem(
        rows, values, truncated, start, weights, row_vectors, value_vectors, np.outer(row_signs, value_signs)
    )


def solve(problem: MatchingProblem, limit: int) -> Ints:
    """Return the best guesses for the problem's rows."""
    assignment = _sinkhorn(problem.start.copy(), problem.weights)
    iterations = np.clip((ITERATIONS[0] - 1) * limit / assignment.size**0.5, *ITERATIONS)
    iterations = int(iterations * _effort(limit) ** 0.5)
    for inverse_temperature in np.geomspace(*INVERSE_TEMPERATURES, iterations if problem.signs.any() else 0):
        assignment = _refine(problem, assignment, float(inverse_temperature))
    return _best_values(problem, assignment)


def solve_with_hint(problem: MatchingProblem, holds: NDArray[np.bool_]) -> Ints:
    """Return the guesses of an attacker who is told, in `holds`, the values of some rows."""
    assignment = holds * problem.weights
    assignment /= np.maximum(assignment.sum(axis=1, keepdims=True), 1e-12)
    return _best_values(problem, _refine(problem, assignment, HINTED_INVERSE_TEMPERATURE))


def _effort(limit: int) -> float:
    return min(limit / MATCHED_ITEMS, 1)


def _commonest(log: AccessLog, rng: np.random.Generator) -> Ints:
    """Return the items that are read often enough to match, commonest first."""
    reads = np.bincount(log.item, minlength=len(log.counts)).astype(float)
    return descending_order(reads, rng)[: np.sum(reads >= MIN_READS)]


def _refine(problem: MatchingProblem, assignment: Dense, inverse_temperature: float) -> Dense:
    """Run one iteration: align the embeddings under the assignment, and assign again."""
    cross = problem.signs * (problem.row_vectors.T @ (assignment @ problem.value_vectors))
    # The singular vectors of C, in half the time of an SVD.
    squares, right = np.linalg.eigh(cross.T.astype(float) @ cross)
    root_singular = squares.clip(1e-12 * squares[-1] + 1e-30) ** 0.25
    left, right = (
        cross @ (right / root_singular).astype(np.float32),
        (right * root_singular).astype(np.float32),
    )
    score = (inverse_temperature * normalise_rows(problem.row_vectors @ left)) @ normalise_rows(
        problem.value_vectors @ right
    ).T
    score += problem.start
    return _sinkhorn(score, problem.weights)


def _sinkhorn(score: Dense, weights: Dense) -> Dense:
    """Turn log scores, in place, into a soft assignment in which no value is the favourite of many rows."""
    score -= score.max(axis=1, keepdims=True)
    assignment = np.exp(np.maximum(score, MIN_LOG_WEIGHT, out=score), out=score)
    by_value: NDArray[Any] = np.ones(assignment.shape[1], np.float32)
    for _ in range(SINKHORN_STEPS):
        by_value = 1 / (1 / (assignment @ by_value) @ assignment + np.float32(1e-6))
    assignment *= by_value * weights
    assignment /= assignment.sum(axis=1, keepdims=True)
    return assignment


def _best_values(problem: MatchingProblem, assignment: Dense) -> Ints:
    top = np.argpartition(assignment, -min(TOP, assignment.shape[1]), axis=1)[:, -TOP:]
    best = problem.values[
        np.take_along_axis(top, np.argsort(-np.take_along_axis(assignment, top, axis=1)), axis=1)
    ]
    return np.pad(best, [(0, 0), (0, TOP - best.shape[1])], constant_values=-1)
