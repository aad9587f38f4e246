"""What the observer saw of the sampled users, tied together by user and stripped of everything else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
from scipy import sparse

from auditor.core.kinds import Settings
from auditor.core.threads import thread_map
from auditor.stats.intervals import Ints
from auditor.traces.attacks import sampling
from auditor.traces.attacks.sampling import index_in_sorted, integers
from auditor.traces.attacks.sensitive_attribute.features import (
    FeatureSet,
    Matrix,
    combinations_of,
    feature_set,
    read_counts,
    tally,
)

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import Trace

MAX_PROFILES = 500_000


@dataclass(frozen=True)
class UserAccesses:
    """The accesses to one table, sorted by user and time."""

    user: Ints
    row: Ints
    count: Ints
    before: Ints
    """How many accesses the user had made by then."""


@dataclass(frozen=True)
class Observations:
    """All that the observer saw of the sampled users."""

    users: int
    tables: Sequence[UserAccesses]
    """The dynamic tables that are not protected."""
    reads: Sequence[Ints]
    """For every dynamic table, each user's number of accesses."""
    profile: Mapping[str, FeatureSet]
    thinned: bool

    @property
    def is_large(self) -> bool:
        """Whether there is enough to read for threads to pay."""
        return self.users + sum(len(table.row) for table in self.tables) / 50 >= 10_000

    def tallies(self, first: int | None = None) -> Matrix | None:
        """Count each user's reads of each row: in all, or among their `first` accesses to each table."""

        def counted(table: UserAccesses) -> Matrix:
            count = table.count if first is None else np.clip(first - table.before, 0, table.count)
            seen = count > 0
            return tally(table.user[seen], table.row[seen], count[seen], self.users)

        found = thread_map(counted, self.tables, worthwhile=first is None and self.is_large)
        return sparse.hstack(found, format="csr") if found else None

    def history(
        self, tallies: Matrix | None, rng: np.random.Generator, first: int | None = None
    ) -> dict[str, FeatureSet]:
        """Return the features of the dynamic tables: rows, and numbers of reads."""
        counts = [read_counts(reads if first is None else np.minimum(reads, first)) for reads in self.reads]
        kinds = {"rows": [] if tallies is None else [tallies], "reads": counts}
        return {name: feature_set(parts, rng) for name, parts in kinds.items() if parts}


def observe(trace: Trace, units: Ints, settings: Settings) -> Observations:
    """Collect the observations. Users are numbered by their index in `units`, which is sorted."""
    if not len(units):
        return Observations(0, (), (), {}, thinned=False)
    sampler = sampling.sampler_of(trace, settings.seed)
    tables, reads, thinned = [], [], False
    for table in trace.dynamic.values():
        counted = sampler.reads(table)
        user, known = _places(units, integers(counted["unit"]))
        reads.append(np.bincount(user, integers(counted["reads"])[known], len(units)).astype(np.int64))
        if table.spec.protection == "none":
            tables.append(_accesses(sampler.sample(table), units, settings))
            thinned |= bool(tables[-1].count.sum() < reads[-1].sum())
    return Observations(len(units), tables, reads, _profile(trace, units, settings), thinned)


def commonest_profiles(trace: Trace, profiles: Frame, columns: Sequence[str], most: int) -> Frame:
    """Keep each user's `most` commonest combinations of static rows."""
    if trace.recorded.people.unchanging:
        return profiles
    place = nw.col("events").cum_count().over("user", order_by=["rarity", *columns])
    return (
        profiles.with_columns(rarity=-nw.col("events"))
        .with_columns(place=place)
        .filter(nw.col("place") <= most)
    )


def _places(units: Ints, wanted: Ints) -> tuple[Ints, np.typing.NDArray[np.bool_]]:
    place = index_in_sorted(units, wanted)
    return place[place >= 0], place >= 0


def _accesses(sample: sampling.AccessSample, units: Ints, settings: Settings) -> UserAccesses:
    user, known = _places(units, sample.unit)
    query, row, count = sample.query[known], sample.row[known], sample.count[known]
    # Within a query, the order of rows would put the same ones first for every user.
    queries = np.cumsum((np.diff(user, prepend=-1) != 0) | (np.diff(query, prepend=0) != 0))
    order = np.argsort(queries + settings.rng("order in a query").random(len(user)), kind="stable")
    row, count = row[order], count[order]
    earlier = np.cumsum(count) - count
    return UserAccesses(user, row, count, earlier - earlier[np.searchsorted(user, user)])


def _profile(trace: Trace, units: Ints, settings: Settings) -> dict[str, FeatureSet]:
    visible = list(trace.static.values())
    if trace.profiles is None:
        return {}
    # Where a static table changes all the time, each user's commonest profiles stand for the rest.
    commonest = partial(commonest_profiles, trace, columns=visible, most=max(MAX_PROFILES // len(units), 1))
    found = sampling.sampler_of(trace, settings.seed).of_cohort(trace.profiles, commonest)
    user, known = _places(units, integers(found["unit"]))
    rows = [row for column in visible if len(np.unique(row := integers(found[column])[known])) > 1]
    if not rows:
        return {}
    rng = settings.rng("profile")
    kinds = {"static": feature_set([tally(user, row, None, len(units)) for row in rows], rng)}
    if len(rows) > 1:
        kinds["buckets"] = feature_set(combinations_of(user, rows, len(units)), rng)
    return kinds
