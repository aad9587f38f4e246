"""Draft the target file for a recorded trace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from auditor.core.documents import to_yaml
from auditor.traces.guesses import users_keep_one_value
from auditor.traces.recorder.batches import TableColumn
from auditor.traces.recorder.column import column_entries
from auditor.traces.recorder.raw_ids import observed_mapping, recognised_hash
from auditor.traces.recorder.writer import write_private

SAMPLED_QUERIES = 20_000
"""The draft's guesses rest on this many queries from the start of the trace."""
SMALL_TABLE = 1000
"""Where no user returns, a table of at most this many rows is taken for a trait of the user."""

HEADER = """\
# Drafted by auditor.record. Check the guesses before you audit:
# - each `role`: static tables say who the user is, dynamic ones what they do.
# - `history`: the table whose last entries every query of a user reads again.
# Then name what must not be inferred under `sensitive`.
"""
PUBLIC_NOTE = (
    "# The hash of {} is taken as known to the observer.\n"
    "# Set `public: false` only if it depends on a secret that outsiders cannot get.\n"
)
AMBIGUOUS_NOTE = (
    "# The raw ids of {} are not used: one was read as different rows, is missing, or has spaces around it.\n"
)


def draft_target(events: Path, columns: Sequence[TableColumn], sensitive: Sequence[str]) -> str:
    """Return a target file that uses or ignores every column. Files that it names are written beside it."""
    with pq.ParquetFile(events) as file:
        lines = pa.Table.from_batches([next(file.iter_batches(SAMPLED_QUERIES))])
    # A column is absent if it was first read in a batch that failed.
    columns = [column for column in columns if column.name in lines.column_names and _is_read(events, column)]
    tables = {column.name: _table_fields(lines, column, columns) for column in columns}
    notes = "".join(_add_hash(events, column, tables) for column in columns if column.raw)
    _join_features(lines, tables)

    raw = any("hash" in table for table in tables.values())
    target: dict[str, Any] = {"kind": "trace", "trace": events.name, "values": "raw" if raw else "rows"}
    target |= {name: name for name in ("time", "user") if name in lines.column_names}
    if sensitive:
        target["sensitive"] = list(sensitive)
    used = {"time", "user", *sensitive, *(table.get("columns", name) for name, table in tables.items())}
    if ignored := [name for name in lines.column_names if name not in used]:
        target["ignore"] = ignored
    # The trace holds every read, so a history that is read again shows as a list.
    lists = [name for name in tables if pa.types.is_list(lines[name].type)]
    longest = max(lists, key=lambda name: len(pc.list_flatten(lines[name])), default=None)
    return (
        HEADER
        + notes
        + to_yaml(target | {"tables": tables, "history": {"table": longest} if lists else "none"})
    )


def _table_fields(lines: pa.Table, column: TableColumn, columns: Sequence[TableColumn]) -> dict[str, Any]:
    table = column.table
    first = next(c for c in columns if (c.table.storage or c.table.name) == (table.storage or table.name))
    fields = {
        "role": "static" if not table.protection and _is_static(lines, column) else "dynamic",
        "size": table.size,
        "row_bytes": table.row_bytes,
        "padding": column.padding,
        "shares": None if first is column else first.name,
        "protection": table.protection,
        "recorded": table.protection and "physical",
        "pad_to": table.pad_to,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _is_read(events: Path, column: TableColumn) -> bool:
    """Tell whether any query read a row. An audit refuses a table without reads."""
    with pq.ParquetFile(events) as file:
        batches = file.iter_batches(SAMPLED_QUERIES, columns=[column.name])
        return any(len(column_entries(batch[0], column.padding)) for batch in batches)


def _is_static(lines: pa.Table, column: TableColumn) -> bool:
    name = column.name
    if pa.types.is_list(lines[name].type):
        return False
    steady = users_keep_one_value(lines["user"], lines[name]) if "user" in lines.column_names else None
    return (column.table.size or 0) <= SMALL_TABLE if steady is None else steady


def _add_hash(events: Path, column: TableColumn, tables: dict[str, dict[str, Any]]) -> str:
    """Feed the table from its raw ids, through the hash that gives the recorded rows. Return any note."""
    assert column.raw
    mapping = observed_mapping(events, column.raw, column.name, column.padding)
    if mapping is None:
        return AMBIGUOUS_NOTE.format(column.name)
    table = tables[column.name]
    size = table.pop("size", None) or pc.max(mapping["row"]).as_py() + 1
    table.pop("padding", None)
    spec = recognised_hash(mapping, size)
    if spec is None:
        file = events.with_name(f"{column.name}.lookup.parquet")
        write_private(file, mapping)
        # A recording cannot show that a function is secret, and assuming so would understate inversion.
        spec = {"scheme": "lookup", "size": size, "file": file.name, "public": True}
    table |= {"columns": column.raw, "hash": spec}
    return PUBLIC_NOTE.format(column.name) if "public" in spec else ""


def _join_features(lines: pa.Table, tables: dict[str, dict[str, Any]]) -> None:
    """Mark tables with the same raw ids as one feature, so that they are inverted together."""
    hashed = {name: lines[table["columns"]] for name, table in tables.items() if "hash" in table}
    for name, ids in hashed.items():
        same = [other for other, others in hashed.items() if ids.equals(others)]
        if len(same) > 1:
            tables[name]["feature"] = same[0]
