"""All that is read from a target's files. Nothing here depends on hashes, protection or the observer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem, Problems
from auditor.tables.files import FileRead
from auditor.tables.names import loose
from auditor.traces.engines import Engine, Frame, hash_of, literal, only_line
from auditor.traces.io.fields import contradictions, fields_of, table_columns
from auditor.traces.io.ids import as_text, canonical
from auditor.traces.io.inputs import open_trace, read_events, read_side_files, unused_names
from auditor.traces.io.lines import Field, is_large, is_long
from auditor.traces.io.people import Users, distinct_values, find_users, groups_of
from auditor.traces.io.sources import Source
from auditor.traces.io.spellings import categories, refuse_two_spellings, spelling_warnings
from auditor.traces.target import TraceTarget

TABLES_PER_FRAME = 50
MANY_EVENTS = 1_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Recorded:
    """The parsed contents of a target's files, with the counts that several attacks need."""

    lines: Frame
    """user, time, query, joins, and a value or a list for each table. One line for each event."""
    people: Users
    columns: Mapping[str, str]
    """Each table's column in `lines` or in `people`."""
    frames: Mapping[str, Frame]
    """For each table, the part of `lines` that holds it; for a static table of users, that of `people`."""
    counts: Mapping[str, Frame]
    """For each dynamic table: value, count."""
    accesses: Mapping[str, int]
    static_values: Mapping[str, pa.Array]
    """The distinct values of each static table, null among them. Several in one query are joined as text."""
    several: frozenset[str]
    """The tables that some query reads more than once."""
    whole_histories: frozenset[str]
    """Those of them in which each line holds the whole history."""
    groups: Mapping[str, Frame]
    priors: Mapping[str, pa.Table]
    lookups: Mapping[str, pa.Table]
    events: int
    events_without_user: int
    events_without_time: int
    span: tuple[int, int] | None
    """The first and the last time."""
    reads: tuple[FileRead, ...]
    """Every file that was read or passed over."""
    unused: tuple[str, ...]
    """The trace's columns, and any tables that it names, which feed no table and lay out nothing."""
    warnings: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that were read."""
        return tuple(read.path for read in self.reads if read.rows is not None)


def read_target(engine: Engine, target: TraceTarget) -> Recorded:
    """Read the trace, profiles, priors and lookups, and raise one error with every problem found."""
    problems, fields = Problems(), fields_of(target)
    for problem in contradictions(target):
        problems.add(problem)
    priors, lookups, sides = read_side_files(engine, target, problems)
    with problems.gather():
        source, of_profiles, passed_over = open_trace(engine, target, fields)
        lines, profiles = read_events(target, fields, source, of_profiles)
        lines, totals = _survey(engine, _with_joins(engine, target, lines), fields)
        profiles, profile_totals = (None, {}) if profiles is None else _survey(engine, profiles, fields)
        _refuse_empty(target, fields, source, profile_totals | totals)
    problems.raise_any()
    totals = profile_totals | totals
    large = is_large(source)
    held = source.is_text and totals["events"] > MANY_EVENTS
    lines = _with_query(engine, target, lines, large=large, parsed=held)
    columns = table_columns(target)
    groups = {name: f"group{number}" for number, name in enumerate(target.sensitive) if target.user}
    static = {name: columns[name] for name in target.in_use("static")}
    people = find_users(engine, lines, profiles, [*static.values(), *groups.values()])
    known = people.frame if set(static.values()) <= set(lines.columns) else people.frame.filter("has_profile")
    values = distinct_values(engine, known, list(static.values()))
    of_users = static if target.user else {}
    of_lines = {name: column for name, column in columns.items() if name not in of_users}
    frames = _narrowed(engine, known, of_users, large=large) | _narrowed(engine, lines, of_lines, large=large)
    several = frozenset(name for name, column in columns.items() if totals.get(f"longest_{column}", 1) > 1)
    sources = [source, *filter(None, [of_profiles]), *sides]
    recorded = Recorded(
        lines=lines,
        people=replace(people, frame=known),
        columns=columns,
        frames=frames,
        counts={name: _counts(engine, frames[name], columns[name]) for name in target.in_use("dynamic")},
        accesses={name: int(totals[f"filled_{columns[name]}"]) for name in target.in_use("dynamic")},
        static_values={name: values[column] for name, column in static.items()},
        several=several,
        whole_histories=frozenset(name for name in several if _holds_histories(target, name, source)),
        groups={name: groups_of(engine, people, column) for name, column in groups.items()},
        priors=priors,
        lookups=lookups,
        events=totals["events"],
        events_without_user=totals["events"] - totals.get("filled_user", 0),
        events_without_time=totals["events"] - totals.get("filled_time", 0),
        span=(totals["first"], totals["last"]) if target.time else None,
        reads=(
            *dict.fromkeys(each.file for own in sources for each in own.staged),
            *(FileRead(path, None) for path in passed_over),
        ),
        unused=unused_names(target, source),
    )
    if target.read.case_sensitive:
        return recorded
    refuse_two_spellings(engine, target, recorded.static_values, recorded.groups)
    return replace(recorded, warnings=tuple(spelling_warnings(engine, recorded.counts, priors)))


def accesses_of(engine: Engine, lines: Frame, column: str) -> Frame:
    """Return user, time, query, joins, value and age for each access; a null value if an event has none."""
    cells = lines.select("user", "time", "query", "joins", value=column)
    if cells.collect_schema()["value"] == nw.List:
        return engine.explode(cells, "value")
    return cells.with_columns(age=nw.lit(0, nw.Int64))


def _with_joins(engine: Engine, target: TraceTarget, lines: Frame) -> Frame:
    """Mark the events that join the history: those with a value of `history.when`, in any spelling."""
    conditions = ["true"]
    for number, values in enumerate(target.history.when.values()):
        wanted = list(map(canonical, values))
        alike = set(map(loose, wanted))
        wanted += [cell for cell in categories(engine, lines, f"when{number}") if loose(cell) in alike]
        allowed = ", ".join(f"lower({literal(engine, value)})" for value in wanted) or "NULL"
        conditions.append(f"coalesce(lower(cast(when{number} AS string)) IN ({allowed}), {'' in wanted})")
    return engine.compute(lines, {"joins": " AND ".join(conditions)})


def _survey(engine: Engine, lines: Frame, fields: Mapping[str, Field]) -> tuple[Frame, dict[str, Any]]:
    """Count events and filled cells in one pass. A list that never has two entries becomes a plain value."""
    schema = lines.collect_schema()
    lists = [name for name in fields if schema.get(name) == nw.List]
    figures = {"events": "count(*)"} | {
        f"filled_{name}": f"count(`{name}`)" for name in fields if name in schema
    }
    for name in lists:
        figures |= {
            f"filled_{name}": f"sum(array_size({name}))",
            f"longest_{name}": f"max(array_size({name}))",
        }
    if "time" in schema:
        figures |= {"first": "min(`time`)", "last": "max(`time`)"}
    if "joins" in schema:
        figures |= {"joining": "count(if(joins, 1, NULL))"}
    totals = only_line(engine, engine.aggregate(lines, [], figures))
    single = {name: f"array_max({name})" for name in lists if (totals[f"longest_{name}"] or 0) <= 1}
    return engine.compute(lines, single), totals


def _refuse_empty(
    target: TraceTarget, fields: Mapping[str, Field], source: Source, totals: Mapping[str, Any]
) -> None:
    """Raise if the trace or a field is empty, since an audit of nothing would pass."""
    if not totals["events"]:
        raise InputError(Problem("the trace has no events", source.files[0]))
    empty = [
        Problem(f"the files hold no value for '{', '.join(field.columns)}'", key=field.key)
        for name, field in fields.items()
        if not totals[f"filled_{name}"]
    ]
    if not totals["joining"]:
        empty.append(Problem("no event of the trace has these values", key=("history", "when")))
    if empty:
        raise InputError(*empty)


def _with_query(engine: Engine, target: TraceTarget, lines: Frame, *, large: bool, parsed: bool) -> Frame:
    """Add the `query` of each event. Many events that were `parsed` are already held, and need no copy."""
    schema = lines.collect_schema()
    lines = engine.compute(
        lines, {name: "cast(NULL AS bigint)" for name in ("user", "time") if name not in schema}
    )
    if target.user and target.time:
        # Each step of a query plans all the steps before it again, which outweighs scanning a small trace.
        lines = engine.compute(lines, {"query": "`time`"})
        return lines if large or (parsed and nw.List not in schema.dtypes()) else engine.cache(lines)
    if target.user and not target.in_use("dynamic"):
        return engine.compute(lines, {"query": "cast(NULL AS bigint)"})
    # A query is known by what it read, and numbered among its equals: the same in any layout and order.
    cells = []
    tables = [column for _, column in sorted(table_columns(target).items())]
    for name in ("user", "time", *(column for column in tables if column in schema)):
        text = as_text(engine, f"`{name}`", schema.get(name, nw.Int64))
        cells.append(f"array_join(array_sort({text}), ',')" if schema.get(name) == nw.List else text)
    content = "concat_ws('|', " + ", ".join(f"coalesce({cell}, '')" for cell in cells) + ")"
    lines = engine.compute(lines, {"query": hash_of(content)})
    numbered = engine.compute(
        lines, {"query": "`query` + row_number() OVER (PARTITION BY `query` ORDER BY joins)"}
    )
    return engine.cache(numbered, large=large)


def _narrowed(engine: Engine, frame: Frame, columns: Mapping[str, str], *, large: bool) -> dict[str, Frame]:
    """Give each table a copy of few columns, since planning a query takes time for all that a frame has."""
    if large or len(columns) <= 2 * TABLES_PER_FRAME:
        return dict.fromkeys(columns, frame)
    shared, names = [name for name in frame.columns if not name.startswith("table")], list(columns)
    frames: dict[str, Frame] = {}
    for first in range(0, len(names), TABLES_PER_FRAME):
        chosen = names[first : first + TABLES_PER_FRAME]
        part = engine.compute(frame, {}, keep=[*shared, *(columns[name] for name in chosen)])
        frames |= dict.fromkeys(chosen, engine.cache(part))
    return frames


def _counts(engine: Engine, lines: Frame, column: str) -> Frame:
    values = accesses_of(engine, lines, column).select("value").drop_nulls()
    return engine.cache(values.group_by("value").agg(count=nw.len().cast(nw.Int64)))


def _holds_histories(target: TraceTarget, table: str, source: Source) -> bool:
    """Tell whether a table's lists are whole histories. Several columns, or unordered lines, are events."""
    if target.history.lists is not None:
        return target.history.lists
    if is_long(source):
        return bool(target.read.position) or source.has("position")
    return len(target.tables[table].columns) <= 1
