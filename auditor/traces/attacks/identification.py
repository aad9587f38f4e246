"""Singles users out by the rows that they read in static tables: k-anonymity, counted exactly.

Hashemi et al., "Data Leakage via Access Patterns of Sparse Features in Deep Learning-based Recommendation
Systems", arXiv:2212.06264.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point
from auditor.traces.engines import count_lines, only_line
from auditor.traces.trace import Trace

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame

NAME = "identification"
MAX_PAIRED = 8
"""Pairs are formed among this many tables, those with the most rows in use."""
MAX_COMPARED = 2_000_000
"""With more lines to regroup than this, tables are tried singly and no pairs are."""


@dataclass(frozen=True)
class ProfileRows:
    """Who reads which static rows. Without a user column, each event stands for a user."""

    lines: Frame
    """The static columns with `user`, or, where no user is in two buckets, with each bucket's `k`."""

    @property
    def by_user(self) -> bool:
        """Some user is in several buckets, so the lines hold users and not counts."""
        return "user" in self.lines.columns

    def buckets(self, columns: Sequence[str]) -> Frame:
        """Return each combination of these columns with its number of users, `k`."""
        size = nw.col("user").n_unique() if self.by_user else nw.col("k").sum()
        return self.lines.group_by(*columns).agg(k=size.cast(nw.Int64))

    def users_by_k(self, engine: Engine, columns: Sequence[str]) -> Frame:
        """Return the number of `users` for each `k`. A user in several buckets counts at the smallest."""
        if not self.by_user:
            return engine.aggregate(self.lines, ["k"], {"users": "k * count(*)"})
        sized = self.lines.join(self.buckets(columns), on=list(columns))
        return sized.group_by("user").agg(nw.col("k").min()).group_by("k").agg(users=nw.len())

    def summary(self, columns: Sequence[str]) -> Frame:
        """Return one line for these columns: buckets, min_k, unique_users."""
        alone = (nw.col("k") == 1).cast(nw.Int64)
        if self.by_user:
            user = nw.col("user")
            buckets = self.lines.group_by(*columns).agg(user.min(), k=user.n_unique())
            # n_unique counts null as a value, and a bucket of several users leaves one.
            unique: nw.Expr = nw.when(alone == 1).then(user).n_unique() - (1 - alone).max()
        else:
            buckets, unique = self.buckets(columns), alone.sum()
        figures = buckets.select(buckets=nw.len(), min_k=nw.col("k").min(), unique_users=unique)
        return figures.select(nw.all().cast(nw.Int64))


def profile_rows(trace: Trace, profiles: Frame) -> ProfileRows:
    """Return who reads which static rows, already counted by bucket where no user is in two."""
    columns = list(trace.static.values())
    if trace.target.user is None:
        weight = "sum(events)"
    else:
        profiles, weight = profiles.drop_nulls("user") if trace.events_without_user else profiles, "count(*)"
        if not trace.recorded.people.unchanging:
            counts = profiles.select(nw.len(), users=nw.col("user").n_unique())
            lines, users = only_line(trace.engine, counts).values()
            if lines > users:
                return ProfileRows(profiles.select("user", *columns))
    return ProfileRows(trace.engine.aggregate(profiles, columns, {"k": f"cast({weight} AS bigint)"}))


def identify(trace: Trace, settings: Settings) -> list[Measurement]:
    """Count how many users share each combination of static rows."""
    if trace.profiles is None or not trace.static:
        return [Measurement(attack=NAME, missing="The target has no static table.", applies=False)]
    settings.progress("Counting the users in each bucket")
    engine, columns = trace.engine, list(trace.static.values())
    with engine.scope():
        people = profile_rows(trace, trace.profiles)
        if not (settings.brief or people.by_user):  # the buckets are regrouped for each table and pair
            people = ProfileRows(engine.cache(people.lines))
        found = engine.collect(people.users_by_k(engine, columns))
        by_k = sorted((line["k"], line["users"]) for line in found.to_pylist())
        if not by_k:
            missing = "No user of the trace has a profile. Check that both files spell user ids alike."
            return [Measurement(attack=NAME, missing=missing)]
        if people.by_user:
            buckets = count_lines(engine, people.buckets(columns))
        else:
            buckets = sum(count // k for k, count in by_k)
        tables = {} if settings.brief else _contributions(trace, people, buckets)
    users = sum(count for _, count in by_k)
    at_most = [sum(count for k, count in by_k if k <= limit) for limit in range(1, 11)]
    exact = {
        "min_k": by_k[0][0],
        "unique_users": at_most[0],
        "buckets": buckets,
        "mean_risk": sum(count / k for k, count in by_k) / users,
    }
    curve = tuple(Point(x=k, y=Metric(value=count)) for k, count in enumerate(at_most, 1))
    counted = trace.target.user is not None
    left_out = trace.users - users if counted else 0
    doubt = "A sample without users bounds k from neither side. Name the trace's `user` column."
    return [
        Measurement(
            attack=NAME,
            metrics=_bounded(exact, counted=counted, sample=trace.target.sample),
            curves={} if settings.brief else {"users_with_k_at_most": curve},
            facts={
                "users": users if counted else None,
                "tables": len(columns),
                "left_out": left_out,
            },
            tables=tables,
            notes=tuple(_notes(trace, people, left_out)),
            doubt=doubt if trace.target.sample and not counted else None,
        )
    ]


def _bounded(figures: dict[str, float], *, counted: bool, sample: bool) -> Metrics:
    """Turn counts into metrics. Events overstate a bucket's users, and a sample understates them."""
    if not counted:
        at_most, at_least = {"min_k"}, {"unique_users", "mean_risk"}
    elif sample:
        at_most, at_least = {"unique_users", "mean_risk"}, {"min_k", "buckets"}
    else:
        at_most = at_least = set()
    return {
        name: Metric(value=x, low=x if name in at_least else None, high=x if name in at_most else None)
        for name, x in figures.items()
    }


def _contributions(trace: Trace, people: ProfileRows, buckets: int) -> dict[str, tuple[Facts, ...]]:
    """Return what each table and each pair of tables gives away by itself, worst first."""

    def summaries(groups: Sequence[Sequence[str]]) -> list[dict[str, int]]:
        frames = [people.summary([trace.static[name] for name in group]) for group in groups]
        return [only_line(trace.engine, frame) for frame in frames]

    def worst_first(lines: list[Facts]) -> tuple[Facts, ...]:
        return tuple(
            sorted(lines, key=lambda x: (-int(x["unique_users"] or 0), x["min_k"], -int(x["buckets"] or 0)))
        )

    names = list(trace.static)
    alone = dict(zip(names, summaries([[name] for name in names]), strict=True))
    singles: dict[str, Facts] = {name: {"table": name, **alone[name]} for name in names}
    pairs: list[Facts] = []
    if len(names) > 1 and (trace.users if people.by_user else buckets) <= MAX_COMPARED:
        largest = sorted(names, key=lambda name: -alone[name]["buckets"])[:MAX_PAIRED]
        groups = list(combinations([name for name in names if name in largest], 2))
        pairs = [{"tables": " + ".join(g), **line} for g, line in zip(groups, summaries(groups), strict=True)]
        for name, rest in zip(
            largest, summaries([[n for n in names if n != x] for x in largest]), strict=True
        ):
            singles[name]["unique_without"] = rest["unique_users"]
    return {"tables": worst_first(list(singles.values())), "pairs": worst_first(pairs)}


def _notes(trace: Trace, people: ProfileRows, left_out: int) -> Iterator[str]:
    if trace.target.user is None:
        yield (
            "The target names no user column, so events were counted. That bounds k from above: it can "
            "breach a rule, but never pass one."
        )
    elif trace.events_without_user:
        yield f"{trace.events_without_user:,} events have no user and were left out."
    if trace.target.sample:
        yield "The trace holds only some of the users, so each bucket's k is a lower bound."
    if left_out:
        yield f"{left_out:,} users have no profile and were left out."
    if people.by_user:
        yield "Some users' profiles change. They count in each bucket that they appear in."


IDENTIFICATION = Attack(
    name=NAME,
    metrics=(
        MetricSpec("min_k", "count", worse="lower", brief=True, people_curve="users_with_k_at_most"),
        MetricSpec("unique_users", "count"),
        MetricSpec("buckets", "count"),
        MetricSpec("mean_risk", "share"),
    ),
    run=identify,
)
