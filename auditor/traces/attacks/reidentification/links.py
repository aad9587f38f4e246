"""Links each query to the latest earlier one that offers the surest of its keys.

The queries of the first batch of users are scored. Earlier queries may come from any batch: a later batch can
only replace a link by a surer or a nearer one, so the result does not depend on how the users are cut up.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.traces.attacks.signals import BatchView, user_weights
from auditor.traces.segments import Flags, Hashes, mix, offsets_of, place_in_run, run_starts

if TYPE_CHECKING:
    from auditor.stats.intervals import Floats, Ints
    from auditor.traces.attacks.reidentification.matchers import Matcher

MAX_SCORED = 500_000
"""With more queries in the first batch, the busiest users are scored on their latest ones."""
MIN_AGREEMENT = 0.001
"""Of several keys, one that ties fewer queries to their user's previous one is skipped, to save time."""
UNLINKED = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Scored:
    """The queries whose links are scored, ordered by user and time."""

    view: BatchView
    queries: Ints
    """Their places in the batch."""
    user: Ints
    time: Ints
    repeat: Flags
    weight: Floats
    """Makes each user's repeat queries count as one together."""


@dataclass(frozen=True)
class Links:
    """For each scored query, the link that one matcher has made so far. `extend` updates it in place."""

    level: NDArray[np.int16]
    """Which key matched: 0 is the surest, and `UNLINKED` none."""
    time: Ints
    """That of the earlier query."""
    lot: NDArray[np.uint32]
    """Decides between earlier queries of one time, at random."""
    right: Flags
    sightings: NDArray[np.int32]
    """The earlier queries that offered the key. The attacker trusts a rare key more."""
    shared: Flags
    """Another user offered the key earlier."""


@dataclass(frozen=True)
class Timeline:
    """The queries of a batch in order of time."""

    view: BatchView
    order: Ints
    """Their places in the batch."""
    user: Ints
    time: Ints
    lot: NDArray[np.uint32]
    earlier: Ints
    """For each scored query, how many of these are earlier."""


def scored_queries(view: BatchView) -> Scored:
    """Choose the queries to score: all of the first batch, unless a few users hold very many."""
    queries, each = np.arange(len(view.repeats)), view.queries
    if len(queries) > MAX_SCORED:
        limits = np.unique(each)
        fitting = limits[[np.minimum(each, limit).sum() <= MAX_SCORED for limit in limits]]
        from_last = each[view.user_number] - place_in_run(~view.repeats)
        queries = queries[from_last <= max(fitting.max(initial=2), MAX_SCORED // len(each))]
    repeat = view.repeats[queries]
    weight = user_weights(view.user_number[queries], repeat)
    return Scored(view, queries, view.batch.user[queries], view.batch.time[queries], repeat, weight)


def no_links(scored: Scored) -> Links:
    """Return links in which no query is linked yet."""
    types = (np.int16, np.int64, np.uint32, bool, np.int32, bool)
    links = Links(
        **{f.name: np.zeros(len(scored.user), t) for f, t in zip(fields(Links), types, strict=True)}
    )
    links.level[:] = UNLINKED
    return links


def timeline_of(view: BatchView, scored: Scored) -> Timeline:
    """Order a batch's queries by time."""
    batch = view.batch
    lot = mix(batch.user ^ batch.time).astype(np.uint32)
    order = np.argsort(batch.time)
    time = batch.time[order]
    # Ties are ordered by lot in a second sort, of nearly sorted keys. That is far quicker than np.lexsort.
    order = order[np.argsort(np.cumsum(run_starts(time)) << 32 | lot[order], kind="stable")]
    return Timeline(view, order, batch.user[order], time, lot[order], np.searchsorted(time, scored.time))


def extend(links: Links, matcher: Matcher, scored: Scored, timeline: Timeline) -> None:
    """Let the queries of one more batch compete for each link."""
    for level, probe, offer in _keys(matcher, scored, timeline.view):
        seeking = np.flatnonzero((links.level >= level) & (probe != 0))
        found, query, sightings, one_user = _latest(
            probe[seeking], timeline.earlier[seeking], offer[timeline.order], timeline.user
        )
        at = seeking[found]
        time, lot, right = timeline.time[query], timeline.lot[query], timeline.user[query] == scored.user[at]
        surer = links.level[at] > level
        links.sightings[at] = np.where(surer, 0, links.sightings[at]) + sightings
        links.shared[at] = (links.shared[at] & ~surer) | ~(right & one_user)
        wins = surer | (time > links.time[at]) | ((time == links.time[at]) & (lot > links.lot[at]))
        at = at[wins]
        links.level[at], links.time[at], links.lot[at], links.right[at] = (
            level,
            time[wins],
            lot[wins],
            right[wins],
        )


def _keys(matcher: Matcher, scored: Scored, view: BatchView) -> Iterator[tuple[int, Hashes, Hashes]]:
    """Yield the level of each key, the scored queries' probes, and the offers of this batch."""
    first = scored.view
    offers = None if view is first else matcher.keys(view)
    for level, own in enumerate(matcher.keys(first)):
        offer = own.offer if offers is None else next(offers).offer
        if not level or first.agreement(np.where(own.probe, own.probe, 1), own.offer) >= MIN_AGREEMENT:
            yield level, own.probe[scored.queries], offer


def _latest(probes: Hashes, earlier: Ints, offers: Hashes, users: Ints) -> tuple[Ints, Ints, Ints, Flags]:
    """Find for each probe its last offer among the `earlier` first ones: an as-of join.

    Returns the probes that have one and, for each, that offer's place, the number of earlier offers of the
    key, and whether these are all one user's.
    """
    coded = pa.array(probes).dictionary_encode()
    offer_codes = np.asarray(pc.index_in(offers, coded.dictionary).fill_null(-1), np.int64)
    places = np.flatnonzero(offer_codes >= 0)
    by_key = np.sort(offer_codes[places] << 32 | places)
    codes = np.asarray(coded.indices, np.int64)
    start = offsets_of(np.bincount(offer_codes[places], minlength=len(coded.dictionary)))[codes]
    end = np.searchsorted(by_key, codes << 32 | earlier)
    found = np.flatnonzero(end > start)
    start, last, places = start[found], end[found] - 1, by_key & (2**32 - 1)
    turns = np.cumsum(run_starts(users[places]))
    return found, places[last], last - start + 1, turns[last] == turns[start]
