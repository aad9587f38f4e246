"""Features that are too many to learn from all at once: pairs across tables, order, and kinds of rows."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import dense_codes, joint_codes, scrambled
from auditor.traces.attacks.sensitive_attribute.activity import HOUR
from auditor.traces.attacks.sensitive_attribute.channels import Channel, FeatureFamily
from auditor.traces.attacks.sensitive_attribute.features import users_of
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers, UserAccesses
from auditor.traces.segments import run_starts

MAX_PAIRED = 40
"""The tables of each role, and the read counts, that are tried in pairs."""
ROW_RANGES = 32
MAX_REREADS = 8
HOURS_IN_BAND = 4


def feature_families(seen: ObservedUsers) -> list[FeatureFamily]:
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
    found = [
        *(FeatureFamily((one,), users, seen.users) for one in singles),
        *(FeatureFamily(both, users, seen.users) for both in _user_pairs(seen, static, dynamic)),
        *(FeatureFamily(both, seen.query_user, seen.users) for both in _query_pairs(seen)),
    ]
    return [family for family in found if family.size]


def _user_pairs(
    seen: ObservedUsers, static: list[Channel], dynamic: list[Channel]
) -> list[tuple[Channel, Channel]]:
    """Pair each static table, and the whole bucket, with all else that a user shows."""
    sizes = list(seen.activity.sizes.items())[:MAX_PAIRED]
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


def _query_pairs(seen: ObservedUsers) -> list[tuple[Channel, Channel]]:
    """Pair all that one query shows, and each table with its reads in the query before."""
    queries = np.arange(len(seen.query_user))
    tables = [_in_order(name, accesses) for name, accesses in seen.accesses.items()]
    sizes = list(seen.query_sizes.items())[:MAX_PAIRED]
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
