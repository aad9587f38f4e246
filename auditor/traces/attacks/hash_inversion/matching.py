"""Running co-occurrence on several splits, and bounding what a better search than ours could find."""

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
    puzzle_of,
    solve,
    solve_with_hint,
)
from auditor.traces.attacks.hash_inversion.ground_truth import Split, places_of
from auditor.traces.attacks.hash_inversion.guesses import by_hash, by_rank
from auditor.traces.attacks.hash_inversion.rounds import Outcomes, Shifted

FIRST_REPEATS = 3
"""The other repeats are spared if these agree within AGREEMENT."""
AGREEMENT = 0.04
HINT_FOLDS = 3


@dataclass(frozen=True)
class Matched:
    found: Outcomes
    hinted: Outcomes
    """What is found of each third of the rows by an attacker who is told the other two."""
    reach: float
    """The share of what the hash itself would reveal that lay within the limit on items."""


def match(splits: Sequence[Split], public: Shifted | None, limit: int, rng: np.random.Generator) -> Matched:
    attempt = partial(_attempt, public, limit)
    tried = thread_map(attempt, splits, rng.spawn(FIRST_REPEATS))
    if np.ptp([shares[0, 1] for shares, *_ in tried]) >= AGREEMENT:
        tried += thread_map(attempt, splits[FIRST_REPEATS:], rng.spawn(len(splits)))
    shares, hinted, keys, reach = zip(*tried, strict=True)
    right = [key == public.key(splits[0].ground.table_row) for key in keys] if public else []
    return Matched(Outcomes(list(shares), right), Outcomes(list(hinted)), float(np.mean(reach)))


def raised(metrics: Metrics, hinted: Metrics, ceiling: Metrics, reach: float) -> Metrics:
    """Raises the upper bounds, so that no table passes because of a limit that only this tool has.

    Where a hint opens the table, a longer search might too. Rare values are harder to match than common
    ones, so those left out would do no better than those tried. Where most were left out, the matching
    itself suffers, and only the ceiling is a safe bound.
    """
    bounded = dict(metrics)
    for name in ("advantage", "top1", "top5"):
        own, most = metrics[name].high or 0.0, ceiling[name].high or 0.0
        high = max(own, hinted.get(name, Metric()).high or 0.0)
        bound = min(high / reach, most) if reach >= 0.5 else most
        bounded[name] = Metric(value=metrics[name].value, low=metrics[name].low, high=max(own, bound))
    return bounded


def _attempt(
    public: Shifted | None, limit: int, half: Split, rng: np.random.Generator
) -> tuple[Floats, Floats, int | None, float]:
    guesses, key = by_rank(half.clues, rng), None
    if (puzzle := puzzle_of(*half.logs(), limit, rng)) is None:
        return half.score(guesses, rng), half.score(guesses, rng), None, 1.0
    hinted, rows = guesses.copy(), half.clues.rows[puzzle.rows]
    guesses[puzzle.rows] = solve(puzzle, limit)
    if public and public.rows_per_page == 1:
        key = shift.agreed_key(rows, public.places[guesses[puzzle.rows, 0]], public.size)
        guesses = guesses if key is None else public.guesses(half.clues, key)
    holds = rows[:, None] == half.ground.row[puzzle.values]
    for fold in range(HINT_FOLDS):
        asked = np.arange(len(rows)) % HINT_FOLDS == fold
        hinted[puzzle.rows[asked]] = solve_with_hint(puzzle, holds & ~asked[:, None])[asked]
    return half.score(guesses, rng), half.score(hinted, rng), key, _reach(half, puzzle)


def _reach(half: Split, puzzle: MatchingProblem) -> float:
    if not puzzle.truncated:
        return 1.0
    row = half.ground.row
    revealed = half.counts * (places_of(by_hash(half.clues, row), half.clues, row) < 1)
    within = np.isin(row[puzzle.values], half.clues.rows[puzzle.rows])
    return float(revealed[puzzle.values[within]].sum() / max(revealed.sum(), 1))
