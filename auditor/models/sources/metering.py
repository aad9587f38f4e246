"""The one wrapper through which loading, checks and attacks reach a source."""

from dataclasses import replace

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.models.sources.protocol import Arrays, Outputs, Source, row_count, take
from auditor.models.sources.row_cache import RowCache, row_keys

MAX_CACHE_BYTES = 300_000_000
"""Two million rows of a binary classifier. A full cache is emptied."""


class RowCapReached(InputError):
    """Answering would send more rows than the target allows."""


class MeteredSource:
    """Counts the rows that go to a source, caps them, and answers repeated rows from a cache."""

    def __init__(self, source: Source, *, cached: bool, max_rows: int | None = None) -> None:
        """Wrap a source. An ONNX graph is not `cached`, as running it costs about as much as a look-up."""
        self.source = source
        self.rows_sent = 0
        self._max_rows = max_rows
        self._cache = RowCache() if cached else None
        self._latest = Outputs({})

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return the outputs for these inputs, sending only the rows that have not been answered yet."""
        if self._cache is None:
            return self._send(feeds)
        if self._cache.size > MAX_CACHE_BYTES:
            self._cache = RowCache()
        keys = row_keys(feeds)
        new = {key: row for row, key in enumerate(keys) if key not in self._cache}
        if new:
            self._latest = self._send(take(feeds, np.fromiter(new.values(), np.intp)))
            self._cache.add(list(new), self._latest.arrays)
        return replace(self._latest, arrays=self._cache.get(keys))

    def _send(self, feeds: Arrays) -> Outputs:
        count = row_count(feeds)
        if self._max_rows is not None and self.rows_sent + count > self._max_rows:
            cause = f"the audit needs more than these {self._max_rows:,} rows"
            raise RowCapReached(Problem(cause, key=("model", "max_rows")))
        self.rows_sent += count
        return self.source.run(feeds)
