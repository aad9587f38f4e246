"""Features that are too many to learn from all at once: tuples across tables, order, and kinds of rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, permutations, product
from typing import Literal, NamedTuple

import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import index_in_sorted, joint_codes, scrambled
from auditor.traces.attacks.sensitive_attribute.activity import time_codes
from auditor.traces.attacks.sensitive_attribute.channels import Channel, FeatureFamily, as_sets, channel_of
from auditor.traces.attacks.sensitive_attribute.features import users_of
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.queries import Queries, RowCounts
from auditor.traces.segments import offsets_of, run_starts
from auditor.traces.trace import DAY, HOUR, SECOND

MAX_PAIRED = 40
"""The tables of each role, and the read counts, that are tried together."""
ROW_RANGES = 32
MAX_REREADS = 8
HOURS_IN_BAND = 4


class ChannelKey(NamedTuple):
    """Names a channel. A slot is one place in the lists of one line of the trace."""

    owner: Literal["user", "query", "slot"]
    kind: str
    table: str = ""
    lag: int = 0
    """How many of the user's queries earlier the channel is read."""

    def earlier(self, lag: int = 1) -> "ChannelKey":
        """Return the same channel, so many queries before."""
        return self._replace(lag=lag)

    @property
    def description(self) -> str:
        """The channel's name in the report."""
        return DESCRIPTIONS[self.kind].format(self.table) + LAGS[self.lag]


DESCRIPTIONS = {
    "static": "“{}”",
    "rows": "“{}”",
    "bucket": "the static tables",
    "ranges": "ranges of rows of “{}”",
    "popularity": "the popularity of rows of “{}”",
    "rereads": "rereads of “{}”",
    "reads": "the reads of “{}”",
    "previous": "the read of “{}” before it",
    "place": "its place in the list",
    "others": "all other dynamic tables",
    "hour": "the time of day",
    "weekday": "the weekday",
    "minute": "the minute",
    "second": "the second",
    "fraction": "the fraction of a second",
    "period": "the period",
    "gap": "the time to the next query",
    "exact gap": "the seconds to the next query",
}
LAGS = ("", " in the query before", " two queries before")
Batches = Sequence[Mapping[ChannelKey, Channel]]
"""All channels, for each batch of users."""


def channels_of(
    seen: ObservedUsers, queries: Queries, rows: Mapping[str, RowCounts]
) -> dict[ChannelKey, Channel]:
    """Return all channels of the users who made these queries and read these rows."""
    of_slots = _slot_channels(queries) if seen.queries.has_lists else ()
    return dict([*_user_channels(seen, rows), *_query_channels(seen, queries), *of_slots])


def basic_families(seen: ObservedUsers, batches: Batches) -> list[FeatureFamily]:
    """List the channels that are tried alone, and the pairs that one user, query or slot shows."""
    of = partial(_keys, batches)
    static, rows = of("user", "static"), of("query", "rows")
    alone = of("user", "rows", "ranges", "popularity", "rereads", most=None)
    tuples = [
        *zip([*alone, *of("query", "gap", "exact gap", "minute", "second", "fraction", "period")]),
        *combinations(static, 2),
        *product([*static, *of("user", "bucket")], of("user", "rows", "reads", "hour")),
        *combinations(of("query", "rows", "reads", "hour"), 2),
        *combinations(of("slot", "rows"), 2),
        *product(rows[:1], of("query", "others")),
        *((key, key.earlier()) for key in of("query", "rows", "reads", "gap") if seen.activity.hours),
        *zip(of("slot", "rows"), of("slot", "previous"), strict=True),
    ]
    return _families(tuples, batches, seen.users)


def further_families(seen: ObservedUsers, batches: Batches) -> list[FeatureFamily]:
    """List the wider patterns: three tables, longer orders, and rows beside their place or date."""
    of = partial(_keys, batches)
    static, rows, slots = of("user", "static"), of("query", "rows"), of("slot", "rows")
    ordered = rows if seen.activity.hours else []
    tuples = [
        *combinations([*static, *rows], 3),
        *combinations(slots, 3),
        *((key, key) for key in rows if slots),
        *product(slots, of("slot", "place")),
        *product(of("query", "rows", "reads"), of("query", "gap", "weekday", "period")),
        *((one, other.earlier()) for one, other in permutations(ordered, 2)),
        *((key, key.earlier(2)) for key in ordered),
        *((key, key.earlier(), key.earlier(2)) for key in ordered),
    ]
    return _families(tuples, batches, seen.users)


def cut_to_queries(batches: Batches, most: int) -> Batches:
    """Return the channels cut to about `most` queries, so that each of thousands of families costs little."""
    keys = _keys(batches, "query", "rows", "reads")[:1]
    if (queries := sum(len(batch[key].user) for batch in batches for key in keys)) <= most:
        return batches
    return [
        {key: each if key.owner == "user" else each.stretches(most / queries) for key, each in batch.items()}
        for batch in batches
    ]


def _keys(batches: Batches, owner: str, *kinds: str, most: int | None = MAX_PAIRED) -> list[ChannelKey]:
    """Return the first `most` channels of each of these kinds."""
    return [key for kind in kinds for key in [k for k in batches[0] if k[:2] == (owner, kind)][:most]]


def _families(tuples: Sequence[tuple[ChannelKey, ...]], batches: Batches, users: int) -> list[FeatureFamily]:
    def channels(keys: tuple[ChannelKey, ...]) -> Iterator[list[Channel]]:
        for batch in batches:
            found = [batch[key.earlier(0)] for key in keys]
            for number, key in enumerate(keys):
                for _ in range(key.lag):
                    found[number] = _handed_on(found[number], found[number].user)
                if key.owner != keys[-1].owner:
                    found[number] = _beside_queries(found[number], found[-1].user)
            yield found

    return [
        FeatureFamily(tuple(key.description for key in keys), partial(channels, keys), users)
        for keys in tuples
    ]


def _user_channels(
    seen: ObservedUsers, rows: Mapping[str, RowCounts]
) -> Iterator[tuple[ChannelKey, Channel]]:
    of_users = partial(channel_of, np.arange(seen.users))
    for name, row in seen.profile_rows.items():
        yield ChannelKey("user", "static", name), of_users(seen.profile_user, row)
        yield (
            ChannelKey("user", "ranges", name),
            of_users(seen.profile_user, row // (row.max() // ROW_RANGES + 1)),
        )
    if len(seen.profile_rows) > 1:
        yield (
            ChannelKey("user", "bucket"),
            of_users(seen.profile_user, joint_codes(*seen.profile_rows.values())),
        )
    for name, table in rows.items():
        # Ranges and popularity carry over between users who have no row in common.
        user, column, known = users_of(table.counts), table.counts.indices, seen.rows[name]
        ranges = np.searchsorted(known.ids, table.ids) // (len(known.ids) // ROW_RANGES + 1)
        readers = np.append(known.readers, 1)[index_in_sorted(known.ids, table.ids)]
        yield ChannelKey("user", "rows", name), of_users(user, scrambled(table.ids)[column])
        yield ChannelKey("user", "ranges", name), of_users(user, ranges[column])
        yield (
            ChannelKey("user", "popularity", name),
            of_users(user, np.log2(readers).astype(np.int64)[column]),
        )
        yield ChannelKey("user", "rereads", name), of_users(user, np.minimum(table.counts.data, MAX_REREADS))
    for name, sizes in seen.activity.sizes.items():
        yield ChannelKey("user", "reads", name), of_users(sizes.user, sizes.value)
    if hours := seen.activity.hours:
        yield ChannelKey("user", "hour"), as_sets(of_users(hours.user, hours.value % 24 // HOURS_IN_BAND))


def _query_channels(seen: ObservedUsers, queries: Queries) -> Iterator[tuple[ChannelKey, Channel]]:
    of_queries, every = partial(channel_of, queries.user), np.arange(len(queries.user))
    others = np.zeros(len(every), np.int64)
    for number, (name, table) in enumerate(queries.accesses.items()):
        code = scrambled(table.ids)[table.row]
        yield ChannelKey("query", "rows", name), as_sets(of_queries(table.query, code))
        if number and len(queries.accesses) > 2:
            others = scrambled(others + np.bincount(table.query, code, len(every)).astype(np.int64))
    if len(queries.accesses) > 2:
        yield ChannelKey("query", "others"), of_queries(every, others)
    for name, sizes in queries.sizes.items():
        yield ChannelKey("query", "reads", name), of_queries(every, sizes)
    if seen.activity.hours:
        time = queries.time
        codes = time_codes(queries.user, time, seen.queries.time)
        has_next = codes["gap"][0]
        codes |= {
            "hour": (every, time // HOUR % 24 // HOURS_IN_BAND),
            "weekday": (every, time // DAY % 7),
            "second": (every, time // SECOND % 60),
            "fraction": (every, time % SECOND * 100 // SECOND),
            "exact gap": (has_next, (np.diff(time)[has_next] + SECOND // 2) // SECOND % 2**31),
        }
        yield from ((ChannelKey("query", kind), of_queries(*entries)) for kind, entries in codes.items())


def _slot_channels(queries: Queries) -> Iterator[tuple[ChannelKey, Channel]]:
    """Yield the place of each slot, the row in it, and the row before it in its list."""
    lengths = np.zeros(len(queries.event_user), np.int64)
    for table in queries.accesses.values():
        lengths = np.maximum(lengths, np.bincount(table.event, minlength=len(lengths)))
    ends, event = offsets_of(lengths)[1:], np.arange(len(lengths)).repeat(lengths)
    user, every = queries.event_user[event], np.arange(len(event))
    yield ChannelKey("slot", "place"), channel_of(user, every, ends[event] - every)
    for name, table in queries.accesses.items():
        slot = ends[table.event] - 1 - table.age
        order = np.argsort(slot, kind="stable")
        rows = channel_of(user, slot[order], scrambled(table.ids)[table.row[order]])
        yield ChannelKey("slot", "rows", name), rows
        yield ChannelKey("slot", "previous", name), _handed_on(rows, event)


def _handed_on(channel: Channel, run: Ints) -> Channel:
    """Hand each owner's codes on to the next owner, where that is in the same run."""
    kept = channel.where(np.roll(~run_starts(run), -1).repeat(channel.counts))
    return Channel(kept.user, np.roll(kept.counts, 1), kept.code, kept.is_new)


def _beside_queries(static: Channel, user: Ints) -> Channel:
    """Give each query the row of one of its user's profiles."""
    counts = static.counts[user].clip(max=1)
    return Channel(user, counts, static.code[static.offsets[user[counts > 0]]])
