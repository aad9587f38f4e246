"""Turn the observations into the feature sets that the strategies read."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from auditor.traces.attacks.sensitive_attribute.activity import count_tallies, time_tallies
from auditor.traces.attacks.sensitive_attribute.features import (
    FeatureSet,
    Matrix,
    banded,
    combinations_of,
    counts_by_user,
    feature_set,
)
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.strategies import Sources, distinct_sets


def sources_of(seen: ObservedUsers, rng: np.random.Generator) -> Sources:
    """Return the features that need no search, by where they come from."""
    rows, user = list(seen.profile_rows.values()), seen.profile_user
    static = [*(counts_by_user(user, row, None, seen.users) for row in rows), *seen.static_entries]
    buckets = combinations_of(user, rows, seen.users) if len(rows) > 1 else []
    totals = feature_sets(rng, list(map(banded, seen.activity.totals)))
    return {
        "history": [*feature_sets(rng, [rows.counts for rows in seen.rows.values()]), *totals]
        if seen.rows
        else [],
        "profile": feature_sets(rng, static, buckets),
        "read_counts": [*feature_sets(rng, count_tallies(seen.activity)), *totals],
        "timing": feature_sets(rng, time_tallies(seen.activity, seen.queries.user, seen.queries.time)),
    }


def feature_sets(rng: np.random.Generator, *families: Sequence[Matrix]) -> list[FeatureSet]:
    """Return a feature set for each family of tallies that tells users apart."""
    return [features for tallies in families if (features := feature_set(tallies, rng))]


def all_present(sources: Sources) -> Matrix | None:
    """Return which user has which feature, over all sources."""
    parts = [features.present for features in distinct_sets(sources)]
    return sparse.hstack(parts, format="csr") if parts else None
