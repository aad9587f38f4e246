"""What a trace target asks of its files, and the faults that show without reading them."""

from collections.abc import Iterator
from pathlib import Path

from auditor.core.documents import suggestion
from auditor.core.errors import Problem
from auditor.traces.io.lines import Field
from auditor.traces.table_spec import TableSpec
from auditor.traces.target import TraceTarget


def table_columns(target: TraceTarget) -> dict[str, str]:
    """Return each table's column in the frames. They are numbered, so that no user's name reaches SQL."""
    return {
        name: f"table{number}" for number, (name, spec) in enumerate(target.tables.items()) if not spec.drop
    }


def fields_of(target: TraceTarget) -> dict[str, Field]:
    """List what the target needs from its files, by the name of its column in the frames."""
    fields = {
        name: Field((column,), (name,)) for name in ("user", "time") if (column := getattr(target, name))
    }
    for name, column in table_columns(target).items():
        spec = target.tables[name]
        fields[column] = Field(spec.columns or (name,), ("tables", name), spec)
    for number, name in enumerate(target.sensitive):
        table = target.tables.get(name, TableSpec(role="static"))
        plain = TableSpec(role="static", padding=table.padding)
        fields[f"group{number}"] = Field(table.columns[:1] or (name,), ("sensitive", number), plain)
    for number, name in enumerate(target.history.when):
        fields[f"when{number}"] = Field((name,), ("history", "when", name))
    return fields


def side_files(target: TraceTarget) -> list[Path]:
    """List the priors and lookups that the target names."""
    files = [path for spec in target.tables.values() for path in (spec.prior, spec.hash and spec.hash.file)]
    return list(dict.fromkeys(path for path in files if path))


def contradictions(target: TraceTarget) -> Iterator[Problem]:
    """Yield the problems of a target that show without reading its files."""
    if target.values is None and any(spec.hash for spec in target.tables.values()):
        cause = "a table has a hash, so say what the trace holds: `raw` (values before hashing) or `rows`"
        yield Problem(cause, key=("values",))
    if target.profiles and not target.user:
        yield Problem("profiles join the trace by its `user` column; name one", key=("profiles",))
    dynamic = [name for name, spec in target.tables.items() if spec.role == "dynamic"]
    if (table := target.history.table) and table not in dynamic:
        hint = suggestion(table, dynamic) if dynamic else "there is none"
        yield Problem(f"not a dynamic table; {hint}", key=("history", "table"))
    for name, spec in target.tables.items():
        if spec.shares and (spec.shares == name or spec.shares not in target.tables):
            yield Problem("expected the name of another table", key=("tables", name, "shares"))
        if not spec.drop:
            yield from _table_contradictions(target, name, spec)


def _table_contradictions(target: TraceTarget, name: str, spec: TableSpec) -> Iterator[Problem]:
    if target.observer.granularity == "page" and spec.row_bytes is None and spec.protection == "none":
        yield Problem("an observer of pages needs each table's `row_bytes`", key=("tables", name))
    if spec.hash is None:
        return
    key = ("tables", name, "hash")
    if spec.hash.rotate_days and not target.time:
        yield Problem("rotation needs the trace's `time` column", key=(*key, "rotate_days"))
    try:
        if spec.hash.secret() is None and target.values == "raw" and spec.hash.scheme in ("shift", "siphash"):
            yield Problem(f"hashing raw values with {spec.hash.scheme} needs `key` or `key_env`", key=key)
    except ValueError as error:
        yield Problem(str(error), key=(*key, "key_env"))
