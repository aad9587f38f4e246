"""How long a user can be followed.

A query that changes the history shows the old key and the new one, so right links chain across updates until
the first query that the attacker cannot link.
"""

import numpy as np

from auditor.core.measurements import Curves, Facts, Metric, Point
from auditor.traces.attacks.reidentification.linking import NEVER, Links, starts
from auditor.traces.trace import SECOND

DAY_SECONDS = 86_400
DURATIONS = (
    60,
    600,
    3600,
    6 * 3600,
    DAY_SECONDS,
    7 * DAY_SECONDS,
    30 * DAY_SECONDS,
    90 * DAY_SECONDS,
    365 * DAY_SECONDS,
)


def longest_chains(links: Links, threshold: int) -> tuple[Facts, Curves]:
    """The longest chain of each user who came back. Needs every sighting."""
    order = np.lexsort((links.sightings.time, links.sightings.user))
    user, time, gap = links.sightings.user[order], links.sightings.time[order], links.gap[order]
    first = starts(user, time)
    previous = np.roll(time[first], 1)[np.cumsum(first) - 1]
    to_previous = links.right[order] & (gap <= threshold) & (time - gap == previous)
    joined = np.logical_or.reduceat(to_previous, np.flatnonzero(first))

    user, time = user[first], time[first]
    heads = np.flatnonzero(~joined)
    tails = np.append(heads[1:], len(time)) - 1
    of_user = np.flatnonzero(starts(user[heads]))
    returning = np.add.reduceat(tails - heads + 1, of_user) > 1
    if not returning.any():
        return {}, {}
    seconds = np.maximum.reduceat(time[tails] - time[heads], of_user)[returning] / SECOND
    queries = np.maximum.reduceat(tails - heads + 1, of_user)[returning]
    curve = tuple(Point(x=limit, y=Metric(value=np.mean(seconds >= limit))) for limit in DURATIONS)
    return _facts(float(np.median(seconds)), float(np.median(queries)), estimate=False), {"followed": curve}


def mean_chain(links: Links, threshold: int) -> tuple[Facts, Curves]:
    """The mean chain, from a sample of keys.

    A sample holds no whole chain. But each right link adds a query to one, and each chain ends in a link that
    failed or in a user's last query.
    """
    kept = links.right & (links.gap <= threshold)
    last = (links.sightings.until == NEVER) & ~links.linkable
    chains = int((links.linkable & ~kept).sum() + last.sum())
    if not chains:
        return {}, {}
    seconds = float(links.gap[kept].sum(dtype=float)) / SECOND / chains
    return _facts(seconds, 1 + int(kept.sum()) / chains, estimate=True), {}


def _facts(seconds: float, queries: float, *, estimate: bool) -> Facts:
    return {
        "followed_seconds": round(seconds, 3),
        "followed_queries": round(queries, 1),
        "followed_estimate": estimate,
    }
