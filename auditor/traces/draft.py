"""A first target file for a trace, with each guess marked."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import narwhals as nw
import pyarrow as pa

from auditor.core.documents import as_scalar
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.core.kinds import Settings
from auditor.core.names import fold
from auditor.tables.layout import NoHeaderError
from auditor.tables.names import column_key, is_index
from auditor.traces.engines import Engine, open_engine
from auditor.traces.guesses import (
    ACTION,
    USER,
    USUAL_COLUMNS,
    TableGuess,
    column_named,
    column_names,
    guess_table,
    is_sensitive,
    time_column,
)
from auditor.traces.io.ids import as_text
from auditor.traces.io.lines import is_long, layout_columns, table_names
from auditor.traces.io.paths import find_files
from auditor.traces.io.sources import Source, open_source
from auditor.traces.io.staging import Request, stage
from auditor.traces.target import ReadSpec

SAMPLE_LINES = 100_000


def draft(path: Path, out: Path, profiles: Path | None = None) -> dict[Path, bytes]:
    """Return the contents of target.yaml for a trace's file, folder or glob, and a table of its users."""
    with open_engine(Settings()) as engine:
        source = _open(engine, path, [profiles] if profiles else [])
        sample, read = sample_lines(source), source.request.spec
        user, time = column_named(USER, sample.column_names), time_column(sample)
        if read.columns and time and time != read.columns[0]:
            user = read.columns[0]
        tables = _guess_tables(source, sample, user, time)
        text = [
            "# A draft. Check each line marked as a guess, then run: auditor run target.yaml",
            "kind: trace",
            f"trace: {as_scalar(path_from(out, path))}",
            *_reading(read, user, time),
        ]
        if profiles:
            people = sample_lines(_open(engine, profiles, numbering=False))
            owner = column_named(re.escape(fold(user or "")), people.column_names) or column_named(
                USER, people.column_names
            )
            owner = owner or people.column_names[0]
            file = as_scalar(path_from(out, profiles))
            text.append(f"profiles: {{file: {file}, user: {as_scalar(owner)}}}  # guess")
            traits = [column for column in people.column_names if column != owner and not source.has(column)]
            tables |= dict.fromkeys(traits, TableGuess("static", "a column of the profiles"))
    if not any(guess.role for guess in tables.values()):
        raise InputError(Problem("no column looks like the ids of an embedding table", path))
    text += [*_tables(tables), *(_history(tables, sample) if user and time else ())]
    return {out / "target.yaml": "\n".join([*text, ""]).encode()}


def _guess_tables(
    source: Source, sample: pa.Table, user: str | None, time: str | None
) -> dict[str, TableGuess]:
    """Guess at each column but the user and the time, and at each table that the lines name."""
    named, taken = [], [user, time]
    if is_long(source):
        named = table_names(open_source(source.engine, source.files, Request(source.request.spec)))
        taken += layout_columns(source, timed=bool(time)).values()
    keys = {column_key(name) for name in taken if name}
    columns = {c: guess_table(sample, c, user) for c in sample.column_names if column_key(c) not in keys}
    return dict.fromkeys(named, TableGuess("dynamic", "static, if users keep one value")) | columns


def _open(engine: Engine, path: Path, others: Sequence[Path] = (), *, numbering: bool = True) -> Source:
    """Open the start of the first file. Without a header, its columns may be given numbers."""
    file = find_files([path], (), others)[0][0]
    request = Request(ReadSpec(), USUAL_COLUMNS, first_rows=SAMPLE_LINES)
    try:
        return Source(engine, (stage(file, request, engine.folder),), request)
    except NoHeaderError as error:
        if not numbering:
            raise
        return open_source(
            engine, [file], replace(request, spec=ReadSpec(columns=column_names(error.layout)))
        )


def sample_lines(source: Source) -> pa.Table:
    """Return the first lines, with the columns that have a name of their own."""
    names = [name for name, count in Counter(source.columns).items() if count == 1 and not is_index(name)]
    columns = {f"c{number}": name for number, name in enumerate(names)}
    if not columns:
        raise InputError(Problem("the file has no named columns", source.files[0]))
    frame = source.read(columns).head(SAMPLE_LINES)
    schema = frame.collect_schema()
    texts = {c: as_text(source.engine, c, t) for c, t in schema.items() if t == nw.Binary or t.is_float()}
    texts |= {c: f"nullif({c}, '')" for c, t in schema.items() if t == nw.String}
    sample = source.engine.collect(source.engine.compute(frame, texts))
    if not len(sample):
        raise InputError(Problem("the file has no lines of data", source.files[0]))
    return sample.rename_columns(list(columns.values()))


def _reading(read: ReadSpec, user: str | None, time: str | None) -> Iterator[str]:
    if read.columns:
        yield f"read: {{columns: [{', '.join(read.columns)}]}}  # guess: the file has no header"
    yield (
        f"user: {as_scalar(user)}  # guess" if user else "# user: COLUMN  # most attacks need it, for scoring"
    )
    yield f"time: {as_scalar(time)}  # guess" if time else "# time: COLUMN  # re-identification needs it"


def _tables(tables: dict[str, TableGuess]) -> Iterator[str]:
    sensitive = [as_scalar(name) for name, guess in tables.items() if guess.role and is_sensitive(name)]
    if sensitive:
        yield f"sensitive: [{', '.join(sensitive)}]  # guess, from their names"
    else:
        yield "# sensitive: [COLUMN]  # what an observer must not learn of a user"
    if ignored := [as_scalar(name) for name, guess in tables.items() if not guess.role]:
        yield f"ignore: [{', '.join(ignored)}]  # guess: these feed no table; the reasons are below"
    yield "# If the model hashes a column, say `values: raw` and give its table a `hash`, such as"
    yield "# {scheme: farmhash, size: 1000000}. Without one, each value is a row of its own."
    yield "tables:  # move any that the model does not have to `ignore`"
    for name, guess in tables.items():
        fields = [f"role: {guess.role or 'dynamic'}"]
        fields += [f"separator: {json.dumps(guess.separator)}"] if guess.separator else []
        fields += ["parse: hex"] if guess.hexadecimal else []
        line = f"{as_scalar(name)}: {{{', '.join(fields)}}}  # guess: {guess.reason}"
        yield f"  {line}" if guess.role else f"  # {line}"


def _history(tables: dict[str, TableGuess], sample: pa.Table) -> Iterator[str]:
    """Yield the `history` lines: a table of lists, or else the one with most values, which links best."""
    dynamic = [
        name for name, guess in tables.items() if guess.role == "dynamic" and name in sample.column_names
    ]
    if listed := next((name for name in dynamic if tables[name].is_list), None):
        yield f"history: {{table: {as_scalar(listed)}}}  # guess; add `lists: false` if a list is one basket"
    elif dynamic:
        yield "history:"
        yield f"  table: {as_scalar(max(dynamic, key=lambda name: len(sample[name].unique())))}  # guess"
        if action := column_named(ACTION, sample.column_names):
            yield f"  # when: {{{as_scalar(action)}: VALUE}}  # if only some events join the history"
