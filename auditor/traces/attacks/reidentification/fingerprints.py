"""Counts the people whom something of their own gives away. A few of them hardly move an average."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from auditor.core.measurements import Facts, Measurement, Metric
from auditor.core.names import some_names
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.reidentification.carry_over import (
    followed_by_history,
    followed_by_returns,
    followed_by_rows,
)
from auditor.traces.attacks.reidentification.habits import users_with_habits
from auditor.traces.attacks.reidentification.marks import (
    Holders,
    Marks,
    Suspect,
    changing_signals,
    profile_signals,
)
from auditor.traces.attacks.reidentification.matchers import rereads, tells_by_rows
from auditor.traces.attacks.reidentification.rare_marks import marked_in_table
from auditor.traces.attacks.reidentification.schedules import marked_by_times
from auditor.traces.attacks.signals import BatchView, batch_views
from auditor.traces.batches import user_units

if TYPE_CHECKING:
    from auditor.traces.trace import Trace

ENOUGH, ENOUGH_IF_CLEAR = 500, 10
"""At so many marked people the search stops, with a lower bound. Where most are followed anyway, a few do."""
FIRST_ROUND = 200
"""The suspects who are held against all batches at once. Rounds grow, since each reads the trace again."""


@dataclass
class Fingerprints:
    """The marked people of one finding, and what marks them. The searches add to it in place."""

    ids: set[int | str] = field(default_factory=set)
    units: set[int] = field(default_factory=set)
    """Those who were found in batches, which know a user by this hash of the id."""
    tables: set[str] = field(default_factory=set)
    facts: Facts = field(default_factory=dict)
    complete: bool = False
    """Every search ran to its end. Else the count is a lower bound."""


def rare_fingerprints(first: BatchView, names: Sequence[str], *, with_times: bool) -> Fingerprints:
    """Return the people whom a rare row or read count of these tables marks and, if asked, their times."""
    trace, found = first.trace, Fingerprints()
    for name in names:
        if name in trace.dynamic and (users := marked_in_table(first, name)):
            found.ids |= users
            found.tables.add(name)
    if with_times and trace.users >= MIN_SCORED:  # among fewer, every time is rare
        by_hour, by_schedule = trace.cache.call(marked_by_times, trace.engine, trace.recorded)
        found.ids |= by_hour | by_schedule
        found.facts |= {"fingerprint_hours": bool(by_hour), "fingerprint_schedule": bool(by_schedule)}
    return found


def add_patterns(
    found: Mapping[str | None, Fingerprints], clear_leaks: Collection[str | None], first: BatchView, seed: int
) -> None:
    """Add to these findings the people whom a habit marks, or whose queries hand marks on."""
    trace, history = first.trace, first.trace.target.history_table
    names = [name for name in trace.tables if (name if name == history else None) in found]
    for suspect in _marked_users(first, names, seed) if trace.users >= MIN_SCORED else ():
        subject = history if history in suspect.tables else None
        found[subject].units.add(suspect.unit)
        found[subject].tables |= suspect.tables
        if len(found[subject].units) >= (ENOUGH_IF_CLEAR if subject in clear_leaks else ENOUGH):
            others = {other: own for other, own in found.items() if other != subject}
            return add_patterns(others, clear_leaks, first, seed)
    for own in found.values():
        own.complete = True
    return None


def with_fingerprints(measured: Measurement, found: Fingerprints, trace: Trace, seed: int) -> Measurement:
    """Return the measurement with the number of marked people."""
    count = len(found.ids) + len(found.units)
    if found.ids and found.units:
        units = user_units(trace.engine, trace.engine.from_arrow(pa.table({"user": list(found.ids)})), seed)
        count = len(found.units.union(trace.engine.collect(units)["unit"].to_pylist()))
    if trace.target.sample:  # among all users, fewer marks would be rare
        marked = Metric(value=count, high=count if found.complete else trace.users)
    elif found.complete:
        marked = Metric(value=count)
    else:
        marked = Metric(value=count, low=count)
    facts = {"fingerprint_tables": some_names([name for name in trace.tables if name in found.tables])}
    return measured.model_copy(
        update={
            "metrics": measured.metrics | {"fingerprinted_users": marked},
            "facts": measured.facts | (facts | found.facts if count else {}),
        }
    )


def _marked_users(first: BatchView, names: Sequence[str], seed: int) -> Iterator[Suspect]:
    """Yield the users whom these tables mark, some of them more than once."""
    trace, signals = first.trace, changing_signals(first, names)
    if not signals:
        return
    profile = profile_signals(first)
    histories = [name for name in names if rereads(trace, name) and tells_by_rows(trace, name)]

    def batches() -> Iterator[Marks]:
        return (Marks(view, signals, profile) for view in batch_views(trace, seed) if view.repeats.any())

    def suspects_in(marks: Marks) -> Iterator[Suspect]:
        for name in histories:
            yield from followed_by_history(marks.view, name)
        yield from users_with_habits(marks)
        yield from followed_by_rows(marks)
        yield from followed_by_returns(marks)

    suspects = (suspect for marks in batches() for suspect in suspects_in(marks))
    if first.share == 1:
        yield from suspects
    size = FIRST_ROUND
    while some := list(islice(suspects, size)):
        yield from _rare_among_all(some, batches)
        size *= 4


def _rare_among_all(suspects: list[Suspect], batches: Callable[[], Iterator[Marks]]) -> list[Suspect]:
    """Keep the suspects whose patterns stay rare when every batch is counted."""
    rare = {pattern: Holders() for suspect in suspects for pattern in suspect.patterns}
    for marks in batches() if rare else ():
        counted = ((pattern, holders + marks.holders(pattern)) for pattern, holders in rare.items())
        if not (rare := {pattern: holders for pattern, holders in counted if holders.are_few(pattern.rate)}):
            break
    return [each for each in suspects if sum(pattern in rare for pattern in each.patterns) >= each.needed]
