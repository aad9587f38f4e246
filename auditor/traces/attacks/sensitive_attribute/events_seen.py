"""The accuracy of `history` when the attacker has seen only each user's first accesses."""

from collections.abc import Mapping

import numpy as np

from auditor.core.kinds import Settings
from auditor.core.measurements import Point
from auditor.core.threads import thread_map
from auditor.traces.attacks.sensitive_attribute.features import banded, counts_by_user
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.scoring import (
    FEWER_REPEATS,
    MANY_USERS,
    cross_validate,
    mean_recall,
)
from auditor.traces.attacks.sensitive_attribute.sources import feature_sets
from auditor.traces.segments import place_in_run, run_starts

EVENTS_SEEN = (1, 2, 5, 10, 20, 50, 100, 200, 500)
"""Accesses to each table. The curve ends where all open tables together reach the last of these."""


def by_events_seen(
    seen: ObservedUsers, truths: Mapping[str, GroupLabels], settings: Settings
) -> dict[str, tuple[Point, ...]]:
    """Return a curve of balanced accuracy for each attribute that has two groups or more."""
    truths = {name: truth for name, truth in truths.items() if len(truth.names) > 1}
    if not truths or not seen.queries.accesses:
        return {}
    tables = [(t, place_in_run(run_starts(t.user))) for t in seen.queries.accesses.values()]

    def points(first: int) -> list[Point]:
        rows = [
            counts_by_user(t.user[place < first], t.row[place < first], None, seen.users)
            for t, place in tables
        ]
        totals = [banded(np.minimum(total, first)) for total in seen.activity.totals]
        history, found = feature_sets(settings.rng("events seen", first), rows, totals), []
        for name, truth in truths.items():
            rng = settings.rng("events seen", name, first)
            results = cross_validate(None, {"history": history}, truth, rng, repeats=FEWER_REPEATS).values()
            chance = np.full((FEWER_REPEATS, len(truth.names)), 1 / len(truth.names))
            recalls = next((result.recalls for result in results), chance)
            found.append(Point(x=first, y=mean_recall(recalls, truth.sizes, rng).metric()))
        return found

    longest = max(np.quantile(total, 0.75) for total in seen.activity.totals)
    last = max(min(longest, EVENTS_SEEN[-1] / len(tables)), 1)
    is_large = seen.users >= MANY_USERS
    firsts = [first for first in EVENTS_SEEN[:: 1 + is_large] if first <= last]
    return dict(zip(truths, zip(*thread_map(points, firsts, worthwhile=is_large), strict=True), strict=True))
