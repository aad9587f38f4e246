"""Opening the files that a trace target names, and choosing the file that supplies each field."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from auditor.core.errors import Problems
from auditor.tables.names import column_key, is_index
from auditor.traces.engines import Engine, Frame
from auditor.traces.io.fields import side_files
from auditor.traces.io.lines import Field, is_long, layout_columns, read_lines, table_names
from auditor.traces.io.paths import find_files
from auditor.traces.io.side_files import open_side_file, read_lookup, read_prior
from auditor.traces.io.sources import Source, open_source
from auditor.traces.io.staging import Request
from auditor.traces.target import TraceTarget


def read_side_files(
    engine: Engine, target: TraceTarget, problems: Problems
) -> tuple[dict[str, pa.Table], dict[str, pa.Table], list[Source]]:
    """Return each table's prior and lookup, and their files. Faults are added to `problems`."""
    priors, lookups, sources = dict[str, pa.Table](), dict[str, pa.Table](), []
    for name, spec in target.tables.items():
        for path, read, tables in (
            (spec.prior, read_prior, priors),
            (spec.hash and spec.hash.file, read_lookup, lookups),
        ):
            with problems.gather():
                if path and not spec.drop:
                    sources.append(open_side_file(engine, path, name, spec))
                    tables[name] = read(sources[-1], name, spec)
    return priors, lookups, sources


def open_trace(
    engine: Engine, target: TraceTarget, fields: Mapping[str, Field]
) -> tuple[Source, Source | None, list[Path]]:
    """Open the trace and the profiles, and list the files that their folders pass over."""
    expected = [column for field in fields.values() for column in field.columns]
    expected += [target.read.table or "table", target.read.value or "row", "value", "query"]
    problems, others, profiles, passed_over = Problems(), side_files(target), None, list[Path]()
    if spec := target.profiles:
        with problems.gather():
            files, passed_over = find_files([spec.file], ("profiles", "file"))
            others += files
            profiles = open_source(engine, files, Request(spec.read, [*expected, *filter(None, [spec.user])]))
    with problems.gather():
        files, passed = find_files(target.trace, ("trace",), others)
        source = open_source(engine, files, Request(target.read, expected))
    problems.raise_any()
    return source, profiles, [*passed, *passed_over]


def unused_names(target: TraceTarget, source: Source) -> tuple[str, ...]:
    """List the trace's columns, and any tables that it names, for which the target has no use."""
    names = [name for shape in dict.fromkeys(each.shape for each in source.staged) for name in shape.columns]
    used = [column for name, spec in target.tables.items() for column in spec.columns or (name,)]
    used += [*filter(None, [target.user, target.time]), *target.history.when]
    if is_long(source) and not all(map(source.has, used)):
        names += table_names(source)
        used += filter(None, layout_columns(source, timed=bool(target.time)).values())
    known = set(map(column_key, used))
    return tuple(
        name for name in dict.fromkeys(names) if column_key(name) not in known and not is_index(name)
    )


def read_events(
    target: TraceTarget, fields: Mapping[str, Field], source: Source, profiles: Source | None
) -> tuple[Frame, Frame | None]:
    """Read the events and the profiles. A column that both have comes from the trace: the model read that."""
    long, problems, joined, traits = is_long(source), Problems(), None, {}
    if profiles and target.profiles and target.user:
        static = {name: f for name, f in fields.items() if f.spec and f.spec.role == "static"}
        traits = {
            name: field
            for name, field in static.items()
            if not source.has(field.columns[0]) and (profiles.has(field.columns[0]) or not long)
        }
        user = Field((target.profiles.user or target.user,), ("profiles", "user"))
        with problems.gather():
            joined = read_lines(profiles, {"user": user, **traits})
    with problems.gather():
        lines = read_lines(source, {n: f for n, f in fields.items() if n not in traits}, long=long)
    problems.raise_any()
    return lines, joined
