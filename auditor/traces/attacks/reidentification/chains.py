"""How long a user can be followed: right links form a chain until the first query that is not linked."""

import numpy as np

from auditor.core.measurements import Curves, Facts, Metric, Point
from auditor.traces.attacks.reidentification.links import Scored
from auditor.traces.segments import Flags, run_starts
from auditor.traces.trace import DAY, SECOND

DURATIONS = (60, 600, 3600, 6 * 3600, *(days * DAY // SECOND for days in (1, 7, 30, 90, 365)))
"""In seconds."""


def longest_chains(scored: Scored, to_previous: Flags) -> tuple[Facts, Curves]:
    """Describe each user's longest chain. `to_previous` marks the links to a user's previous query."""
    heads = np.flatnonzero(~to_previous | run_starts(scored.user))
    tails = np.append(heads[1:], len(to_previous)) - 1
    of_user = np.flatnonzero(run_starts(scored.user[heads]))
    returning = np.add.reduceat(tails - heads + 1, of_user) > 1
    if not returning.any():
        return {}, {}
    seconds = np.maximum.reduceat(scored.time[tails] - scored.time[heads], of_user)[returning] / SECOND
    queries = np.maximum.reduceat(tails - heads + 1, of_user)[returning]
    facts: Facts = {
        "followed_seconds": round(float(np.median(seconds)), 3),
        "followed_queries": round(float(np.median(queries)), 1),
    }
    return facts, {
        "followed": tuple(Point(x=limit, y=Metric(value=np.mean(seconds >= limit))) for limit in DURATIONS)
    }
