"""Finds the people who have no lasting mark, but whose queries each hand a rare one on to the next.

A window of history that slides does so, and so does a pseudonym that changes every few queries.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import gammaln

from auditor.traces.attacks.reidentification import keys
from auditor.traces.attacks.reidentification.chance import ALPHA, MAX_HOLDERS, MIN_QUERIES, tail
from auditor.traces.attacks.reidentification.marks import Marks, Suspect
from auditor.traces.attacks.reidentification.matchers import longest_history
from auditor.traces.segments import place_in_run, run_starts

if TYPE_CHECKING:
    from auditor.stats.intervals import Floats, Ints
    from auditor.traces.attacks.signals import BatchView

HABIT_SHARE = 0.2
"""A row in this share of a user's queries is a habit, and says nothing about which of them came before."""
MAX_CHECKED = 4 * MIN_QUERIES
"""The links of one user, surest first, whose rows are held against who else shows them."""
MAX_EXPECTED = 2 * MAX_HOLDERS
"""Rows that more queries would show together by their frequencies alone are not rare."""


def followed_by_rows(marks: Marks) -> Iterator[Suspect]:
    """Yield the users whose queries share rare sets of rows with their previous ones, beyond chance."""
    view, rows = marks.view, _passing_rows(marks)
    lines = np.arange(len(view.repeats))
    shared, chance = _overlaps(marks, rows, lines - 1)
    # Rows that come in bundles overlap more than their frequencies say. Strangers' queries show how much.
    control = np.sort(_overlaps(marks, rows, lines - len(lines) // 2)[1])
    links = np.flatnonzero(view.repeats & (chance < 1))
    links = links[np.lexsort((chance[links], view.user_number[links]))]
    user, chance = view.user_number[links], chance[links]
    chance = np.maximum(chance, np.searchsorted(control, chance, "right") / len(lines))
    hits, trials = place_in_run(run_starts(user)) + 1, view.queries[user] - 1
    sure = (hits >= MIN_QUERIES) & (tail(hits, trials, chance) * view.trace.events <= ALPHA)
    for number in np.unique(user[sure]):
        patterns, tables = [], frozenset[str]()
        for link in links[slice(*np.searchsorted(user, [number, number + 1]))][:MAX_CHECKED]:
            columns = shared.indices[slice(*shared.indptr[link : link + 2])]
            pattern = marks.pattern(columns, 2 / view.queries[number])
            if (
                marks.holders(pattern).are_few(pattern.rate)
                and (marks.occasions(pattern) == number).sum() > 1
            ):
                patterns.append(pattern)
                tables |= marks.tables(columns)
        if len(patterns) >= MIN_QUERIES:
            yield Suspect(int(view.batch.user[link]), tables, patterns, MIN_QUERIES)


def followed_by_history(view: BatchView, name: str) -> Iterator[Suspect]:
    """Yield the users whose history, which each query is assumed to read again, is rare half of the time."""
    length, reads = longest_history(view.trace), view.reads(name)
    codes = np.asarray(pa.array(reads.rows[reads.joins]).dictionary_encode().indices, np.int64)
    information = np.append(0, np.log(len(codes) / np.bincount(codes))[codes].cumsum())
    start, before, _ = keys.history_ends(view, name)
    known = information[before] - information[np.maximum(before - length, start)]
    (key,) = keys.last_entries(view, [name], length)
    offers = np.asarray(pa.array(key.offer).dictionary_encode().indices, np.int64)
    holders = np.bincount(np.unique(offers << 32 | view.user_number) >> 32)[np.roll(offers, 1)]
    # The rows' frequencies allow for the users of other batches.
    entries = len(codes) * view.trace.events / len(view.batch.lines)
    rare = (before > start) & (holders <= MAX_HOLDERS) & (entries * np.exp(-known) <= MAX_EXPECTED)
    own = np.bincount(view.user_number, rare)
    for unit in view.batch.user[~view.repeats][(own >= MIN_QUERIES) & (2 * own >= view.queries - 1)]:
        yield Suspect(int(unit), frozenset([name]))


def _passing_rows(marks: Marks) -> sparse.csr_array:
    """Return the marks of each query that are rows, and no habit of its user."""
    view, repeated = marks.view, marks.repeated
    habits = sparse.csr_array(
        (repeated.data >= HABIT_SHARE * view.queries[repeated.row], (repeated.row, repeated.col)),
        repeated.shape,
    )
    habits.eliminate_zeros()
    rows = marks.by_query > habits[view.user_number]
    rows.data &= np.array([signal.kind == "rows" for signal in marks.signals])[marks.signal_of][rows.indices]
    rows.eliminate_zeros()
    return rows


def _overlaps(marks: Marks, rows: sparse.csr_array, others: Ints) -> tuple[sparse.csr_array, Floats]:
    """Return the rows that each query shares with another, and a bound on the chance of so rare an overlap.

    The chance is 1 where the shared rows are too common to tell one query from the rest.
    """
    shared, lengths = sparse.csr_array(rows.multiply(rows[others])), np.diff(rows.indptr)
    information = shared @ np.log(len(others) / np.maximum(marks.showings, 1))
    rare = np.flatnonzero((information > 0) & (len(others) * np.exp(-information) <= MAX_EXPECTED))
    size, length = np.diff(shared.indptr)[rare], lengths[rare]
    subsets = (
        gammaln(length + 1) - gammaln(size + 1) - gammaln(length - size + 1) + np.log(size * (size + 1.0))
    )
    longer = size * np.log(np.maximum(lengths[others[rare]] / max(lengths.mean(), 1), 1))
    chance = np.ones(len(others))
    chance[rare] = np.exp(np.minimum(subsets + longer - information[rare], 0))
    return shared, chance
