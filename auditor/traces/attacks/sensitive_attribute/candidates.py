"""Features that are too many to learn from all at once: pairs across tables, order, and kinds of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import dense_codes, joint_codes, scrambled
from auditor.traces.attacks.sensitive_attribute.activity import HOUR
from auditor.traces.attacks.sensitive_attribute.features import Matrix, tally, users_of
from auditor.traces.attacks.sensitive_attribute.observations import Observations, UserAccesses
from auditor.traces.segments import offsets_of, run_starts

MAX_PAIRED, MAX_PAIRED_SIZES = 40, 8
"""The tables of each role, and the read counts, that are tried in pairs."""
ROW_RANGES = 32
MAX_REREADS = 8
HOURS_IN_BAND = 4
FULL_PAIRS = 4_000_000
"""The pairs that a chosen candidate may hold, beyond one for each read."""


@dataclass(frozen=True, eq=False)
class Channel:
    """One thing that the observer sees of each owner (a user, or a query), perhaps several times over."""

    name: str
    owner: Ints
    """In ascending order."""
    code: NDArray[np.signedinteger[Any]]
    """From 0."""

    def entries_of(self, owners: Ints) -> tuple[Ints, Ints]:
        """Return where each owner's entries start, and how many there are."""
        starts, ends = (self._offsets[np.minimum(owners + step, len(self._offsets) - 1)] for step in (0, 1))
        return starts, ends - starts

    @cached_property
    def _offsets(self) -> Ints:
        return offsets_of(np.bincount(self.owner))


@dataclass(frozen=True)
class Candidate:
    """A family of features that is built on demand."""

    description: str
    channels: tuple[Channel, ...]
    build: Callable[[int | None], Matrix]
    """Takes the most entries that it may hold. Given None, it leaves no read out."""

    @property
    def cost(self) -> int:
        """The entries that it needs to leave no read out."""
        return max(len(channel.owner) for channel in self.channels)


def candidates(seen: Observations) -> list[Candidate]:
    """List the families of features that may reveal a group: each channel of reads alone, then pairs."""
    users = np.arange(seen.users)
    static = [Channel(f"“{name}”", seen.profile_user, row) for name, row in seen.profile_rows.items()]
    dynamic = [Channel(f"“{name}”", users_of(rows), rows.indices) for name, rows in seen.rows.items()]
    kinds = (kind for rows in dynamic for kind in _kinds_of_rows(rows))
    rereads = (
        Channel(
            f"rereads of {channel.name}", channel.owner, np.minimum(rows.data, MAX_REREADS).astype(np.int8)
        )
        for channel, rows in zip(dynamic, seen.rows.values(), strict=True)
    )
    singles = [*dynamic, *kinds, *rereads, *map(_ranges, static)]
    found = [Candidate(one.name, (one,), partial(_single, one, seen.users)) for one in singles]
    pairs = [
        *product(_user_pairs(seen, static, dynamic), [users]),
        *product(_query_pairs(seen), [seen.query_user]),
    ]
    for both, user_of in pairs:
        description = f"{both[0].name} with {both[1].name}"
        found.append(Candidate(description, both, partial(_pairs, *both, user_of, seen.users)))
    return [candidate for candidate in found if all(len(channel.owner) for channel in candidate.channels)]


def _user_pairs(
    seen: Observations, static: list[Channel], dynamic: list[Channel]
) -> list[tuple[Channel, Channel]]:
    """Pair each static table, and the whole bucket, with all else that a user shows."""
    sizes = list(seen.activity.sizes.items())[:MAX_PAIRED_SIZES]
    others = [
        *dynamic[:MAX_PAIRED],
        *(Channel(f"the reads of “{n}”", h.user, dense_codes(h.value)) for n, h in sizes),
    ]
    if hours := seen.activity.hours:
        others.append(Channel("the time of day", hours.user, hours.value % 24 // HOURS_IN_BAND))
    pairs = [*combinations(static[:MAX_PAIRED], 2), *product(static[:MAX_PAIRED], others)]
    if len(static) > 1:
        bucket = Channel("the static tables", seen.profile_user, joint_codes(*seen.profile_rows.values()))
        pairs += product([bucket], others)
    return pairs


def _query_pairs(seen: Observations) -> list[tuple[Channel, Channel]]:
    """Pair all that one query shows, and each table with its reads in the query before."""
    queries = np.arange(len(seen.query_user))
    tables = [_in_order(name, accesses) for name, accesses in seen.accesses.items()]
    sizes = list(seen.query_sizes.items())[:MAX_PAIRED_SIZES]
    channels = [*tables[:MAX_PAIRED], *(Channel(f"the reads of “{name}”", queries, n) for name, n in sizes)]
    pairs = [(tables[0], _all_together(tables[1:], len(queries)))] if len(tables) > 2 else []
    if seen.activity.hours:
        channels.append(Channel("the time of day", queries, seen.query_time // HOUR % 24 // HOURS_IN_BAND))
        pairs += [(table, _previous(table, seen.query_user)) for table in tables]
    return [*combinations(channels, 2), *pairs]


def _kinds_of_rows(rows: Channel) -> Iterator[Channel]:
    """Describe rows in ways that carry over between users who have no row in common."""
    yield _ranges(rows)
    popularity = np.log2(np.maximum(np.bincount(rows.code), 1)).astype(np.int8)
    yield Channel(f"the popularity of rows of {rows.name}", rows.owner, popularity[rows.code])


def _ranges(channel: Channel) -> Channel:
    width = channel.code.max(initial=0) // ROW_RANGES + 1
    return Channel(
        f"ranges of rows of {channel.name}", channel.owner, (channel.code // width).astype(np.int8)
    )


def _in_order(name: str, accesses: UserAccesses) -> Channel:
    """Order a query's reads as the trace lists them, so that those of one place in two tables meet first."""
    order = np.lexsort((accesses.age, accesses.event)) if accesses.age.any() else slice(None)
    return Channel(f"“{name}”", accesses.query[order], accesses.row[order])


def _all_together(tables: list[Channel], queries: int) -> Channel:
    """Return one code for all that each query read from these tables."""
    content = np.zeros(queries, np.int64)
    for table in tables:
        content = scrambled(
            content
            + np.bincount(table.owner, scrambled(table.code.astype(np.int64)), queries).astype(np.int64)
        )
    return Channel("all other dynamic tables", np.arange(queries), dense_codes(content))


def _previous(table: Channel, query_user: Ints) -> Channel:
    """Hand each query's reads on to the same user's next query."""
    handed_on = np.append(~run_starts(query_user)[1:], False)[table.owner]
    return Channel("the query before", table.owner[handed_on] + 1, table.code[handed_on])


def _single(channel: Channel, users: int, most: int | None) -> Matrix:
    return tally(channel.owner[:most], channel.code[:most].astype(np.int64), None, users)


def _pairs(first: Channel, second: Channel, user_of: Ints, users: int, most: int | None) -> Matrix:
    """Tally the pairs of codes that share an owner.

    An owner with m and n entries has m n pairs. They are taken a diagonal at a time, as far as there is room.
    Where there is none for one diagonal of each owner, a random share of the owners is taken.
    """
    owners, cost = np.arange(len(user_of)), max(len(first.owner), len(second.owner))
    if most and most < cost:
        draws = np.arange(len(owners) * most // cost + 1)
        owners = ((draws + scrambled(draws) / 2**31) * len(owners) / len(draws)).astype(np.int64)
    starts, counts = zip(*(channel.entries_of(owners) for channel in (first, second)), strict=True)
    longer, shorter = np.maximum(*counts), np.minimum(*counts)
    diagonals = max((most or FULL_PAIRS) // max(int(longer @ (shorter > 0)), 1), 1)
    taken = longer * np.minimum(shorter, diagonals)
    owner = np.repeat(np.arange(len(owners)), taken)
    shift, place = np.divmod(np.arange(len(owner)) - offsets_of(taken)[owner], longer[owner])
    first_is_longer = (counts[0] >= counts[1])[owner]
    one = first.code[starts[0][owner] + (place + shift * ~first_is_longer) % counts[0][owner]].astype(
        np.int64
    )
    other = second.code[starts[1][owner] + (place + shift * first_is_longer) % counts[1][owner]].astype(
        np.int64
    )
    return tally(user_of[owners[owner]], one * (other.max(initial=0) + 1) + other, None, users)
