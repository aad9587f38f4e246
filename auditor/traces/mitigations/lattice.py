"""Search the generalisation lattice for the least loss of information that gives k-anonymity.

Each table has a hierarchy of ever coarser groupings of its values. Of all choices of one level for each table
that leave k users in every bucket, the search takes the one with the largest sum of the tables' entropies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Floats, Ints

SEARCH_BUDGET = 20_000_000
"""Buckets regrouped before the search settles for the best choice so far."""
STEP_OVERHEAD = 2000
"""The fixed cost of one regrouping, counted in buckets."""
EVERY_LEVEL_UP_TO = 12
LEVEL_RATIO = 0.8
"""Above `EVERY_LEVEL_UP_TO` groups, each level has at most this share of the groups of the one before."""


@dataclass(frozen=True)
class Level:
    """One grouping of a table's values."""

    groups: Ints
    """The group of each value."""
    entropy: float
    """Of a user's group, in bits."""


@dataclass(frozen=True)
class Buckets:
    """The distinct combinations of static values (equivalence classes), before any merging."""

    values: Sequence[Ints]
    """For each table, the value of each bucket."""
    users: Floats
    """A user in n buckets counts 1/n in each, so that no sum overstates the users of a merged bucket."""
    k: Ints
    """The distinct users of each bucket."""


def make_level(groups: Ints, users: Floats) -> Level:
    """Return a grouping with its entropy, given the users of each value."""
    shares = np.bincount(groups, users) / users.sum()
    return Level(groups, float(-shares @ np.log2(shares)))


def build_hierarchy(users: Floats, pooled: NDArray[np.bool_], *, ordered: bool) -> list[Level]:
    """Return ever coarser levels, made by merging the smallest pair of groups until one group is left.

    The `pooled` values start as one group. `ordered` values, such as age bands, merge only with neighbours.
    """
    named = np.flatnonzero(~pooled)
    groups = np.full(len(users), len(named))
    groups[named] = np.arange(len(named))
    levels: list[Level] = []
    last_kept = np.inf
    while True:
        sizes = np.bincount(groups, users)
        if len(sizes) <= max(EVERY_LEVEL_UP_TO, LEVEL_RATIO * last_kept):
            levels.append(make_level(groups, users))
            last_kept = len(sizes)
        if len(sizes) == 1:
            return levels
        if ordered:
            first = int(np.argmin(sizes[:-1] + sizes[1:]))
            second = first + 1
        else:
            first, second = sorted(np.argsort(sizes, kind="stable")[:2])
        groups = np.where(groups == second, first, groups - (groups > second))


def best_levels(buckets: Buckets, hierarchies: Sequence[Sequence[Level]], k: int) -> list[Level] | None:
    """Return the level of each table that keeps most entropy at k users a bucket, or None if none reaches k.

    Branch and bound, one table at a time. Adding a table only splits buckets, so a partial choice that
    falls below k is pruned.
    """
    work = 0

    def split(merged: Ints, table: int, level: Level) -> Ints | None:
        """Split the merged buckets by one more table; return None if one then has fewer than k users."""
        nonlocal work
        work += len(merged) + STEP_OVERHEAD
        cells = merged * (level.groups.max() + 1) + level.groups[buckets.values[table]]
        finer = np.unique(cells, return_inverse=True)[1]
        enough = np.bincount(finer, buckets.users) > k - 1 + 1e-6
        enough[finer[buckets.k >= k]] = True
        return finer if enough.all() else None

    one_bucket = np.zeros(len(buckets.k), np.int64)
    usable = [
        [level for level in levels if split(one_bucket, table, level) is not None]
        for table, levels in enumerate(hierarchies)
    ]
    if not all(usable):
        return None
    best: list[Level] = []
    best_entropy = -1.0
    stack: list[tuple[Ints, list[Level], int]] = [(one_bucket, [], 0)]
    while stack and (work < SEARCH_BUDGET or not best):
        merged, chosen, step = stack.pop()
        table = len(chosen)
        level = usable[table][step]
        entropy = sum(earlier.entropy for earlier in chosen) + level.entropy
        if entropy + sum(levels[0].entropy for levels in usable[table + 1 :]) <= best_entropy:
            continue
        if step + 1 < len(usable[table]):
            stack.append((merged, chosen, step + 1))
        if (finer := split(merged, table, level)) is None:
            continue
        if table + 1 < len(usable):
            stack.append((finer, [*chosen, level], 0))
        else:
            best, best_entropy = [*chosen, level], entropy
    return best
