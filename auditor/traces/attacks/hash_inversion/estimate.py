"""A trace of rows has no raw values to score against, so a held-out half of the prior stands in for them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from auditor.stats.intervals import MIN_SCORED, Floats, Ints, ratio
from auditor.traces.attacks.hash_inversion.ground_truth import DRAWS, GroundTruth, places_of
from auditor.traces.attacks.hash_inversion.guesses import TOP, AttackerKnowledge, by_hash, clues_of
from auditor.traces.attacks.hash_inversion.rounds import REPEATS, Outcomes, Shifted, from_counts, shifted
from auditor.traces.attacks.hash_inversion.shift import pages_of, rows_under
from auditor.traces.attacks.hash_inversion.wording import MISFIT, too_few
from auditor.traces.attacks.sampling import places_in
from auditor.traces.hashes import UNLISTED, hash_values
from auditor.traces.trace import TableAccesses

SHARES_STAND_FOR = 1_000_000
"""Accesses, where the prior gives shares and not counts."""


@dataclass(frozen=True)
class Estimate:
    outcomes: dict[str, Outcomes]
    clues: AttackerKnowledge
    public: Shifted | None
    key: int | None
    simulated: bool
    """The secret is not known, so the observed rows were drawn from the prior under a stand-in."""
    doubt: str | None


def estimate(table: TableAccesses, ground: GroundTruth | None, rng: np.random.Generator) -> Estimate:
    """`ground` holds the rows that were read. A hash without a secret needs none."""
    spec = table.spec.hash
    assert spec is not None
    assert table.prior is not None
    values, counts, table_row = _listed(table)
    row = pages_of(table_row, table.rows_per_page)
    simulated = spec.keyed and (table.periods > 1 or (table.lookup is None and spec.secret() is None))
    public = shifted(table, values)
    key = public.key(table_row) if public else None
    outcomes: dict[str, Outcomes] = {}
    for _ in range(REPEATS):
        held_out = rng.binomial(counts, 0.5).astype(float)
        prior = counts - held_out
        clues = clues_of(prior, row, np.ones(len(row)), rng)
        if ground and simulated:
            shares = (held_out + 1e-9) / (held_out + 1e-9).sum()
            drawn = rng.multinomial(max(int(ground.totals.sum()) // table.periods, 1), shares)
            clues = clues_of(prior, row, drawn.astype(float), rng)
        elif ground:
            clues = clues_of(prior, ground.row, ground.totals, rng)
        tried = from_counts(clues, public, rng) if ground else {}
        for name, (guesses, believed) in {"known_hash": (by_hash(clues, row), None), **tried}.items():
            found = outcomes.setdefault(name, Outcomes())
            places = places_of(guesses, clues, row)
            # A row that the trace never read says nothing of the accesses that it did make.
            scored = held_out * np.isin(row, clues.rows)
            found.shares.append(_score(places, scored, clues.likeliest[0], rng))
            found.keys_found.extend([] if believed is None else [believed == key])
    doubt = too_few("prior") if counts.sum() - counts.max() < 2 * MIN_SCORED else None
    if ground and not simulated and not _fits(clues, row, public, tried.get("likelihood", (None, None))[1]):
        doubt = MISFIT
    return Estimate(outcomes, clues, public, key, simulated, doubt)


def within_ceiling(rows_matched: Outcomes, ceiling: Outcomes) -> Outcomes:
    """The chance of naming a value: that of telling its row apart, times that of the value in its row."""
    shares = []
    for matched, known in zip(rows_matched.shares, ceiling.shares, strict=False):
        shares.append(np.column_stack([known[:, 0], matched[:, 1:] * known[:, 1:2]]))
    return Outcomes(shares)


def _fits(clues: AttackerKnowledge, row: Ints, public: Shifted | None, believed: int | None) -> bool:
    """Scored against a wrong key or another table's prior, every attack would seem to fail."""

    def overlap(rows: Ints) -> float:
        place = places_in(clues.rows, rows)
        expected = np.bincount(place[place >= 0], clues.prior[place >= 0], len(clues.rows))
        return float(np.sqrt(expected * clues.counts).sum() / np.sqrt(clues.prior.sum() * clues.counts.sum()))

    stated = overlap(row)  # Bhattacharyya's coefficient
    if public is None or believed is None:
        return stated > 0.3
    best = overlap(rows_under(believed, public.places, public.size, public.rows_per_page))
    return stated > 0.3 and 1 - stated <= 1.5 * (1 - best) + 1e-6


def _listed(table: TableAccesses) -> tuple[pa.Array, Ints, Ints]:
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
    """As `Split.score`, with accesses for units: a prior does not say whose they were."""
    is_commonest = np.arange(len(places)) == commonest
    cells = np.bincount(is_commonest * (TOP + 1) + places, held_out, 2 * (TOP + 1))
    drawn = np.vstack([cells, rng.standard_gamma(cells, (DRAWS, len(cells)))]).reshape(-1, 2, TOP + 1)
    totals = np.column_stack([drawn[:, 1].sum(axis=1), drawn.sum(axis=1).cumsum(axis=1)])
    return ratio(totals[:, :-1], totals[:, -1:])
