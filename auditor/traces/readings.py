"""Typing columns by one rule on both engines: each takes the first reading that fits all of its cells.

The first lines propose a reading, and the pass that parses the file confirms it. Only where a later cell
does not fit is the file surveyed and parsed again, so the result never depends on the order of lines.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from auditor.core.errors import InputError, Problem, Problems

if TYPE_CHECKING:
    from auditor.traces.engine import Engine, Frame

SAMPLE_LINES = 2000


@dataclass(frozen=True)
class Reading:
    value: str
    """SQL for the typed cell."""
    fits: str = "true"
    """SQL that holds where the cell can be read in this way."""
    name: str = ""
    rival: str | None = None
    """The name of another reading. Where both fit, the column is ambiguous."""


@dataclass(frozen=True)
class Column:
    readings: Sequence[Reading]
    failure: Problem
    """What to say if no reading fits; for an ambiguous column, where to say so."""


def typed(engine: Engine, raw: Frame, columns: Mapping[str, Column], *, keep: bool, large: bool) -> Frame:
    """The columns, read. With `keep` they are computed once, and else each time that they are scanned."""
    try:
        chosen = _choose(engine, raw.head(SAMPLE_LINES), columns)
    except InputError:
        pass  # later lines may settle what the first leave open
    else:
        checks = [reading.fits for reading in chosen.values() if reading.fits != "true"]
        values = {name: reading.value for name, reading in chosen.items()}
        frame = _select(engine, raw, {**values, "fits": f"coalesce({' AND '.join(checks) or 'true'}, false)"})
        frame = engine.cache(frame, large=large) if keep else frame
        if not checks or _count_misfits(engine, frame, ["fits"]) == [0]:
            return frame.drop("fits")
    frame = _select(engine, raw, {name: r.value for name, r in _choose(engine, raw, columns).items()})
    return engine.cache(frame, large=large) if keep else frame


def _select(engine: Engine, frame: Frame, values: Mapping[str, str]) -> Frame:
    return engine.compute(frame, values).select(list(values))


def _choose(engine: Engine, frame: Frame, columns: Mapping[str, Column]) -> dict[str, Reading]:
    checks = list(dict.fromkeys(r.fits for c in columns.values() for r in c.readings if r.fits != "true"))
    misfits = dict(zip(checks, _count_misfits(engine, frame, checks), strict=True)) | {"true": 0}
    chosen, problems = {}, Problems()
    for name, column in columns.items():
        fitting = [reading for reading in column.readings if not misfits[reading.fits]]
        if not fitting:
            fewest = min(misfits[reading.fits] for reading in column.readings)
            problems.add(
                replace(column.failure, message=f"{column.failure.message} (cells that do not: {fewest:,})")
            )
        elif fitting[0].rival in [reading.name for reading in fitting]:
            cause = f"these times could be {fitting[0].name} or {fitting[0].rival}; set `read.time_format`"
            problems.add(replace(column.failure, message=cause))
        else:
            chosen[name] = fitting[0]
    problems.raise_any()
    return chosen


def _count_misfits(engine: Engine, frame: Frame, checks: Sequence[str]) -> list[int]:
    if not checks:
        return []
    counts = {f"n{i}": f"count(CASE WHEN {check} THEN NULL ELSE 1 END)" for i, check in enumerate(checks)}
    return list(engine.collect(engine.aggregate(frame, [], counts)).to_pylist()[0].values())
