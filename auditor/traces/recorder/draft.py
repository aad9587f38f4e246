"""The target file for a recorded trace."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from auditor.core.documents import to_yaml

SURVEYED_QUERIES = 20_000
SMALL_TABLE = 1000

HEADER = """\
# Drafted by auditor.record. Check the guesses before you audit:
# - each `role`: static tables say who the user is, dynamic ones what they do. Remove tables that say neither.
# - `history`: the table whose last entries every query of a user reads again.
# Then name the static tables that must not be inferred under `sensitive`. If ids are hashed before they reach
# the model, replace that table's `size` with its `hash` and `prior`.
"""


class Layer(NamedTuple):
    """The shape of an embedding table."""

    size: int
    row_bytes: int
    padding: int | None


def draft_target(events: Path, layers: Mapping[str, Layer]) -> str:
    """Return the text of a target file for the recorded events."""
    with pq.ParquetFile(events) as file:
        lines = pa.Table.from_batches([next(file.iter_batches(SURVEYED_QUERIES))])
    tables: dict[str, dict[str, Any]] = {}
    for column, (size, row_bytes, padding) in layers.items():
        if column not in lines.column_names:  # first called in a batch that failed
            continue
        role = "static" if _is_static(lines, column, size) else "dynamic"
        tables[column] = {"role": role, "size": size, "row_bytes": row_bytes}
        if padding is not None:
            tables[column]["padding"] = padding
    target: dict[str, Any] = {"kind": "trace", "trace": events.name, "values": "rows", "time": "time"}
    if "user" in lines.column_names:
        target["user"] = "user"
    target["tables"] = tables
    if dynamic := [name for name, table in tables.items() if table["role"] == "dynamic"]:
        longest = max(dynamic, key=lambda name: (_reads(lines[name]), tables[name]["size"]))
        target["history"] = {"table": longest}
    return HEADER + to_yaml(target)


def _is_static(lines: pa.Table, column: str, size: int) -> bool:
    """Guess static if nearly all returning users read the same row again. If none return, size decides."""
    if pa.types.is_list(lines[column].type):
        return False
    if "user" in lines.column_names:
        users = lines.group_by("user").aggregate([(column, "count_distinct"), (column, "count")])
        rows = users.filter(pc.field(f"{column}_count") > 1)[f"{column}_count_distinct"].to_numpy()
        if rows.size:
            return bool((rows == 1).mean() >= 0.9)
    return size <= SMALL_TABLE


def _reads(cells: pa.ChunkedArray) -> int:
    return len(pc.list_flatten(cells) if pa.types.is_list(cells.type) else cells.drop_null())
