"""Typing columns by one rule on both engines: each takes the first reading that fits all of its cells.

The first lines propose a reading, and the pass that parses the file confirms it. Only where a later cell
does not fit is the file surveyed and parsed again, so the result never depends on the order of lines.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from auditor.core.errors import Problem, Problems
from auditor.traces.engines import only_line

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame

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
    doubt: str = ""
    """What to say then."""


@dataclass(frozen=True)
class Column:
    readings: Sequence[Reading]
    failure: Problem
    """What to say if no reading fits; for an ambiguous column, where to say so."""


def typed(engine: Engine, raw: Frame, columns: Mapping[str, Column], *, keep: bool, large: bool) -> Frame:
    """The columns, read. With `keep` they are computed once, and else each time that they are scanned."""
    columns = _narrowed(engine, raw.head(SAMPLE_LINES), columns)
    if not any(map(_is_ambiguous, columns.values())):
        checks = [column.readings[0].fits for column in columns.values() if column.readings[0].fits != "true"]
        frame = _read(engine, raw, columns, " AND ".join(checks) or "true")
        frame = engine.cache(frame, large=large) if keep else frame
        if not checks or not _misfits(engine, frame, ["fits"])["fits"]:
            return frame.drop("fits")
    columns, problems = _narrowed(engine, raw, columns), Problems()
    for column in filter(_is_ambiguous, columns.values()):
        problems.add(replace(column.failure, message=column.readings[0].doubt))
    problems.raise_any()
    frame = _read(engine, raw, columns, "true").drop("fits")
    return engine.cache(frame, large=large) if keep else frame


def _is_ambiguous(column: Column) -> bool:
    return column.readings[0].rival in [reading.name for reading in column.readings]


def _read(engine: Engine, raw: Frame, columns: Mapping[str, Column], fits: str) -> Frame:
    values = {name: column.readings[0].value for name, column in columns.items()}
    return engine.compute(raw, {**values, "fits": fits}).select(*values, "fits")


def _narrowed(engine: Engine, frame: Frame, columns: Mapping[str, Column]) -> dict[str, Column]:
    """The columns with only those readings that fit all of the frame."""
    checks = {reading.fits for column in columns.values() for reading in column.readings}
    misfits = _misfits(engine, frame, sorted(checks - {"true"})) | {"true": 0}
    narrowed, problems = {}, Problems()
    for name, column in columns.items():
        narrowed[name] = replace(column, readings=[r for r in column.readings if not misfits[r.fits]])
        if not column.readings:
            problems.add(column.failure)
        elif fewest := min(misfits[reading.fits] for reading in column.readings):
            cause = f"{column.failure.message} (other cells found: {fewest:,})"
            problems.add(replace(column.failure, message=cause))
    problems.raise_any()
    return narrowed


def _misfits(engine: Engine, frame: Frame, checks: Sequence[str]) -> dict[str, int]:
    if not checks:
        return {}
    counts = {f"n{i}": f"count(CASE WHEN {check} THEN NULL ELSE 1 END)" for i, check in enumerate(checks)}
    found = only_line(engine, engine.aggregate(frame, [], counts))
    return dict(zip(checks, found.values(), strict=True))
