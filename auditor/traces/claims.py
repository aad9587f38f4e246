"""Check what a target says of its columns against the recorder's footer, or else against their contents."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from auditor.core.errors import InputError, Problem
from auditor.tables.names import column_key
from auditor.traces.draft import SAMPLE_LINES, sample_lines
from auditor.traces.guesses import EMPTY, TableGuess, guess_from_cells, named_as_no_table
from auditor.traces.hashes import hash_values
from auditor.traces.io.fields import side_files
from auditor.traces.io.paths import find_files
from auditor.traces.io.sources import Source
from auditor.traces.io.staging import Request, stage
from auditor.traces.recorder.provenance import RecordedColumn, Recording, read_recording
from auditor.traces.recorder.raw_ids import observed_mapping

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.traces.target import TraceTarget
    from auditor.traces.trace import Trace

Recordings = Mapping[Path, Recording | None]


def recordings_of(target: TraceTarget) -> Recordings:
    """Return each file of events, with what the recorder says of it."""
    profiles = find_files([target.profiles.file], ("profiles", "file"))[0] if target.profiles else []
    files, _ = find_files(target.trace, ("trace",), [*side_files(target), *profiles])
    return {path: read_recording(path) for path in files}


def check_sizes(target: TraceTarget, recordings: Recordings) -> None:
    """Refuse a number of rows that the recorded table does not have. A hash may leave some rows unused."""
    sizes: dict[str, set[int | None]] = {}
    for _, column in _recorded_columns(recordings):
        sizes.setdefault(column_key(column.name), set()).add(column.size)
    problems = []
    for name, spec in target.tables.items():
        found = sizes.get(_only_column(target, name), {None})
        if None in found or spec.drop or spec.physical:
            continue
        largest, hashed = max(filter(None, found)), spec.hash.size if spec.hash and not target.raw else None
        if (spec.size and spec.size != largest) or (hashed and hashed > largest):
            key = ("tables", name, "size") if spec.size else ("tables", name, "hash", "size")
            problems.append(Problem(f"the table that was recorded has {largest:,} rows", key=key))
    if problems:
        raise InputError(*problems)


def listed_as_no_table(trace: Trace) -> list[str]:
    """Return the trace's columns that feed no table, and that the target lists as ignored or sensitive."""
    listed = set(map(column_key, (*trace.target.ignore, *trace.target.sensitive)))
    return [name for name in trace.recorded.unused if column_key(name) in listed]


def disregarded_labels(trace: Trace) -> dict[str, str]:
    """Return the keys that restore a recording's `user` and `time`, where the target sets them aside."""
    listed = listed_as_no_table(trace) if all(trace.recordings.values()) else []
    return {key: key for key in ("user", "time") if key in listed and getattr(trace.target, key) != key}


def trusted_padding(trace: Trace, name: str) -> tuple[str, ...]:
    """Return the one value of a table's `padding` that is taken on trust: in a recording, the layer's own."""
    own = set(_columns(trace.target, name))
    recorded = {
        str(column.padding)
        for _, column in _recorded_columns(trace.recordings)
        if own & {column_key(column.name), column_key(column.raw or column.name)}
    }
    return tuple(value for value in trace.target.tables[name].padding if recorded <= {value})[:1]


def unrecorded_tables(trace: Trace) -> list[str]:
    """Return the model's tensors whose reads, if it has any, the recorder did not write."""
    recordings = filter(None, trace.recordings.values())
    return sorted({name for recording in recordings for name in (*recording.left_out, *recording.unread)})


def holds_rows(trace: Trace, name: str) -> bool:
    """Tell whether the target or the recorder says that a table's column holds rows, and not raw values."""
    recorded = {column_key(column.name) for _, column in _recorded_columns(trace.recordings)}
    return trace.target.values == "rows" or not recorded.isdisjoint(_columns(trace.target, name))


def hash_is_recorded(trace: Trace, name: str) -> bool | None:
    """Tell whether a table's hash turns its raw ids into the rows that were read. None if no file shows."""
    table, own = trace.tables[name], _only_column(trace.target, name)
    if not table.spec.hash or not trace.target.raw:
        return None
    if holds_rows(trace, name):
        return False
    pairs = [(p, c) for p, c in _recorded_columns(trace.recordings) if c.raw and column_key(c.raw) == own]
    for path, column in pairs:
        mapping = trace.cache.call(_mapping, path, column)
        if mapping is None:
            return False
        try:
            rows = hash_values(table.spec.hash, mapping["value"].combine_chunks(), lookup=table.lookup)
        except ValueError:
            return False
        if (rows != mapping["row"].to_numpy()).any():
            return False
    return True if len(pairs) == len(trace.recordings) else None


def disregarded_tables(trace: Trace) -> dict[str, dict[str, object]]:
    """Return a table for each column that holds lookups, or may, and is no table of the target by itself."""
    target = trace.target
    alone = {_only_column(target, name) for name in target.tables}
    unlisted = set(trace.recorded.unused) - set(listed_as_no_table(trace))  # these block in any case
    columns: dict[str, dict[str, object]] = {}
    for path, column in _recorded_columns(trace.recordings):
        if column_key(column.name) in alone or column.name in unlisted:
            continue
        # Raw ids stand for the rows only if they decide them.
        if not (column.raw and column_key(column.raw) in alone and trace.cache.call(_mapping, path, column)):
            columns[column.name] = {"padding": () if column.padding is None else (str(column.padding),)}
    if not all(recording and recording.columns for recording in trace.recordings.values()):
        sensitive = set(map(column_key, target.sensitive))
        ignored = [name for name in listed_as_no_table(trace) if column_key(name) not in sensitive]
        columns |= {name: {} for name in ignored if not named_as_no_table(name) and name not in columns}
        certain = {column.name for _, column in _recorded_columns(trace.recordings)}
    else:
        certain = set(columns)
    return dict(_as_tables(trace, columns, certain)) if columns else {}


def _as_tables(
    trace: Trace, columns: Mapping[str, dict[str, object]], certain: set[str]
) -> Iterator[tuple[str, dict[str, object]]]:
    """Describe the columns as `auditor init` would, and leave out those that it would take for no table."""
    request = Request(trace.target.read, list(columns), first_rows=SAMPLE_LINES)
    first = stage(next(iter(trace.recordings)), request, trace.engine.folder)
    sample = sample_lines(Source(trace.engine, (first,), request))
    user = {column_key(name): name for name in sample.column_names}.get(column_key(trace.target.user or ""))
    for column, fields in columns.items():
        guess = (
            guess_from_cells(sample, column, user)
            if column in sample.column_names
            else TableGuess(None, EMPTY)
        )
        if guess.role or guess.reason == EMPTY or column in certain:
            name = column
            while name in trace.target.tables:
                name += "_table"
            described = {"role": guess.role or "dynamic", "columns": (column,), "separator": guess.separator}
            yield name, fields | described


def _recorded_columns(recordings: Recordings) -> Iterator[tuple[Path, RecordedColumn]]:
    return ((path, column) for path, each in recordings.items() if each for column in each.columns)


def _columns(target: TraceTarget, name: str) -> list[str]:
    return list(map(column_key, target.tables[name].columns or (name,)))


def _only_column(target: TraceTarget, name: str) -> str:
    """Return the column that feeds a table, or '' if several do."""
    first, *others = _columns(target, name)
    return "" if others else first


def _mapping(path: Path, column: RecordedColumn) -> pa.Table | None:
    assert column.raw
    return observed_mapping(path, column.raw, column.name, column.padding)
