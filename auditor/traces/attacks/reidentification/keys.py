"""The keys that queries show, for many key lengths from one sort of the trace.

A key is kept as one number: a weighted sum of its scrambled rows, to which each longer key adds terms.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.traces.attacks.reidentification.linking import NEVER

if TYPE_CHECKING:
    from auditor.traces.attacks.reidentification.sampling import Sampling
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.trace import History

OVERLAP = "overlap"
"""The key by which a list is tied to the list that it grew from."""

_PRIME = 2**31 - 1
# Weight j has 22 bits, of which the lowest set is j. No two subsets have one sum, so even a table of two rows
# has no colliding keys; and 20 terms of 36-bit rows stay within 63 bits.
_WEIGHTS = [(pow(48271, age + 9, _PRIME) | 1) * 2**age % 2**22 for age in range(20)]


def shown_keys(history: History, lengths: Mapping[str, int], sampling: Sampling, engine: Engine) -> Frame:
    """user, time, until, repeat, and a column for each key, null until it is full. Lines may repeat.

    Holds every sighting that `sampling` wants, and some others.
    """
    if history.lists is not None:
        return _from_lists(history.lists, lengths, sampling, engine)
    names = list(lengths)
    updates = sampling.marked(_updates(history.events, lengths, engine), names, engine)
    others, parts = history.events.filter(~nw.col("joins")).select("user", "time"), []
    if engine.collect(others.head(1)).num_rows:
        held = _wanted(updates, sampling.in_slices("time", "until"))
        updates = engine.cache(held, large=not sampling.complete)
        parts.append((engine.cache(_between_updates(others, updates, sampling)), True))
    formed = engine.cache(_wanted(updates, sampling.in_slices("time") | sampling.in_slices("until")))
    replaced = formed.filter(nw.col("until") < NEVER).with_columns(time=nw.col("until"))
    parts += [(formed, False), (replaced, True)]
    columns = ["user", "time", "until", *names]
    return nw.concat([frame.select(*columns, repeat=nw.lit(repeat)) for frame, repeat in parts])


def _updates(events: Frame, lengths: Mapping[str, int], engine: Engine) -> Frame:
    """A line for each event that joins the history: the keys after it, and when they are replaced."""

    def shifted(column: str, steps: int) -> nw.Expr:
        return nw.col(column).shift(steps).over("user", order_by=["time", "row"])

    joining = _scrambled(events.filter(nw.col("joins")), engine)
    keys = _keys(lambda age: shifted("entry", age) if age else nw.col("entry"), lengths)
    lines = joining.select("user", "time", until=shifted("time", -1), **keys)
    return lines.with_columns(nw.col("until").fill_null(NEVER))


def _wanted(updates: Frame, in_slices: nw.Expr) -> Frame:
    """Of a query's events the last forms its keys. As one test, which spares copying lines between two."""
    is_last = nw.col("until") > nw.col("time")
    return updates.filter((is_last & (nw.col("drawn") | in_slices)).fill_null(False))


def _between_updates(others: Frame, updates: Frame, sampling: Sampling) -> Frame:
    """Queries that leave the history as it is show the keys of the latest update, if that is among these."""
    if not sampling.complete:  # spares most events the sort
        spans = (
            updates.filter("drawn").group_by("user").agg(since=nw.col("time").min(), to=nw.col("until").max())
        )
        near = (nw.col("time") > nw.col("since")) & (nw.col("time") < nw.col("to"))
        others = others.join(spans, on="user", how="left").filter(near | sampling.in_slices("time"))
        others = others.select("user", "time")
    marks = updates.select("user", "time", "drawn", other=nw.lit(False), formed=nw.col("time"))
    unmarked = others.with_columns(
        drawn=nw.lit(None, nw.Boolean), other=nw.lit(True), formed=nw.lit(None, nw.Int64)
    )
    latest = nw.col("formed", "drawn").fill_null(strategy="forward").over("user", order_by=["time", "other"])
    later = nw.col("other") & (nw.col("time") > nw.col("formed"))
    return (
        nw.concat([marks, unmarked])
        .with_columns(latest)
        .filter(later, nw.col("drawn") | sampling.in_slices("time"))
        .select("user", "time", "formed")
        .unique()
        .join(updates.rename({"time": "formed"}), on=["user", "formed"])
        .filter(nw.col("time") < nw.col("until"))
    )


def _from_lists(lists: Frame, lengths: Mapping[str, int], sampling: Sampling, engine: Engine) -> Frame:
    ages = range(max(lengths.values()) + 1)
    entries = [nw.when(nw.col("age") == age).then(nw.col("entry")).alias(f"age_{age}") for age in ages]
    queries = (
        _scrambled(lists.filter(nw.col("age") < len(ages)), engine)
        .select("user", "time", *entries)
        .group_by("user", "time")
        .agg(nw.col(*(f"age_{age}" for age in ages)).max())
    )
    keys = _keys(lambda age: nw.col(f"age_{age}"), lengths)
    if OVERLAP in lengths:  # without its newest entry, a list ends as the one before it did
        keys |= _keys(lambda age: nw.col(f"age_{age + 1}"), {"before": lengths[OVERLAP]})
    until = nw.col("time").shift(-1).over("user", order_by="time").fill_null(NEVER)
    repeat = ~nw.col("time").shift(1).over("user", order_by="time").is_null()
    lines = sampling.marked(
        queries.select("user", "time", until=until, repeat=repeat, **keys), list(keys), engine
    )
    shown = engine.cache(lines.filter(nw.col("drawn") | sampling.in_slices("time")))
    if OVERLAP not in lengths:
        return shown
    unknown = {name: nw.lit(None, nw.Int64) for name in lengths}
    before = shown.with_columns(until=nw.col("time"), **{**unknown, OVERLAP: nw.col("before")})
    return nw.concat([shown, before])


def _scrambled(frame: Frame, engine: Engine) -> Frame:
    """Adds `entry`, 36 bits that follow no arithmetic pattern of the rows."""
    spread = engine.compute(frame, {"entry": f"(`row` % {_PRIME} * 48271 + 1234567891) % {_PRIME}"})
    return engine.compute(spread, {"entry": f"entry * entry % {_PRIME} * 29 + `row` % 29"})


def _keys(entry: Callable[[int], nw.Expr], lengths: Mapping[str, int]) -> dict[str, nw.Expr]:
    terms: Sequence[nw.Expr] = [entry(age) * _WEIGHTS[age] for age in range(max(lengths.values()))]
    sums = list(accumulate(terms))
    return {name: sums[length - 1] for name, length in lengths.items()}
