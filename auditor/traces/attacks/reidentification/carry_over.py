"""Finds the people who have no lasting mark, but whose queries each hand a rare one on to the next.

A window of history that slides does so, and so does a pseudonym that changes every few queries. A playlist
that is heard again hands its rows on to later queries.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
        own = links[slice(*np.searchsorted(user, [number, number + 1]))][:MAX_CHECKED]
        yield from _if_rare(marks, number, [shared.indices[slice(*shared.indptr[n : n + 2])] for n in own])


def followed_by_returns(marks: Marks) -> Iterator[Suspect]:
    """Yield the users who, some queries later, are the next to read their own rare rows, beyond chance."""
    view, users = marks.view, len(marks.view.queries)
    is_row = np.array([signal.kind == "rows" for signal in marks.signals])[marks.signal_of]
    rare = np.flatnonzero(is_row & (marks.showings > 1) & (marks.showings <= MAX_EXPECTED))
    query, column = marks.by_query[:, rare].tocoo().coords
    order = np.lexsort((view.batch.time[query], column))
    later = np.flatnonzero(~run_starts(column[order]))
    earlier, query, column = query[order[later - 1]], query[order[later]], rare[column[order[later]]]
    user = view.user_number[earlier]
    back = np.flatnonzero((view.user_number[query] == user) & (query > earlier + 1))
    back = back[np.unique(query[back], return_index=True)[1]]  # rows that come together count once
    hits, trials = np.bincount(user[back], minlength=users), np.bincount(user, minlength=users)
    reads = np.bincount(view.user_number, np.diff(marks.by_query.indptr))
    share = np.maximum(reads / reads.sum(), view.queries / len(view.repeats))
    sure = (hits >= MIN_QUERIES) & (tail(hits, trials, share) * view.trace.users <= ALPHA)
    for number, end in zip(np.flatnonzero(sure).tolist(), hits.cumsum()[sure], strict=True):
        yield from _if_rare(marks, number, column[back[end - hits[number] : end][:MAX_CHECKED], None])


def _if_rare(marks: Marks, user: int, links: Iterable[Ints]) -> Iterator[Suspect]:
    """Yield the user if enough of their links, each given by its columns, are rare within this batch."""
    view, patterns, tables = marks.view, [], frozenset[str]()
    for columns in links:
        pattern = marks.pattern(columns, 2 / view.queries[user])
        if marks.holders(pattern).are_few(pattern.rate) and (marks.occasions(pattern) == user).sum() > 1:
            patterns.append(pattern)
            tables |= marks.tables(columns)
    if len(patterns) >= MIN_QUERIES:
        unit = view.batch.user[np.searchsorted(view.user_number, user)]
        yield Suspect(int(unit), tables, patterns, MIN_QUERIES)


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
