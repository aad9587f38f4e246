"""Checks the events that no attack can score, because they lack a user or a time.

The attacks' results hold for them only if they look like the other events. What they alone keep showing may
be one person's, which nobody can tell without the user. That prevents a pass, and breaches no rule.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
from scipy.special import bdtr, gammainc

from auditor.traces.engines import only_line
from auditor.traces.queries import padded_count
from auditor.traces.static import EMPTY_ROW
from auditor.traces.table_stats import table_stats

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import Trace

CROWD = 5
"""So many people hide each other: the default limit for k."""
MAX_UNTIMED = 0.05
"""A share of the events that is too small to hide a breach of the built-in limits on the advantage."""
MAX_PAIRED = 5
"""Pairs are formed among this many tables, those with the most rows in use."""
ALPHA = 0.01
"""The chance that events which do look like the others keep a trace from passing."""
REMEDY = "Record a user and a time for them; the id of a visitor or a session will do."


def doubt_about_profiles(trace: Trace) -> str | None:
    """Return a sentence on the profiles that only a few events without a user show, if there are any."""
    engine, columns = trace.engine, list(trace.static.values())
    if not (trace.target.user and trace.events_without_user) or trace.profiles is None:
        return None
    shown = [column for column in columns if column in trace.recorded.lines.columns]
    if not shown:  # they come from a file of profiles, which has none for these events
        return None
    figures = {"users": "count(`user`)", "events": "sum(events)"}
    buckets = engine.aggregate(trace.profiles, shown, figures)
    few = f"users = 0 AND events < {trace.cache.call(_crowd_events, engine, trace.recorded)}"
    filled = f"greatest({', '.join(shown)}, {EMPTY_ROW}) > {EMPTY_ROW}"
    counted = engine.aggregate(buckets, [], {"buckets": f"count(if({few} AND {filled}, 1, NULL))"})
    if not (count := only_line(engine, counted)["buckets"]):
        return None
    return f"Events without a user show rare profiles ({count:,}) that may each be one person's. {REMEDY}"


def doubt_about_times(trace: Trace) -> str | None:
    """Return a sentence on the events that have a user and no time, if they are many."""
    allowed = MAX_UNTIMED * trace.events
    if trace.recorded.events_without_time <= allowed:
        return None
    untimed = trace.cache.call(_untimed_events, trace.engine, trace.recorded)
    sentence = f"{untimed:,} events have a user but no time, and so were not linked. Record it."
    return sentence if untimed > allowed else None


def doubt_about_reads(trace: Trace, names: Sequence[str], open_tables: Sequence[str]) -> str | None:
    """Return a sentence on what unattributed events keep showing of these tables, if others seldom do.

    `open_tables` are all dynamic tables of the trace whose rows tell something.
    """
    recorded = trace.recorded
    if not recorded.events_without_user and not recorded.events_without_time:
        return None
    crowd = trace.cache.call(_crowd_events, trace.engine, recorded)
    searches = [
        (tables, marks) for tables, marks in _marks(trace, open_tables) if not set(tables).isdisjoint(names)
    ]
    for tables, marks in searches:
        if _p_value(trace.engine, marks, crowd) * len(searches) <= ALPHA:
            return (
                f"Events without a user or a time keep showing reads of {', '.join(tables[:MAX_PAIRED])} "
                f"that other events seldom show, and that may follow a person. {REMEDY}"
            )
    return None


def _marks(trace: Trace, open_tables: Sequence[str]) -> Iterator[tuple[Sequence[str], Frame]]:
    """Yield tables, each time with a frame of user, time and the columns that together make a mark.

    Pairs and whole lines are compared by their recorded values, which tell at least as much as their rows.
    """
    engine, recorded = trace.engine, trace.recorded
    values, counts = {}, {}
    for name, table in trace.dynamic.items():
        column, listed = recorded.columns[name], name in recorded.several
        if name in open_tables:
            yield [name], table.accesses.select("user", "time", "row")
            values[name] = f"array_sort({column})" if listed else column
            if listed:  # lists that overlap, as the windows of a history do, often share both
                ends = {end: f"array_{end}({column})" for end in ("min", "max")}
                yield [name], engine.compute(recorded.lines, ends, keep=["user", "time"])
        if not padded_count(table.spec):
            counts[name] = f"array_size({column})" if listed else f"{column} IS NULL"
            if listed:  # a list may be long, but vary
                octave = {"octave": f"length(bin({counts[name]}))"}
                yield [name], engine.compute(recorded.lines, octave, keep=["user", "time"])
    largest = sorted(values, key=lambda name: -table_stats(trace, trace.dynamic[name]).rows)[:MAX_PAIRED]
    groups = [{name: values[name] for name in pair} for pair in combinations(largest, 2)]
    groups += [{name: counts[name]} for name in counts if name in recorded.several and len(counts) > 1]
    groups += [values] if len(values) > 2 or recorded.several & values.keys() else []
    for group in filter(None, [*groups, counts]):
        marks = {f"mark{number}": sql for number, sql in enumerate(group.values())}
        yield list(group), engine.compute(recorded.lines, marks, keep=["user", "time"])


def _p_value(engine: Engine, marks: Frame, crowd: int) -> float:
    """Test whether more marks repeat almost only among unattributed events than chance would have it.

    If those events are like the others, each showing of a mark is attributed with the same probability.
    Marks are tested in classes of like frequency, so that one frequent mark counts as well as many rare ones.
    """
    figures = {
        "total": "count(*)",
        "attributed": "count(if(`user` IS NULL, NULL, `time`))",
        "of_crowd": f"count(*) - count(`user`) >= {crowd}",
    }
    by_mark = engine.aggregate(
        marks, [name for name in marks.columns if name not in ("user", "time")], figures
    )
    found = engine.collect(engine.aggregate(by_mark, list(figures), {"marks": "count(*)"}))
    total, attributed, of_crowd, count = (np.asarray(found[name]) for name in (*figures, "marks"))
    share = (attributed @ count) / max(total @ count, 1)
    count, octave = count * ((total > 1) & ~of_crowd), np.log2(total).astype(np.int64)
    p_values = []
    for seldom in (0, np.floor(total * share / 4).astype(np.int64)):
        expected = np.bincount(octave, count * bdtr(seldom, total, share))
        observed = np.bincount(octave, count * (attributed <= seldom))
        # The upper tail of a Poisson distribution, which is wider than that of a sum of unequal coins.
        p_values += gammainc(observed[observed > 0], expected[observed > 0]).tolist()
    return float(min(p_values, default=1) * 2 * max(len(np.unique(octave[count > 0])), 1))


def _crowd_events(engine: Engine, recorded: Recorded) -> int:
    """Return the number of events without a user that are taken for those of a crowd.

    That is more than `CROWD` of the busiest users make. What most of these events show, such as a row for
    guests, need only outnumber as many average users.
    """
    each = recorded.people.frame.drop_nulls("user").group_by("user").agg(nw.col("events").sum())
    mean, most = only_line(
        engine, engine.aggregate(each, [], {"mean": "avg(events)", "most": "max(events)"})
    ).values()
    return int(min(CROWD * (most or 0), max(CROWD * (mean or 0), recorded.events_without_user / 2)))


def _untimed_events(engine: Engine, recorded: Recorded) -> int:
    counted = engine.aggregate(recorded.lines, [], {"events": "count(if(`time` IS NULL, `user`, NULL))"})
    return int(only_line(engine, counted)["events"])
