"""Guesses: for each observed row, the indices of its likeliest values, best first and padded with -1."""

from dataclasses import dataclass

import numpy as np

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling.arrays import index_in_sorted
from auditor.traces.segments import place_in_run, run_starts

TOP = 10
"""Guesses for each row."""


@dataclass(frozen=True)
class AttackerKnowledge:
    """The attacker's prior and the observed counts. A value is an index into the table's vocabulary."""

    prior: Floats
    """For each value, its count as the attacker knows it."""
    by_prior: Ints
    """All values by descending prior, ties in random order."""
    rows: Ints
    """The rows that were observed, in ascending order."""
    counts: Floats
    """How often each was read."""


def attacker_knowledge(
    prior: Floats, rows: Ints, counts: Floats, rng: np.random.Generator
) -> AttackerKnowledge:
    """Sum the counts by row. `rows` may repeat, and may hold rows that were not read."""
    distinct, which = np.unique(rows[counts > 0], return_inverse=True)
    return AttackerKnowledge(
        prior, descending_order(prior, rng), distinct, np.bincount(which, counts[counts > 0]).astype(float)
    )


def descending_order(counts: Floats, rng: np.random.Generator) -> Ints:
    """Return the indices by descending count, ties at random, or a monotone mapping would leak for free."""
    shuffled = rng.permutation(len(counts))
    return shuffled[np.argsort(-counts[shuffled], kind="stable")]


def by_hash(knowledge: AttackerKnowledge, row_of_value: Ints) -> Ints:
    """Rank each row's values by the prior, under a known or estimated hash."""
    row = index_in_sorted(knowledge.rows, row_of_value)[knowledge.by_prior]
    order = np.argsort(row, kind="stable")
    row, value = row[order], knowledge.by_prior[order]
    place = place_in_run(run_starts(row))
    kept = (row >= 0) & (place < TOP)
    guesses = np.full((len(knowledge.rows), TOP), -1)
    guesses[row[kept], place[kept]] = value[kept]
    return guesses


def by_rank(knowledge: AttackerKnowledge, rng: np.random.Generator) -> Ints:
    """Guess that the nth commonest row holds the nth commonest value, or else one next to it in rank."""
    rank = np.argsort(descending_order(knowledge.counts, rng))[:, None]
    near = np.maximum(rank - TOP // 2, 0) + np.arange(TOP)
    near = np.take_along_axis(near, np.argsort(np.abs(near - rank), kind="stable"), axis=1)
    guesses: Ints = np.append(knowledge.by_prior, -1)[np.minimum(near, len(knowledge.by_prior))]
    return guesses


def believed_rows(knowledge: AttackerKnowledge, guesses: Ints) -> Ints:
    """Return, for each value, the busiest row whose first guess it is; a number that is no row if none."""
    believed = np.full(len(knowledge.prior) + 1, np.iinfo(np.int64).max)
    order = np.argsort(knowledge.counts, kind="stable")
    believed[guesses[order, 0]] = knowledge.rows[order]
    return believed[:-1]
