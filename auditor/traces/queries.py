"""How many rows each query reads from each table. No protection hides that; only padding does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.traces.engines import only_line

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.table_spec import TableSpec
    from auditor.traces.trace import Trace


@dataclass(frozen=True)
class CountRange:
    """The fewest, the most and the mean reads that a query makes of one table."""

    low: int
    high: int
    mean: float


def read_counts(trace: Trace, users: Frame | None = None) -> Frame:
    """Return one line for each query: user, time, query, and the reads that the observer counts.

    Each dynamic table's count is in its column of `Recorded.columns`. A static table's count is part of its
    row. `users` limits the queries to those of some users, and its other columns are kept.
    """
    columns = {name: trace.recorded.columns[name] for name in trace.dynamic}
    counts = recorded_counts(trace.engine, trace.recorded, list(columns.values()), users)
    padded = {columns[name]: padded_count(table.spec) for name, table in trace.dynamic.items()}
    return trace.engine.compute(counts, {column: f"cast({n} AS bigint)" for column, n in padded.items() if n})


def count_ranges(trace: Trace) -> dict[str, CountRange]:
    """Return the range of each dynamic table's reads in a query as recorded, whatever `pad_to` says."""
    return trace.cache.call(_count_ranges, trace.engine, trace.recorded)


def padded_count(spec: TableSpec) -> int | None:
    """Return the count that the audit takes on trust. The padding of an open table shows in its rows."""
    return spec.pad_to if spec.hides_rows else None


def recorded_counts(
    engine: Engine, recorded: Recorded, columns: list[str], users: Frame | None = None
) -> Frame:
    """Return what `read_counts` does for some columns of the recorded lines, before any padding."""
    lines = recorded.lines.select("user", "time", "query", *columns)
    lines = lines if users is None else lines.join(users, on="user")
    schema = lines.collect_schema()
    counts = {
        column: f"cast(coalesce(sum(array_size({column})), 0) AS bigint)"
        if schema[column] == nw.List
        else f"count({column})"
        for column in columns
    }
    keys = [name for name in schema if name not in counts]
    return engine.aggregate(lines, keys, counts)


def _count_ranges(engine: Engine, recorded: Recorded) -> dict[str, CountRange]:
    columns = {name: recorded.columns[name] for name in recorded.counts}
    if not columns:
        return {}
    counts = recorded_counts(engine, recorded, list(columns.values()))
    figures = {f"{of}_{c}": f"{of}({c})" for c in columns.values() for of in ("min", "max", "avg")}
    found = only_line(engine, engine.aggregate(counts, [], figures))
    return {
        name: CountRange(*(found[f"{of}_{c}"] for of in ("min", "max", "avg"))) for name, c in columns.items()
    }
