"""The search behind generalisation: how coarse each table must become for every bucket to hold k users.

Each table has a ladder of ever coarser groupings of its values. Of all choices of one rung for each table
that reach k, the search takes the one that keeps the most information, counted as the tables' entropies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints

WORK = 20_000_000
"""Buckets regrouped before the search settles for the best choice so far."""


@dataclass(frozen=True)
class Rung:
    groups: Ints
    """The group of each value."""
    bits: float


@dataclass(frozen=True)
class Buckets:
    values: Sequence[Ints]
    """For each table, the value of each bucket."""
    users: Floats
    """A user in n buckets counts 1/n in each, so that no sum overstates the users of a merged bucket."""
    k: Ints


def rung_of(groups: Ints, users: Floats) -> Rung:
    shares = np.bincount(groups, users) / users.sum()
    return Rung(groups, float(-shares @ np.log2(shares)))


def ladder(users: Floats, pooled: NDArray[np.bool_], *, ordered: bool) -> list[Rung]:
    """Starts with the `pooled` values as one group, then merges the smallest pair until one group is left.

    Values that are `ordered`, such as age bands, merge only with their neighbours.
    """
    named = np.flatnonzero(~pooled)
    groups = np.full(len(users), len(named))
    groups[named] = np.arange(len(named))
    rungs: list[Rung] = []
    shown = np.inf
    while True:
        sizes = np.bincount(groups, users)
        if len(sizes) <= max(12, 0.8 * shown):  # long ladders skip rungs
            rungs.append(rung_of(groups, users))
            shown = len(sizes)
        if len(sizes) == 1:
            return rungs
        if ordered:
            first = int(np.argmin(sizes[:-1] + sizes[1:]))
            second = first + 1
        else:
            first, second = sorted(np.argsort(sizes, kind="stable")[:2])
        groups = np.where(groups == second, first, groups - (groups > second))


def least_loss(buckets: Buckets, ladders: Sequence[Sequence[Rung]], k: int) -> list[Rung] | None:
    """Branch and bound. A choice that fails with the remaining tables left out fails with them too."""
    work = 0

    def refined(merged: Ints, table: int, rung: Rung) -> Ints | None:
        nonlocal work
        work += len(merged) + 2000
        cells = merged * (rung.groups.max() + 1) + rung.groups[buckets.values[table]]
        finer = np.unique(cells, return_inverse=True)[1]
        enough = np.bincount(finer, buckets.users) > k - 1 + 1e-6
        enough[finer[buckets.k >= k]] = True
        return finer if enough.all() else None

    whole = np.zeros(len(buckets.k), np.int64)
    usable = [
        [r for r in rungs if refined(whole, table, r) is not None] for table, rungs in enumerate(ladders)
    ]
    if not all(usable):
        return None
    best: list[Rung] = []
    most = -1.0
    open_choices: list[tuple[Ints, list[Rung], int]] = [(whole, [], 0)]
    while open_choices and (work < WORK or not best):
        merged, chosen, step = open_choices.pop()
        table = len(chosen)
        rung = usable[table][step]
        bits = sum(r.bits for r in chosen) + rung.bits
        if bits + sum(rungs[0].bits for rungs in usable[table + 1 :]) <= most:
            continue
        if step + 1 < len(usable[table]):
            open_choices.append((merged, chosen, step + 1))
        if (finer := refined(merged, table, rung)) is None:
            continue
        if table + 1 < len(usable):
            open_choices.append((finer, [*chosen, rung], 0))
        else:
            best, most = [*chosen, rung], bits
    return best
