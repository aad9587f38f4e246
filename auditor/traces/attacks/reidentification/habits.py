"""Finds the people with a habit: rows and read counts that keep coming together in their queries.

Each part of a habit may be common, and others may show all of it now and then. Patterns grow greedily from
the marks that a user shows most surprisingly often. Each is then held against who else shows it: among all
users, and among those of the same profile.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import comb, log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from auditor.traces.attacks.reidentification.chance import MAX_HOLDERS, MIN_QUERIES, beyond_chance, tail
from auditor.traces.attacks.reidentification.marks import Marks, Suspect
from auditor.traces.segments import mix, offsets_of, run_starts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from auditor.stats.intervals import Ints
    from auditor.traces.segments import Flags

MIN_SHARE = 0.05
"""The share of a user's queries that a common mark must take. Accidents, such as ties in time, take less."""
UNUSUAL = 0.1
"""A mark may be part of a habit if chance seldom gives it so often: the p-value, without any correction."""
SEEDS, MAX_PARTS = 3, 24
"""Patterns grow from this many of a user's most surprising marks, and from among this many."""


class Unusual(NamedTuple):
    """The marks that one user shows surprisingly often, surest first."""

    user: int
    columns: Ints
    sure: Flags
    """Marks those that chance does not explain even singly."""


def users_with_habits(marks: Marks) -> Iterator[Suspect]:
    """Yield the users who have a habit that is rare within this batch, and that chance does not explain."""
    view, starts, everyone = marks.view, offsets_of(marks.view.queries), list(_unusual_marks(marks))
    with_sure = sum(view.queries[each.user] for each in everyone if each.sure.any()) / len(view.repeats)
    for user, columns, sure in everyone:
        own = marks.by_query[starts[user] : starts[user + 1]]
        shows, patterns, tables = own[:, columns].toarray(), [], frozenset[str]()
        for parts, lines in _grown(shows):
            profiles = [] if marks.profiles is None else [int(marks.profiles[starts[user] + lines[0]])]
            for profile in (None, *profiles):
                pattern = marks.pattern(columns[parts], len(lines) / len(shows), profile)
                if not marks.holders(pattern).are_few(pattern.rate):
                    continue
                given = _given(shows, parts, lines, sure)
                tested = columns[[part for part in parts if part not in given]]
                searched = with_sure if len(given) else 1
                if _is_surprising(marks, user, own, tested, columns[given], profile, searched):
                    patterns.append(pattern)
                    tables = tables or marks.tables(columns[parts])
            if patterns and view.share == 1:  # no other batch can make it common
                break
        if patterns:
            yield Suspect(int(view.batch.user[starts[user]]), tables, patterns, 1)


def _given(shows: Ints, parts: list[int], lines: Ints, sure: Flags) -> Ints:
    """Return the sure marks that come with a pattern, among whose showings the rest of it must stand out.

    Else a habit that many share would become rare with any mark that happens to join it.
    """
    is_part = np.bincount(parts, minlength=len(sure)) > 0
    wider = shows[lines].all(0) & (shows.sum(0) >= 2 * len(lines))
    given = sure & (wider | (is_part & ~sure[parts].all()))
    return np.flatnonzero(given & ~is_part if given[parts].all() else given)


def _is_surprising(
    marks: Marks, user: int, own: csr_array, tested: Ints, given: Ints, profile: int | None, searched: float
) -> bool:
    """Tell whether chance does not give a user so many of the occasions on which some columns are shown.

    `own` are the user's queries, and `searched` the share of all queries that could have come to this test.
    """
    if len(given):
        share = (marks.occasions(marks.pattern(given, 0, profile)) == user).mean()
    else:
        share = own.shape[0] / marks.queries_with(profile)
    # Longer lists show any pattern more often.
    signals, size = marks.signal_of[tested], len(tested)
    per_query = np.bincount(marks.signal_of[own.indices])[signals] / own.shape[0]
    share *= np.maximum(per_query / marks.per_query[signals], 1).prod()
    # Any query could give any pattern of this size. Sizes share the error as 1 / (k (k + 1)).
    patterns = float(comb(np.diff(own.indptr).max(), size)) * size * (size + 1)
    shown = marks.occasions(marks.pattern(np.append(tested, given), 0, profile))
    tests = searched * marks.view.trace.events * patterns
    return bool(beyond_chance((shown == user).sum(), len(shown), share, tests))


def _unusual_marks(marks: Marks) -> Iterator[Unusual]:
    """Yield the marks of each user whose habits chance hardly explains."""
    view, user, column, shown = marks.view, marks.repeated.row, marks.repeated.col, marks.repeated.data
    is_row = np.array([signal.kind != "count" for signal in marks.signals])[marks.signal_of[column]]
    rare_row = is_row & (2 * MAX_HOLDERS * shown >= marks.showings[column])
    often = rare_row | (shown >= MIN_SHARE * view.queries[user])
    user, column, shown, queries = user[often], column[often], shown[often], view.queries[user[often]]
    others = (marks.showings[column] - shown + 1) / (len(view.repeats) - queries + 1)
    surprise = -np.log(np.maximum(tail(shown, queries, others), 1e-300))
    surprise[surprise < -log(UNUSUAL)] = 0
    # By chance about one user in a hundred traces comes to this sum with one mark.
    suspect = np.bincount(user, surprise, len(view.queries)) >= log(100 * len(view.queries))
    # Users who have the same profile and the same habits, about as often, hide each other.
    alike = suspect.astype(np.uint64) if marks.profiles is None else marks.profiles[~view.repeats]
    kept = np.flatnonzero(suspect[user] & (surprise > 0))
    octave = np.log2(queries[kept] / shown[kept]).astype(np.uint64)
    np.add.at(alike, user[kept], mix(marks.hashes[column[kept]] + octave))
    _, group, sizes = np.unique(alike, return_inverse=True, return_counts=True)
    kept = kept[sizes[group[user[kept]]] <= MAX_HOLDERS]
    kept = kept[np.lexsort((marks.hashes[column[kept]], -surprise[kept], user[kept]))]
    for own in np.split(kept, np.flatnonzero(run_starts(user[kept])))[1:]:
        first = own[:MAX_PARTS]
        yield Unusual(int(user[own[0]]), column[first], surprise[first] >= log(100 * marks.by_query.nnz))


def _grown(shows: Ints) -> Iterator[tuple[list[int], Ints]]:
    """Yield columns that are set together, with their lines. Each step keeps the most lines."""
    seen = set()
    for seed in range(min(SEEDS, shows.shape[1])):
        parts, lines = [seed], np.flatnonzero(shows[:, seed])
        while len(lines) >= MIN_QUERIES and frozenset(parts) not in seen:
            seen.add(frozenset(parts))
            yield parts, lines
            together = shows[lines].sum(0)
            together[parts] = -1
            parts = [*parts, int(together.argmax())]  # a column twice, once all are used, which ends the loop
            lines = lines[shows[lines, parts[-1]] > 0]
