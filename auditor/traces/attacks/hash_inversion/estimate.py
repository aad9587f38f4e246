"""Estimate accuracy for a trace of rows, with a held-out half of the prior in place of raw values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.measurements import Metric
from auditor.stats.intervals import MIN_SCORED, Floats, Ints, ratio
from auditor.traces.attacks.hash_inversion.exposed_users import alone_in_row, at_most_exposed
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.hash_inversion.guesses import (
    TOP,
    AttackerKnowledge,
    attacker_knowledge,
    believed_rows,
    by_hash,
)
from auditor.traces.attacks.hash_inversion.notes import MISFIT, too_few
from auditor.traces.attacks.hash_inversion.outcomes import (
    Outcomes,
    ShiftHash,
    guess_from_counts,
    shift_hash_of,
)
from auditor.traces.attacks.hash_inversion.shift import pages_of, rows_under
from auditor.traces.attacks.hash_inversion.splits import BY_PERSON, DRAWS_PER_REPEAT, REPEATS, guess_ranks
from auditor.traces.attacks.sampling.arrays import index_in_sorted, joint_codes
from auditor.traces.hashes import UNLISTED, hash_values
from auditor.traces.segments import Flags
from auditor.traces.trace import TableAccesses

SHARES_STAND_FOR = 1_000_000
"""Accesses, where the prior gives shares and not counts."""
MIN_OVERLAP = 0.3
"""Of expected and observed rows, by Bhattacharyya's coefficient. A right prior gives nearly 1."""
MAX_MISFIT_RATIO = 1.5
"""The stated key may fit this much worse than the best one."""


@dataclass(frozen=True)
class PriorEstimate:
    """The outcomes on the held-out prior, and what the last repeat's attacker knew."""

    known_hash: Outcomes
    keyless: dict[str, Outcomes]
    knowledge: AttackerKnowledge
    shift_hash: ShiftHash | None
    key: int | None
    simulated: bool
    """The secret is not known, so the observed rows were drawn from the prior under a stand-in."""
    doubt: str | None
    row: Ints
    """Of each value of the prior, as are the counts."""
    counts: Ints


def estimate(table: TableAccesses, truth: GroundTruth | None, rng: np.random.Generator) -> PriorEstimate:
    """Score the strategies that need only counts. `truth` holds the rows read; a public hash needs none."""
    spec = table.spec.hash
    assert spec is not None
    assert table.prior is not None
    values, counts, table_row = _listed(table)
    row = pages_of(table_row, table.rows_per_page)
    simulated = spec.keyed and (table.periods > 1 or (table.lookup is None and spec.secret() is None))
    shift_hash = shift_hash_of(table, values)
    key = shift_hash.key(table_row) if shift_hash else None
    outcomes: dict[str, Outcomes] = {}
    for _ in range(REPEATS):
        held_out = rng.binomial(counts, 0.5).astype(float)
        prior = counts - held_out
        knowledge = attacker_knowledge(prior, row, np.ones(len(row)), rng)
        if truth and simulated:
            shares = (held_out + 1e-9) / (held_out + 1e-9).sum()
            drawn = rng.multinomial(max(int(truth.totals.sum()) // table.periods, 1), shares)
            knowledge = attacker_knowledge(prior, row, drawn.astype(float), rng)
        elif truth:
            knowledge = attacker_knowledge(prior, truth.row, truth.totals, rng)
        tried = guess_from_counts(knowledge, shift_hash, rng) if truth else {}
        for name, (guesses, guessed_key) in {"known_hash": (by_hash(knowledge, row), None), **tried}.items():
            found = outcomes.setdefault(name, Outcomes())
            places = guess_ranks(guesses, knowledge, row)
            # A row that the trace never read says nothing of the accesses that it did make.
            scored = held_out * np.isin(row, knowledge.rows)
            found.shares.append(_score(places, scored, knowledge.by_prior[0], rng))
            found.keys_found.extend([] if guessed_key is None else [guessed_key == key])
            found.believed.extend([believed_rows(knowledge, guesses)] if name == "rank" else [])
    doubt = too_few("prior") if counts.sum() - counts.max() < 2 * MIN_SCORED else None
    if (
        truth
        and not simulated
        and not _fits(knowledge, row, shift_hash, tried.get("likelihood", (None, None))[1])
    ):
        doubt = MISFIT
    return PriorEstimate(
        outcomes.pop("known_hash"), outcomes, knowledge, shift_hash, key, simulated, doubt, row, counts
    )


def joint_estimate(
    tables: Sequence[TableAccesses], accesses: int, rng: np.random.Generator
) -> tuple[Outcomes, Metric]:
    """Score an attacker who knows the hashes of several tables with one prior, and bound whom they expose."""
    values, counts, _ = _listed(tables[0])
    hashed = [(hash_values(t.spec.hash, values, lookup=t.lookup), t) for t in tables if t.spec.hash]
    row, found = joint_codes(*(pages_of(rows, table.rows_per_page) for rows, table in hashed)), Outcomes()
    for _ in range(REPEATS):
        held_out = rng.binomial(counts, 0.5).astype(float)
        knowledge = attacker_knowledge(counts - held_out, row, np.ones(len(row)), rng)
        ranks = guess_ranks(by_hash(knowledge, row), knowledge, row)
        found.shares.append(_score(ranks, held_out, knowledge.by_prior[0], rng))
    return found, at_most_exposed(alone_in_row(row, counts.astype(float)), counts, accesses)


def alone_in_prior(table: TableAccesses, values: pa.Array) -> Flags | None:
    """Mark the values to which the table's prior gives a row of their own; None if it cannot be hashed."""
    try:
        listed, counts, table_row = _listed(table)
    except ValueError:
        return None
    alone = listed.filter(alone_in_row(pages_of(table_row, table.rows_per_page), counts.astype(float)))
    return np.asarray(pc.is_in(values, value_set=alone.cast(values.type)))


def within_ceiling(rows_matched: Outcomes, ceiling: Outcomes) -> Outcomes:
    """Return the chance of naming a value: that of telling its row apart, times that of the value in it."""
    shares = []
    for matched, known in zip(rows_matched.shares, ceiling.shares, strict=False):
        shares.append(matched * known[:, 1:2])
        shares[-1][:, [0, BY_PERSON]] = known[:, :1]
    return Outcomes(shares)


def _fits(
    knowledge: AttackerKnowledge, row: Ints, shift_hash: ShiftHash | None, guessed_key: int | None
) -> bool:
    """Tell whether the rows fit the prior. Under a wrong key or prior, every attack would seem to fail."""

    def overlap(rows: Ints) -> float:
        place = index_in_sorted(knowledge.rows, rows)
        expected = np.bincount(place[place >= 0], knowledge.prior[place >= 0], len(knowledge.rows))
        return float(
            np.sqrt(expected * knowledge.counts).sum()
            / np.sqrt(knowledge.prior.sum() * knowledge.counts.sum())
        )

    stated = overlap(row)
    if shift_hash is None or guessed_key is None:
        return stated > MIN_OVERLAP
    best = overlap(rows_under(guessed_key, shift_hash.places, shift_hash.size, shift_hash.rows_per_page))
    return stated > MIN_OVERLAP and 1 - stated <= MAX_MISFIT_RATIO * (1 - best) + 1e-6


def _listed(table: TableAccesses) -> tuple[pa.Array, Ints, Ints]:
    """Return the prior's values that have a row, their counts and their rows."""
    assert table.prior is not None
    assert table.spec.hash is not None
    prior = table.prior.sort_by("value")
    counts = np.asarray(prior["count"], float)
    if np.any(counts != np.round(counts)) or counts.sum() > 2**53:
        counts = np.round(counts / counts.sum() * SHARES_STAND_FOR)
    values = prior["value"].combine_chunks()
    table_row = hash_values(table.spec.hash, values, lookup=table.lookup)
    listed = table_row != UNLISTED
    if not counts[listed].any():
        raise ValueError("the lookup lists none of its values; are they spelled alike?")
    return values.filter(listed), counts[listed].astype(np.int64), table_row[listed]


def _score(places: Ints, held_out: Floats, commonest: int, rng: np.random.Generator) -> Floats:
    """Score as `TruthSplit.score` does, by access, since a prior does not say whose they were."""
    is_commonest = np.arange(len(places)) == commonest
    cells = np.bincount(is_commonest * (TOP + 1) + places, held_out, 2 * (TOP + 1))
    drawn = np.vstack([cells, rng.standard_gamma(cells, (DRAWS_PER_REPEAT, len(cells)))]).reshape(
        -1, 2, TOP + 1
    )
    totals = np.column_stack([drawn[:, 1].sum(axis=1), drawn.sum(axis=1).cumsum(axis=1)])
    shares = ratio(totals[:, :-1], totals[:, -1:])
    return np.hstack([shares, shares[:, :2]])
