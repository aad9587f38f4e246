"""Singles users out by the rows and read counts that describe them: k-anonymity, counted exactly.

Hashemi et al., "Data Leakage via Access Patterns of Sparse Features in Deep Learning-based Recommendation
Systems", arXiv:2212.06264.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point
from auditor.traces.attacks.profile_rows import ProfileRows, profile_rows, steady_signals
from auditor.traces.attacks.unattributed import doubt_about_profiles
from auditor.traces.engines import count_lines, only_line
from auditor.traces.trace import Trace, basis_of

NAME = "identification"
CURVE_KS = (*range(1, 11), 14, 19, 24, 29, 49, 99)
"""The users with at most each k are counted. Past 10, these lie just below the usual limits."""
MAX_PAIRED = 8
"""Pairs are formed among this many tables, those with the most rows in use."""
MAX_COMPARED = 2_000_000
"""With more lines to regroup than this, tables are tried singly and no pairs are."""


def identify(trace: Trace, settings: Settings) -> list[Measurement]:
    """Count how many users share each combination of static rows."""
    steady = steady_signals(trace, settings.seed)
    static = [table for table in trace.tables.values() if table.spec.role == "static"]
    if not static and not steady:
        return [Measurement(attack=NAME, missing="The target has no static table.", applies=False)]
    settings.progress("Counting the users in each bucket")
    engine = trace.engine
    with engine.scope():
        people = profile_rows(trace, steady, settings.seed)
        columns = list(people.columns.values())
        if not (settings.brief or people.by_user):  # the buckets are regrouped for each table and pair
            people = ProfileRows(engine.cache(people.lines), people.columns)
        found = engine.collect(people.users_by_k(engine, columns))
        by_k = sorted((line["k"], line["users"]) for line in found.to_pylist())
        if not by_k:
            missing = "No user of the trace has a profile. Check that both files spell user ids alike."
            return [Measurement(attack=NAME, missing=missing)]
        if people.by_user:
            buckets = count_lines(engine, people.buckets(columns))
        else:
            buckets = sum(count // k for k, count in by_k)
        tables = {} if settings.brief or buckets == 1 else _contributions(trace, people, buckets)
    users = sum(count for _, count in by_k)
    at_most = [sum(count for k, count in by_k if k <= limit) for limit in CURVE_KS]
    exact = {
        "min_k": by_k[0][0],
        "unique_users": at_most[0],
        "buckets": buckets,
        "mean_risk": sum(count / k for k, count in by_k) / users,
    }
    curve = tuple(Point(x=k, y=Metric(value=count)) for k, count in zip(CURVE_KS, at_most, strict=True))
    counted = trace.target.user is not None
    left_out = trace.users - users if counted else 0
    doubt = "A sample without users bounds k from neither side. Name the trace's `user` column."
    return [
        Measurement(
            attack=NAME,
            metrics=_bounded(exact, counted=counted, sample=trace.target.sample),
            curves={"users_with_k_at_most": curve},
            facts={
                "users": users if counted else None,
                "tables": len(columns),
                "left_out": left_out,
            },
            tables=tables,
            notes=tuple(_notes(trace, people, left_out, list(steady))),
            basis=basis_of(static) if buckets == 1 else "measured",
            incomplete=doubt_about_profiles(trace) or _untimed_users(left_out if steady else 0),
            doubt=doubt if trace.target.sample and not counted else None,
        )
    ]


def _untimed_users(users: int) -> str | None:
    """Return a sentence on the users who make no query, and so show no steady signal."""
    return f"{users:,} users have no event with a time, and were not counted. Record it." if users else None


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
        frames = [people.summary([people.columns[name] for name in group]) for group in groups]
        return [only_line(trace.engine, frame) for frame in frames]

    def worst_first(lines: list[Facts]) -> tuple[Facts, ...]:
        return tuple(
            sorted(lines, key=lambda x: (-int(x["unique_users"] or 0), x["min_k"], -int(x["buckets"] or 0)))
        )

    names = list(people.columns)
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


def _notes(trace: Trace, people: ProfileRows, left_out: int, steady: list[str]) -> Iterator[str]:
    if trace.target.user is None:
        yield (
            "The target names no user column, so events were counted. That bounds k from above: it can "
            "breach a rule, but never pass one."
        )
    elif trace.events_without_user:
        yield f"{trace.events_without_user:,} events have no user and were left out."
    if trace.target.sample:
        yield "The trace holds only some of the users, so each bucket's k is a lower bound."
    if left_out and not steady:
        yield f"{left_out:,} users have no profile and were left out."
    if steady:
        yield f"What a user reads in {', '.join(steady)} hardly ever changes, so it counts as their profile."
    elif people.by_user:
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
