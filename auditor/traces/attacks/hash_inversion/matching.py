"""Run the co-occurrence matching on several splits, and bound what a better search could find."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.core.measurements import Metric, Metrics
from auditor.core.threads import thread_map
from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.cooccurrence import (
    MatchingProblem,
    matching_problem,
    solve,
    solve_with_hint,
)
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable
from auditor.traces.attacks.hash_inversion.guesses import believed_rows, by_hash, by_rank
from auditor.traces.attacks.hash_inversion.likelihoods import covariate_codes, reliability
from auditor.traces.attacks.hash_inversion.outcomes import Outcomes, ShiftHash
from auditor.traces.attacks.hash_inversion.splits import TruthSplit, guess_ranks
from auditor.traces.attacks.sampling.arrays import scrambled

FIRST_REPEATS = 3
"""The other repeats are spared if these agree within AGREEMENT."""
AGREEMENT = 0.04
HINT_FOLDS = 3
MAX_MATCHING_COVARIATES = 4
MIN_RELIABILITY = 0.3
COVARIATE_CODES = 512
"""A covariate's rows are hashed into this many codes."""
TRIAL_VALUES, TRIAL_CODES, TRIAL_ACCESSES = 100, 64, 20_000
"""A covariate's reliability is first tried on this little."""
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


@dataclass(frozen=True)
class _Attempt:
    """The matching on one split."""

    shares: Floats
    hinted: Floats
    believed: Ints
    key: int | None = None
    reach: float = 1.0


def match(
    splits: Sequence[TruthSplit],
    shift_hash: ShiftHash | None,
    covariates: Sequence[DecodedTable],
    limit: int,
    rng: np.random.Generator,
) -> MatchingResult:
    """Match rows to values on each split, unaided and with a hint."""
    attempt = partial(_attempt, shift_hash, covariates, limit)
    tried = thread_map(attempt, splits, rng.spawn(FIRST_REPEATS))
    if np.ptp([each.shares[0, 1] for each in tried]) >= AGREEMENT:
        tried += thread_map(attempt, splits[FIRST_REPEATS:], rng.spawn(len(splits)))
    right = [each.key == shift_hash.key(splits[0].truth.table_row) for each in tried] if shift_hash else []
    return MatchingResult(
        Outcomes([each.shares for each in tried], right, [each.believed for each in tried]),
        Outcomes([each.hinted for each in tried]),
        float(np.mean([each.reach for each in tried])),
    )


def reliable_covariates(split: TruthSplit, tables: Sequence[DecodedTable]) -> tuple[DecodedTable, ...]:
    """Return the tables whose rows differ most reliably between common values in the attacker's own log."""
    truth, values = split.truth, split.knowledge.by_prior[:TRIAL_VALUES]
    accesses = np.flatnonzero(split.known & np.isin(truth.value, values))
    accesses = accesses[:: len(accesses) // TRIAL_ACCESSES + 1]
    value, even = truth.value[accesses], scrambled(truth.unit[accesses]) % 2 == 0
    found = {
        table: reliability(value, covariate_codes(table.beside(split, accesses), TRIAL_CODES), even, values)
        for table in tables
    }
    best = sorted(tables, key=lambda table: -found[table])[:MAX_MATCHING_COVARIATES]
    return tuple(table for table in best if found[table] >= max(MIN_RELIABILITY, found[best[0]] / 2))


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
    shift_hash: ShiftHash | None,
    covariates: Sequence[DecodedTable],
    limit: int,
    split: TruthSplit,
    rng: np.random.Generator,
) -> _Attempt:
    guesses, key = by_rank(split.knowledge, rng), None
    logs = split.logs([covariate_codes(table.beside(split), COVARIATE_CODES) for table in covariates])
    if (problem := matching_problem(*logs, limit, rng)) is None:
        return _Attempt(split.score(guesses), split.score(guesses), believed_rows(split.knowledge, guesses))
    hinted, rows = guesses.copy(), split.knowledge.rows[problem.rows]
    guesses[problem.rows] = solve(problem, limit)
    if shift_hash and shift_hash.rows_per_page == 1:
        key = shift.agreed_key(rows, shift_hash.places[guesses[problem.rows, 0]], shift_hash.size)
        guesses = guesses if key is None else shift_hash.guesses(split.knowledge, key)
    holds = rows[:, None] == split.truth.row[problem.values]
    for fold in range(HINT_FOLDS):
        asked = np.arange(len(rows)) % HINT_FOLDS == fold
        hinted[problem.rows[asked]] = solve_with_hint(problem, holds & ~asked[:, None])[asked]
    believed = believed_rows(split.knowledge, guesses)
    return _Attempt(split.score(guesses), split.score(hinted), believed, key, _reach(split, problem))


def _reach(split: TruthSplit, problem: MatchingProblem) -> float:
    """Return the share of what the hash would reveal that lies among the matched rows and values."""
    if not problem.truncated:
        return 1.0
    row = split.truth.row
    revealed = split.counts * (guess_ranks(by_hash(split.knowledge, row), split.knowledge, row) < 1)
    within = np.isin(row[problem.values], split.knowledge.rows[problem.rows])
    return float(revealed[problem.values[within]].sum() / max(revealed.sum(), 1))
