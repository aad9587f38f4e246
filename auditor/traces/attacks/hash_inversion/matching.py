"""Run the co-occurrence matching on several splits, and bound what a better search could find."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.core.measurements import Metric, Metrics
from auditor.core.threads import thread_map
from auditor.stats.intervals import Floats
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.cooccurrence import (
    MatchingProblem,
    matching_problem,
    solve,
    solve_with_hint,
)
from auditor.traces.attacks.hash_inversion.ground_truth import TruthSplit, guess_ranks
from auditor.traces.attacks.hash_inversion.guesses import by_hash, by_rank
from auditor.traces.attacks.hash_inversion.outcomes import Outcomes, ShiftHash

FIRST_REPEATS = 3
"""The other repeats are spared if these agree within AGREEMENT."""
AGREEMENT = 0.04
HINT_FOLDS = 3
MIN_REACH = 0.5
"""Below this reach, what was matched says too little of what was not."""


@dataclass(frozen=True)
class MatchingResult:
    """What the matching found, and how far a better search might get."""

    found: Outcomes
    hinted: Outcomes
    """What is found of each third of the rows by an attacker who is told the other two."""
    reach: float
    """The share of what the hash itself would reveal that lay within the limit on items."""


def match(
    splits: Sequence[TruthSplit], shift_hash: ShiftHash | None, limit: int, rng: np.random.Generator
) -> MatchingResult:
    """Match rows to values on each split, unaided and with a hint."""
    attempt = partial(_attempt, shift_hash, limit)
    tried = thread_map(attempt, splits, rng.spawn(FIRST_REPEATS))
    if np.ptp([shares[0, 1] for shares, *_ in tried]) >= AGREEMENT:
        tried += thread_map(attempt, splits[FIRST_REPEATS:], rng.spawn(len(splits)))
    shares, hinted, keys, reach = zip(*tried, strict=True)
    right = [key == shift_hash.key(splits[0].truth.table_row) for key in keys] if shift_hash else []
    return MatchingResult(Outcomes(list(shares), right), Outcomes(list(hinted)), float(np.mean(reach)))


def with_search_bounds(metrics: Metrics, hinted: Metrics, ceiling: Metrics, reach: float) -> Metrics:
    """Raise the upper bounds, so that no table passes because of a limit that only this tool has.

    Where a hint opens the table, a longer search might too. Rare values are harder to match than common
    ones, so those left out would do no better than those tried. Where most were left out, the matching
    itself suffers, and only the ceiling is a safe bound.
    """
    bounded = dict(metrics)
    for name in ("advantage", "top1", "top5"):
        own, most = metrics[name].high or 0.0, ceiling[name].high or 0.0
        high = max(own, hinted.get(name, Metric()).high or 0.0)
        bound = min(high / reach, most) if reach >= MIN_REACH else most
        bounded[name] = Metric(value=metrics[name].value, low=metrics[name].low, high=max(own, bound))
    return bounded


def _attempt(
    shift_hash: ShiftHash | None, limit: int, split: TruthSplit, rng: np.random.Generator
) -> tuple[Floats, Floats, int | None, float]:
    """Return one split's unaided and hinted scores, the key if one was found, and the reach."""
    guesses, key = by_rank(split.knowledge, rng), None
    if (problem := matching_problem(*split.logs(), limit, rng)) is None:
        return split.score(guesses, rng), split.score(guesses, rng), None, 1.0
    hinted, rows = guesses.copy(), split.knowledge.rows[problem.rows]
    guesses[problem.rows] = solve(problem, limit)
    if shift_hash and shift_hash.rows_per_page == 1:
        key = shift.agreed_key(rows, shift_hash.places[guesses[problem.rows, 0]], shift_hash.size)
        guesses = guesses if key is None else shift_hash.guesses(split.knowledge, key)
    holds = rows[:, None] == split.truth.row[problem.values]
    for fold in range(HINT_FOLDS):
        asked = np.arange(len(rows)) % HINT_FOLDS == fold
        hinted[problem.rows[asked]] = solve_with_hint(problem, holds & ~asked[:, None])[asked]
    return split.score(guesses, rng), split.score(hinted, rng), key, _reach(split, problem)


def _reach(split: TruthSplit, problem: MatchingProblem) -> float:
    """Return the share of what the hash would reveal that lies among the matched rows and values."""
    if not problem.truncated:
        return 1.0
    row = split.truth.row
    revealed = split.counts * (guess_ranks(by_hash(split.knowledge, row), split.knowledge, row) < 1)
    within = np.isin(row[problem.values], split.knowledge.rows[problem.rows])
    return float(revealed[problem.values[within]].sum() / max(revealed.sum(), 1))
