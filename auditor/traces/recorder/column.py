"""The rows that one table read for each query, gathered in buffers that are used again and again."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class ColumnBuffer:
    """One column of the trace that is not written yet."""

    def __init__(self, table_rows: int) -> None:
        self.reads = 0
        self._lines = 0
        self._rows = np.empty(0, np.int32 if table_rows <= 2**31 else np.int64)
        self._starts = np.empty(0, np.int32)

    def put(self, line: int, rows: NDArray[Any], offsets: NDArray[Any] | None) -> int:
        """Copy bags of rows to the lines from `line` on, and return their number.

        Without `offsets`, the first axis of `rows` runs over the bags.
        """
        if offsets is None:
            bags = len(rows) if rows.ndim else 1
            offsets, rows = np.arange(bags) * (rows.size // max(bags, 1)), rows.reshape(-1)
        lines, reads = line + len(offsets), self.reads + len(rows)
        if lines > len(self._starts):
            self._starts = np.resize(self._starts, 2 * lines)
        if reads > len(self._rows):
            self._rows = np.resize(self._rows, 2 * reads)
        if line > self._lines:  # the queries between read nothing here
            self._starts[self._lines : line] = self.reads
        self._starts[line:lines] = offsets + self.reads
        self._rows[self.reads : reads] = rows
        self._lines, self.reads = lines, reads
        return len(offsets)

    def take(self, lines: int) -> pa.Array:
        """Return the column and empty it: plain numbers if no query read several rows, else lists."""
        if self._lines <= lines:
            self.put(lines, np.empty((1, 0), np.int64), None)
        bounds = self._starts[: lines + 1].copy()
        rows, counts = pa.array(self._rows[: bounds[-1]].copy()), np.diff(bounds)
        self._lines = self.reads = 0
        if counts.max() > 1:
            return pa.ListArray.from_arrays(bounds, rows)
        return rows if len(rows) == lines else rows.take(pa.array(bounds[:-1], mask=counts == 0))
