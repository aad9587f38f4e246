"""Features that are too many to learn from all at once: pairs across tables, order, and kinds of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import dense_codes, joint_codes, scrambled
from auditor.traces.attacks.sensitive_attribute.activity import HOUR
from auditor.traces.attacks.sensitive_attribute.features import Matrix, tally, users_of
from auditor.traces.attacks.sensitive_attribute.observations import Observations, UserAccesses
from auditor.traces.segments import run_starts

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
    code: Ints
    """From 0."""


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
    """List the families to search."""
    users = np.arange(seen.users)
    static = [Channel(f"“{name}”", seen.profile_user, row) for name, row in seen.profile_rows.items()]
    pairs = list(combinations(static, 2))
    if len(static) > 1:
        static.append(
            Channel("the static tables", seen.profile_user, joint_codes(*seen.profile_rows.values()))
        )
    of_users = [Channel(f"“{name}”", users_of(rows), rows.indices) for name, rows in seen.rows.items()]
    singles = [*of_users, *(kind for name, rows in seen.rows.items() for kind in _kinds_of_rows(name, rows))]
    singles += [_ranges(channel) for channel in static[: len(seen.profile_rows)]]
    of_users += [
        Channel(f"the reads of “{n}”", h.user, dense_codes(h.value)) for n, h in seen.activity.sizes.items()
    ]
    if hours := seen.activity.hours:
        of_users.append(Channel("the time of day", hours.user, hours.value % 24 // HOURS_IN_BAND))
    pairs += product(static, of_users)

    tables = [_in_order(name, accesses) for name, accesses in seen.accesses.items()]
    query_pairs = list(combinations([*tables, *_of_queries(seen)], 2))
    if len(tables) > 2:
        query_pairs.append((tables[0], _all_together(tables[1:], len(seen.query_user))))
    if seen.activity.hours:
        query_pairs += [(table, _previous(table, seen.query_user)) for table in tables]
    found = [Candidate(one.name, (one,), partial(_single, one, seen.users)) for one in singles]
    for both, user_of in [*product(pairs, [users]), *product(query_pairs, [seen.query_user])]:
        description = f"{both[0].name} with {both[1].name}"
        found.append(Candidate(description, both, partial(_pairs, *both, user_of, seen.users)))
    return [candidate for candidate in found if candidate.cost]


def _kinds_of_rows(name: str, rows: Matrix) -> Iterator[Channel]:
    """Describe rows in ways that carry over between users who have no row in common."""
    user, readers = users_of(rows), np.bincount(rows.indices, minlength=rows.shape[1])
    yield _ranges(Channel(f"“{name}”", user, rows.indices))
    yield Channel(f"the popularity of rows of “{name}”", user, np.log2(readers).astype(np.int8)[rows.indices])
    yield Channel(f"rereads of “{name}”", user, np.minimum(rows.data, MAX_REREADS).astype(np.int8))


def _ranges(channel: Channel) -> Channel:
    width = channel.code.max(initial=0) // ROW_RANGES + 1
    return Channel(f"ranges of rows of {channel.name}", channel.owner, channel.code // width)


def _in_order(name: str, accesses: UserAccesses) -> Channel:
    """Order a query's reads as the trace lists them, so that those of one place in two tables meet first."""
    order = np.lexsort((accesses.age, accesses.event)) if accesses.age.any() else slice(None)
    return Channel(f"“{name}”", accesses.query[order], accesses.row[order])


def _of_queries(seen: Observations) -> Iterator[Channel]:
    queries = np.arange(len(seen.query_user))
    for name, sizes in seen.query_sizes.items():
        yield Channel(f"the reads of “{name}”", queries, sizes)
    if seen.activity.hours:
        yield Channel("the time of day", queries, seen.query_time // HOUR % 24 // HOURS_IN_BAND)


def _all_together(tables: list[Channel], queries: int) -> Channel:
    """Return one code for all that each query read from these tables."""
    content = np.zeros(queries, np.int64)
    for table in tables:
        content = scrambled(
            content + np.bincount(table.owner, scrambled(table.code), queries).astype(np.int64)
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
    counts = [np.bincount(channel.owner, minlength=len(user_of)) for channel in (first, second)]
    longer, shorter = np.maximum(*counts), np.minimum(*counts)
    diagonal = max(int(longer @ (shorter > 0)), 1)
    taken = longer * np.minimum(shorter, max((most or FULL_PAIRS) // diagonal, 1))
    if most and most < diagonal:
        taken *= scrambled(np.arange(len(user_of))) < 2**31 * most / diagonal
    owner = np.repeat(np.arange(len(user_of)), taken)
    shift, place = np.divmod(np.arange(len(owner)) - (np.cumsum(taken) - taken)[owner], longer[owner])
    first_is_longer = (counts[0] >= counts[1])[owner]
    codes = [
        channel.code[(np.cumsum(count) - count)[owner] + (place + shift * shifts) % count[owner]].astype(
            np.int64
        )
        for channel, count, shifts in zip(
            (first, second), counts, (~first_is_longer, first_is_longer), strict=True
        )
    ]
    return tally(user_of[owner], codes[0] * (codes[1].max(initial=0) + 1) + codes[1], None, users)
