"""The buckets of identification: users, grouped by the rows and read counts that describe them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa

from auditor.traces.attacks.signals import Signal, batch_views
from auditor.traces.engines import only_line
from auditor.traces.segments import joined_hashes

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.trace import Trace


@dataclass(frozen=True)
class ProfileRows:
    """Who shows which profile. Without a user column, each event stands for a user."""

    lines: Frame
    """The tables' columns with `user`, or, where no user is in two buckets, with each bucket's `k`."""
    columns: Mapping[str, str]
    """The column of each table."""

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


def steady_signals(trace: Trace, seed: int) -> dict[str, list[Signal]]:
    """Return the signals of dynamic tables that stay the same for each user, as a static table's row does."""
    first = next(batch_views(trace, seed), None) if trace.target.user and trace.dynamic else None
    if first is None:
        return {}
    steady = {name: list(filter(first.is_steady, first.signals(name))) for name in trace.dynamic}
    return {name: signals for name, signals in steady.items() if signals}


def profile_rows(trace: Trace, steady: Mapping[str, Sequence[Signal]], seed: int) -> ProfileRows:
    """Return who shows which static rows and steady signals, counted by bucket where no user is in two."""
    if steady:
        return _from_queries(trace, {name: [Signal(name)] for name in trace.static} | dict(steady), seed)
    profiles, columns = trace.profiles, trace.static
    if profiles is None:  # the static tables are verified, and so all look the same
        profiles, columns = trace.recorded.people.frame.with_columns(same=nw.lit(0)), {"": "same"}
    if trace.target.user is None:
        weight = "sum(events)"
    else:
        profiles, weight = profiles.drop_nulls("user") if trace.events_without_user else profiles, "count(*)"
        if not trace.recorded.people.unchanging:
            counts = profiles.select(nw.len(), users=nw.col("user").n_unique())
            lines, users = only_line(trace.engine, counts).values()
            if lines > users and trace.profiles is not None:
                return ProfileRows(profiles.select("user", *columns.values()), columns)
            weight = "count(DISTINCT `user`)"
    counted = trace.engine.aggregate(profiles, list(columns.values()), {"k": f"cast({weight} AS bigint)"})
    return ProfileRows(counted, columns)


def _from_queries(trace: Trace, signals: Mapping[str, Sequence[Signal]], seed: int) -> ProfileRows:
    """Read every query, and keep one line for each user and combination of signals."""
    columns, parts = {name: trace.recorded.columns[name] for name in signals}, []
    for view in batch_views(trace, seed):
        shown = {
            columns[name]: joined_hashes([view.values(signal) for signal in own]).view(np.int64)
            for name, own in signals.items()
        }
        lines = pa.table({"user": view.batch.user, **shown})
        parts.append(lines.group_by(lines.column_names).aggregate([]))
    return ProfileRows(trace.engine.from_arrow(pa.concat_tables(parts)), columns)
