"""Build a column of the trace from the lookups of many batches, and read one back."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.traces.recorder.lookups import Lookup


def build_column(parts: Sequence[tuple[int, Lookup]], lines: int) -> pa.Array:
    """Return plain values if no query read several rows, else lists. Each part comes with its first line."""
    filled_rows = [lookup.rows for _, lookup in parts if len(lookup.rows)]
    if not filled_rows:
        return pa.nulls(lines)
    size = parts[0][1].table.size
    narrow = filled_rows[0].dtype.kind == "i" and size and size <= 2**31
    rows = np.concatenate(filled_rows, dtype=np.int32 if narrow else None)
    if _one_row_each(parts, lines):
        return pa.array(rows)
    bounds, reads, filled = np.empty(lines + 1, np.int32), 0, 0
    for line, lookup in parts:
        if line > filled:  # the queries between read nothing here
            bounds[filled:line] = reads
        filled = line + len(lookup.starts)
        np.add(lookup.starts, reads, out=bounds[line:filled], casting="unsafe")
        reads += len(lookup.rows)
    bounds[filled:] = reads
    values, counts = pa.array(rows), np.diff(bounds)
    if counts.max() > 1:
        return pa.ListArray.from_arrays(bounds, values)
    return values if len(values) == lines else values.take(pa.array(bounds[:-1], mask=counts == 0))


def _one_row_each(parts: Sequence[tuple[int, Lookup]], lines: int) -> bool:
    """Tell, without a look at each part, whether all have the same bags, of one row for each line."""
    starts = parts[0][1].starts
    alike = all(lookup.starts is starts and len(lookup.rows) == len(starts) for _, lookup in parts)
    return alike and len(parts) * len(starts) == lines and np.array_equal(starts, np.arange(len(starts)))


def column_entries(
    cells: pa.Array | pa.ChunkedArray, padding: int | None = None
) -> pa.Array | pa.ChunkedArray:
    """Return all entries of a column of values or lists, without empty cells and padding."""
    entries = pc.list_flatten(cells) if pa.types.is_list(cells.type) else cells.drop_null()
    return entries if padding is None else entries.filter(pc.not_equal(entries, padding))
