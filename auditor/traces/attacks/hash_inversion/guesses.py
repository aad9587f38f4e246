"""Guesses: for each observed row, the numbers of its likeliest values, best first and padded with -1."""

from dataclasses import dataclass

import numpy as np

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling import places_in

TOP = 10


@dataclass(frozen=True)
class AttackerKnowledge:
    """What the attacker has. Values are known by their number in the table's vocabulary."""

    prior: Floats
    """For each value, its count as the attacker knows it."""
    likeliest: Ints
    """All values by falling prior, ties in random order."""
    rows: Ints
    """The rows that were observed, rising."""
    counts: Floats
    """How often each was read."""


def clues_of(prior: Floats, rows: Ints, counts: Floats, rng: np.random.Generator) -> AttackerKnowledge:
    """`rows` may repeat, and need not have been read."""
    distinct, which = np.unique(rows[counts > 0], return_inverse=True)
    return AttackerKnowledge(
        prior, falling(prior, rng), distinct, np.bincount(which, counts[counts > 0]).astype(float)
    )


def falling(counts: Floats, rng: np.random.Generator) -> Ints:
    """Ties fall in random order: the order of ids would give a monotone mapping away."""
    shuffled = rng.permutation(len(counts))
    return shuffled[np.argsort(-counts[shuffled], kind="stable")]


def by_hash(clues: AttackerKnowledge, row_of_value: Ints) -> Ints:
    """With a hash in hand, known or estimated, the values of each row are ranked by the prior."""
    row = places_in(clues.rows, row_of_value)[clues.likeliest]
    order = np.argsort(row, kind="stable")
    row, value = row[order], clues.likeliest[order]
    place = np.arange(len(row)) - np.searchsorted(row, row)
    kept = (row >= 0) & (place < TOP)
    guesses = np.full((len(clues.rows), TOP), -1)
    guesses[row[kept], place[kept]] = value[kept]
    return guesses


def by_rank(clues: AttackerKnowledge, rng: np.random.Generator) -> Ints:
    """The nth commonest row holds the nth commonest value, or else one of its neighbours."""
    rank = np.argsort(falling(clues.counts, rng))[:, None]
    near = np.maximum(rank - TOP // 2, 0) + np.arange(TOP)
    near = np.take_along_axis(near, np.argsort(np.abs(near - rank), kind="stable"), axis=1)
    guesses: Ints = np.append(clues.likeliest, -1)[np.minimum(near, len(clues.likeliest))]
    return guesses
