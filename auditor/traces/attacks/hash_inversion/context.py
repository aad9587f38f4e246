"""Tell apart the values that share a row, by what else the observer sees beside each access.

The attacker counts, in their own log, the values that go with each row and covariate. With n(v) such accesses
of n, a value's probability is (n(v) + a p(v)) / (n + a), where p is its probability without the last
covariate. Covariates are added greedily, as long as they help within the attacker's own log.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.hash_inversion.guesses import TOP, by_hash
from auditor.traces.attacks.hash_inversion.outcomes import Outcomes
from auditor.traces.attacks.hash_inversion.splits import TruthSplit
from auditor.traces.attacks.sampling.arrays import dense_codes, index_in_sorted, joint_codes, scrambled
from auditor.traces.segments import Flags, place_in_run, run_starts

Covariate = Callable[[TruthSplit, Ints], Ints]
"""Returns a code for each of the given accesses."""

SMOOTHING = 2
"""The weight a above: one access seen with a covariate overrules the prior only where that is unsure."""
MAX_COVARIATES = 3
MIN_GAIN = 0.01
"""A covariate must name this share of accesses more, and by three standard errors."""
TRIAL_ACCESSES = (4000, 60_000)
"""The least and the most on which covariates are tried. All covariates of a table share twice the most."""


@dataclass(frozen=True)
class _Likeliest:
    """The likeliest values of each key, padded with -1, and their probabilities."""

    values: Ints
    probabilities: Floats


def helpful_covariates(split: TruthSplit, covariates: Mapping[str, Covariate]) -> list[str]:
    """Choose the covariates that tell most, by trying each on one half of the attacker's own log."""
    truth, known = split.truth, np.flatnonzero(split.known & split.truth.attacked)
    size = int(np.clip(2 * TRIAL_ACCESSES[1] / max(len(covariates), 1), *TRIAL_ACCESSES))
    # Whole rows are taken, so that each keeps enough accesses to learn from, but none fills the trial alone.
    lot = np.maximum(scrambled(truth.row[truth.value[known]]), scrambled(known) // 8)
    tried = np.sort(known[np.argsort(lot, kind="stable")[:size]])
    learns, value = scrambled(truth.unit[tried]) % 2 == 0, truth.value[tried]
    if learns.all() or not learns.any():
        return []
    codes = {name: covariate(split, tried) for name, covariate in covariates.items()}

    def hits(columns: Sequence[Ints]) -> Flags:
        return np.asarray(_ranks(None, [truth.row[value], *columns], value, learns, top=1) == 0)

    chosen, best = list[str](), hits([])
    while codes.keys() - set(chosen) and len(chosen) < MAX_COVARIATES:
        trials = {name: hits([codes[n] for n in (*chosen, name)]) for name in codes if name not in chosen}
        name = max(trials, key=lambda each: int(trials[each].sum()))
        gain = int(trials[name].sum()) - int(best.sum())
        if gain <= max(MIN_GAIN * len(best), 3 * np.sum(trials[name] != best) ** 0.5):
            break
        chosen, best = [*chosen, name], trials[name]
    return chosen


def context_outcomes(splits: Sequence[TruthSplit], covariates: Sequence[Covariate]) -> Outcomes:
    """Score an attacker who knows the hash and uses these covariates."""
    found = []
    for split in splits:
        truth, prior = split.truth, split.knowledge.prior
        guesses = by_hash(split.knowledge, truth.row)
        # A value that the prior lacks keeps its place behind the others.
        weights = np.where(guesses >= 0, prior[guesses] + 1e-6 / np.arange(1, TOP + 1), 0)
        rows = index_in_sorted(split.knowledge.rows, truth.row)
        totals = np.maximum(np.bincount(rows + 1, prior)[1:], weights.sum(axis=1))
        start = _Likeliest(guesses, weights / totals[:, None])
        used = np.flatnonzero(split.scored | split.known & (rows >= 0)[truth.value])
        columns = [rows[truth.value[used]], *(covariate(split, used) for covariate in covariates)]
        found.append(split.score_ranks(_ranks(start, columns, truth.value[used], split.known[used], top=TOP)))
    return Outcomes(found)


def _ranks(
    start: _Likeliest | None, columns: Sequence[Ints], value: Ints, learns: Flags, *, top: int
) -> Ints:
    """Return the rank of each value that is not learnt from, given ever more of the columns; at most `top`.

    `start` holds the likeliest values for the first column. Without it they are learnt too.
    """
    ranks = np.full(len(value), top)
    likeliest = start or _Likeliest(np.full((1, top), -1), np.zeros((1, top)))
    lines, key = np.arange(len(value)), columns[0] if start else np.zeros(len(value), np.int64)
    for number, column in enumerate(columns):
        if number or not start:
            finer = joint_codes(key, column[lines])
            # Only a key that occurs on both sides can change a guess.
            sides = [
                np.bincount(finer, side, finer.max(initial=0) + 1) > 0
                for side in (learns[lines], ~learns[lines])
            ]
            shared = (sides[0] & sides[1])[finer]
            lines, coarser, key = lines[shared], key[shared], dense_codes(finer[shared])
            parent = np.zeros(key.max(initial=-1) + 1, np.int64)
            parent[key] = coarser
            likeliest = _refined(likeliest, parent, key[learns[lines]], value[lines[learns[lines]]])
        asked = ~learns[lines]
        is_right = likeliest.values[key[asked]] == value[lines[asked], None]
        ranks[lines[asked]] = np.where(is_right.any(axis=1), is_right.argmax(axis=1), top)
    return ranks[~learns]


def _refined(coarser: _Likeliest, parent: Ints, key: Ints, value: Ints) -> _Likeliest:
    """Return the likeliest values of each finer key, from the accesses seen with it and from its parent's."""
    keys, top = len(parent), coarser.values.shape[1]
    owner, place = np.nonzero(coarser.values[parent] >= 0)
    weights = np.append(np.ones(len(key)), SMOOTHING * coarser.probabilities[parent[owner], place])
    cells = np.append(key, owner), np.append(value, coarser.values[parent[owner], place])
    counts = sparse.csr_array((weights, cells), (keys, cells[1].max(initial=0) + 1)).tocoo()
    probability = counts.data / (np.bincount(key, minlength=keys) + SMOOTHING)[counts.row]
    order = np.argsort(counts.row - probability, kind="stable")
    rank = place_in_run(run_starts(counts.row))
    kept, rank = order[rank < top], rank[rank < top]
    found = _Likeliest(np.full((keys, top), -1), np.zeros((keys, top)))
    found.values[counts.row[kept], rank] = counts.col[kept]
    found.probabilities[counts.row[kept], rank] = probability[kept]
    return found
