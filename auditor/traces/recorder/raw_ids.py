"""Pair the caller's raw ids with the rows that were read, and work out the hash between them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from auditor.core.errors import InputError, Problem
from auditor.traces.hashes import hash_values
from auditor.traces.io.ids import EMPTY, EMPTY_AMONG_NUMBERS, SPACE, holds_word
from auditor.traces.recorder.column import column_entries
from auditor.traces.recorder.lookups import Array, EmbeddingTable, Lookup
from auditor.traces.table_spec import HashSpec

RAW_IDS = EmbeddingTable(name="raw ids")
TRIED_FIRST = 100
"""Ids on which a scheme is tried before it is run on all."""


def flatten_ids(ids: Any, name: str, *, exact: bool = True) -> Array:
    """Return a flat copy of one value, or of a tensor, an array, a list or a list of lists.

    Raises `InputError`, with the argument's `name`, for values that a trace cannot hold. If they must be
    `exact`, it also does so for floats that are too narrow to tell them from the next whole number.
    """
    try:
        values = _flattened(ids)
        if values.dtype.kind in "cOV":
            pa.array(values)
    except (TypeError, ValueError, pa.ArrowException) as error:
        cause = f"{name} cannot be recorded; give integers, 64-bit floats, text or dates ({error})"
        raise InputError(Problem(cause)) from None
    if exact and values.dtype in (np.float16, np.float32) and (np.spacing(abs(values)) > 1).any():
        cause = f"{name} is {values.dtype}, which rounds such large numbers; give integers or 64-bit floats"
        raise InputError(Problem(cause))
    return values


def _flattened(ids: Any) -> Array:
    if hasattr(ids, "detach"):
        ids = (ids.values() if ids.is_nested else ids).numpy(force=True)
    elif isinstance(ids, list | tuple) and ids and np.ndim(ids[0]):
        bags = [_flattened(bag) for bag in ids if len(bag)]
        return np.concatenate(bags) if bags else np.empty(0, np.int64)
    return _storable(np.array(ids).reshape(-1))


def _storable(values: Array) -> Array:
    """Return the values in a type that Parquet holds, and that the audit reads as ids or times."""
    kind = values.dtype.kind
    if kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "h", "m"):
        return values.astype("datetime64[s]")
    if kind == "O" and any(
        isinstance(v, str | UUID) or (isinstance(v, int) and abs(v) >= 2**63) for v in values
    ):
        return np.array([None if v is None or v != v else str(v) for v in values], object)
    return values


def raw_lookup(column: str, lookup: Lookup, ids: Array | None) -> Lookup:
    """Return the raw ids in the bags of the rows that they were hashed to, without the padding."""
    if lookup.table.protection:
        raise InputError(
            Problem(f"'{column}' is protected, so no row stands for a raw id; take it out of `raw`")
        )
    if ids is None or len(ids) != len(lookup.rows):
        given = 0 if ids is None else len(ids)
        raise InputError(
            Problem(f"'{column}' read {len(lookup.rows)} rows, but `raw` has {given} ids for it")
        )
    if lookup.padding is None:
        return Lookup(RAW_IDS, ids, lookup.starts)
    kept = lookup.rows != lookup.padding
    return Lookup(RAW_IDS, ids[kept], np.append(0, np.cumsum(kept))[lookup.starts])


def observed_mapping(events: Path, raw: str, rows: str, padding: int | None) -> pa.Table | None:
    """Return the row of each raw id (columns value and row), or None if the ids cannot stand for the rows.

    They cannot if one had two rows, or if the audit would read one as another id or as no access.
    """
    found = []
    with pq.ParquetFile(events) as file:
        for group in range(file.num_row_groups):
            lines = file.read_row_group(group, [raw, rows])
            ids, read = column_entries(lines[raw]), column_entries(lines[rows], padding)
            if len(ids) != len(read) or not (pa.types.is_integer(read.type) or pa.types.is_null(read.type)):
                return None
            pairs = pa.table({"value": ids, "row": read.cast(pa.int64())})
            found.append(pairs.group_by(["value", "row"]).aggregate([]))
    mapping = pa.concat_tables(found).group_by(["value", "row"]).aggregate([]).sort_by("value")
    if not 0 < len(mapping) == pc.count_distinct(mapping["value"]).as_py():
        return None
    try:
        kind = pa.int64() if pa.types.is_floating(mapping["value"].type) else pa.string()
        values = (
            mapping["value"] if pa.types.is_integer(mapping["value"].type) else mapping["value"].cast(kind)
        )
    except pa.ArrowException:  # fractions, NaN, or bytes that are no text
        return None
    mapping = mapping.set_column(0, "value", values)
    return _without_mask(mapping) if pa.types.is_string(values.type) else mapping


def _without_mask(mapping: pa.Table) -> pa.Table | None:
    """Leave out an empty id that has its own row, as padding. None if others are not read as given."""
    masked = mapping.filter(pc.field("value") == "")["row"]
    mapping = mapping.filter(pc.field("value") != "")
    texts = mapping["value"].combine_chunks()
    empty = EMPTY if holds_word(texts) else EMPTY_AMONG_NUMBERS
    cleaned = pc.match_substring_regex(texts, f"^{SPACE}|{SPACE}$|^(-?[0-9]+([.]0+|,[0-9]+)|{empty})$")
    as_given = not pc.any(cleaned).as_py() and not pc.any(pc.is_in(mapping["row"], masked)).as_py()
    return mapping if as_given and len(mapping) else None


def recognised_hash(mapping: pa.Table, size: int) -> dict[str, Any] | None:
    """Return the `hash` lines of a scheme that gives every observed row, or None if none does."""
    values, rows = mapping["value"].combine_chunks(), mapping["row"].to_numpy()
    for lines in _schemes(values, rows, size):
        spec = HashSpec.model_validate(lines)
        try:
            if all((hash_values(spec, values[:n]) == rows[:n]).all() for n in (TRIED_FIRST, len(rows))):
                return lines
        except ValueError:  # the scheme cannot take such ids
            continue
    return None


def _schemes(values: pa.Array, rows: Array, size: int) -> Iterator[dict[str, Any]]:
    yield {"scheme": "modulo", "size": size}
    if pa.types.is_integer(values.type):
        key = (int(rows[0]) - values[0].as_py()) % size
        yield {"scheme": "shift", "size": size, "key": key, "public": True}
    for mask in ({}, {"mask": ""}) if size > 1 else ({},):  # a mask keeps row 0 for padding
        yield {"scheme": "farmhash", "size": size, **mask}
        for variant in ("sklearn", "spark", "spark_int", "spark_long"):
            yield {"scheme": "murmur3", "size": size, "variant": variant, **mask}
