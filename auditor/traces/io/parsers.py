"""Typing columns by one rule on both engines: each takes the first parser that fits all of its cells.

The first lines propose a parser, and the pass that parses the file confirms it. Only where a later cell
does not fit is the file surveyed and parsed again, so the result never depends on the order of lines.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from auditor.core.errors import Problem, Problems
from auditor.traces.engines import Engine, Frame, distinct, only_line

SAMPLE_LINES = 2000
CHECKS_PER_QUERY = 500
"""Planning a query takes time that grows with the square of its expressions."""
RARE_SPAN = 5
"""Taking days for years stretches a log of weeks to decades."""


@dataclass(frozen=True)
class Parser:
    """One way to parse a column's cells."""

    value: str
    """SQL for the parsed cell."""
    fits: str = "true"
    """SQL that holds where the cell can be read in this way."""
    name: str = ""
    rivals: tuple[str, ...] = ()
    """The names of other parsers. Where one of them also fits, the column is ambiguous."""
    doubt: str = ""
    """What to say then, with {} for the rival's name."""
    rare: bool = False
    """As a rival it counts only if the values do not lie much further apart under it."""


@dataclass(frozen=True)
class Candidates:
    """The parsers that may suit a column, in order of preference."""

    parsers: Sequence[Parser]
    failure: Problem
    """What to say if no parser fits; for an ambiguous column, where to say so."""
    repetitive: bool = False
    """It has few distinct values, which are quicker to check than all cells."""


def parse_columns(
    engine: Engine, raw: Frame, columns: Mapping[str, Candidates], *, keep: bool, large: bool
) -> Frame:
    """Parse the columns. With `keep` they are computed once, and else each time that they are scanned."""
    columns = _fitting_parsers(engine, raw.head(SAMPLE_LINES), columns)
    if not any(map(_rivals, columns.values())):
        checks = {name: c.parsers[0].fits for name, c in columns.items() if c.parsers[0].fits != "true"}
        few = [name for name in checks if columns[name].repetitive and not keep]
        of_few = " AND ".join(map(checks.pop, few))
        frame = _read(engine, raw, columns, {"fits": " AND ".join(checks.values()) or "true"})
        frame = engine.cache(frame, large=large) if keep else frame
        misfits = checks and _count_misfits(engine, frame, ["fits"])["fits"]
        if not (misfits or (few and _count_misfits(engine, distinct(engine, raw, few), [of_few])[of_few])):
            return engine.compute(frame, {}, keep=list(columns))
    columns, problems = _fitting_parsers(engine, raw, columns), Problems()
    for column in columns.values():
        first = column.parsers[0]
        for rival in _rivals(column):
            if not rival.rare or _span(engine, raw, rival) <= RARE_SPAN * _span(engine, raw, first):
                problems.add(replace(column.failure, message=first.doubt.format(rival.name)))
                break
    problems.raise_any()
    frame = _read(engine, raw, columns, {})
    return engine.cache(frame, large=large) if keep else frame


def _rivals(column: Candidates) -> list[Parser]:
    return [parser for parser in column.parsers if parser.name in column.parsers[0].rivals]


def _span(engine: Engine, frame: Frame, parser: Parser) -> int:
    span = {"span": f"max({parser.value}) - min({parser.value})"}
    return int(only_line(engine, engine.aggregate(frame, [], span))["span"] or 0)


def _read(engine: Engine, raw: Frame, columns: Mapping[str, Candidates], more: Mapping[str, str]) -> Frame:
    values = {name: column.parsers[0].value for name, column in columns.items()}
    return engine.compute(raw, {**values, **more}, keep=())


def _fitting_parsers(
    engine: Engine, frame: Frame, columns: Mapping[str, Candidates]
) -> dict[str, Candidates]:
    """Drop the parsers that do not fit all of the frame, so that the first of each column fits."""
    firsts = {name: column.parsers[0] for name, column in columns.items() if column.parsers}
    misfits = _count_misfits(engine, frame, [parser.fits for parser in firsts.values()])
    # Where the first parser fits, as for most ids, the others need not be tried.
    settled = {name for name, first in firsts.items() if not (misfits[first.fits] or first.rivals)}
    others = [p.fits for name, column in columns.items() if name not in settled for p in column.parsers[1:]]
    misfits |= _count_misfits(engine, frame, others)
    narrowed, problems = {}, Problems()
    for name, column in columns.items():
        narrowed[name] = replace(column, parsers=[r for r in column.parsers if not misfits.get(r.fits)])
        if not column.parsers:
            problems.add(column.failure)
        elif not narrowed[name].parsers:
            closest = min((parser.fits for parser in column.parsers), key=misfits.__getitem__)
            cause = f"{column.failure.message} (cells that do not: {misfits[closest]:,})"
            problems.add(replace(column.failure, message=cause, line=_first_place(engine, frame, closest)))
    problems.raise_any()
    return narrowed


def _first_place(engine: Engine, frame: Frame, fits: str) -> int | None:
    """Return the `place` of the first row that does not fit, if the rows know theirs."""
    if "place" not in frame.columns:
        return None
    first = engine.aggregate(frame, [], {"place": f"min(CASE WHEN {fits} THEN NULL ELSE place END)"})
    return int(only_line(engine, first)["place"])


def _count_misfits(engine: Engine, frame: Frame, checks: Sequence[str]) -> dict[str, int]:
    misfits = dict.fromkeys(checks, 0)
    asked = [check for check in misfits if check != "true"]
    for first in range(0, len(asked), CHECKS_PER_QUERY):
        batch = asked[first : first + CHECKS_PER_QUERY]
        counts = {f"n{i}": f"count(CASE WHEN {check} THEN NULL ELSE 1 END)" for i, check in enumerate(batch)}
        found = only_line(engine, engine.aggregate(frame, [], counts))
        misfits.update(zip(batch, found.values(), strict=True))
    return misfits
