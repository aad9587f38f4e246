"""The one wrapper through which loading, checks and attacks reach a source."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.models.remote.allowance import UNLIMITED
from auditor.models.remote.target import RemoteLimits
from auditor.models.sources.pacing import Pacer
from auditor.models.sources.protocol import (
    Arrays,
    BatchTooLarge,
    ConnectionLost,
    GatewayFault,
    ModelSource,
    Outputs,
    ServerFault,
    concatenate,
    row_count,
    take,
)
from auditor.models.sources.row_cache import RowCache, row_keys

MAX_CACHE_BYTES = 300_000_000
"""Two million rows of a binary classifier. A full cache is emptied, unless a cap bounds it anyway."""
SMALL_REQUESTS = 1000
"""Requests that may hold less than a full batch, such as an adaptive attack's first rounds."""
RETRY_SECONDS = (0.1, 0.4)
"""A fault of the server or the connection may pass, so the request is repeated after each of these waits."""
BACKOFF_SECONDS = (0.5, 1, 2, 4, 8, 16)
"""The waits for a busy server or gateway, where no Retry-After asks for longer."""


class RowCapReached(InputError):
    """Answering would send more than the target allows."""


class MeteredSource:
    """Counts, caps, batches and paces the rows that go to a source, and caches their outputs."""

    def __init__(self, source: ModelSource, *, cached: bool, limits: RemoteLimits | None = None) -> None:
        """Wrap a source. An ONNX graph is not `cached`, as running it costs about as much as a look-up."""
        self.source = source
        self.rows_sent = self.requests_sent = 0
        self.max_rows = limits.max_rows if limits else UNLIMITED
        self.reserved_rows = 0
        """The part of `max_rows` that only `send` may use."""
        rate = limits.rows_per_second if limits else None
        self.batch_size = min(limits.batch_size, rate or UNLIMITED) if limits else UNLIMITED
        self.latest: Outputs | None = None
        self._pacer = Pacer(rate) if rate else None
        self._cache = RowCache() if cached else None

    def max_requests(self, rows: int) -> int:
        """Return the most requests that a run with a cap of so many rows makes."""
        return min(rows, rows // self.batch_size + SMALL_REQUESTS)

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return the outputs for these inputs, sending only the rows that have not been answered yet."""
        if self._cache is None:
            return self.send(feeds)
        if self._cache.size > MAX_CACHE_BYTES and self.max_rows == UNLIMITED:
            self._cache = RowCache()
        keys = row_keys(feeds)
        new = {key: row for row, key in enumerate(keys) if key not in self._cache}
        waiting = iter(new)
        for batch in self._batches(take(feeds, np.fromiter(new.values(), np.intp)), self.reserved_rows):
            self._require_same_model(batch)
            self._cache.add([next(waiting) for _ in range(row_count(batch.arrays))], batch.arrays)
        assert self.latest
        return replace(self.latest, arrays=self._cache.get(keys))

    def send(self, feeds: Arrays) -> Outputs:
        """Return the outputs for these inputs, asking about every row whether or not it is in the cache."""
        first, *rest = self._batches(feeds, 0)
        for batch in rest:
            _require_alike(first, batch)
        return replace(first, arrays=concatenate([b.arrays for b in (first, *rest)])) if rest else first

    def _require_same_model(self, outputs: Outputs) -> None:
        _require_alike(self.latest or outputs, outputs)
        self.latest = outputs

    def _batches(self, feeds: Arrays, reserved: int) -> Iterator[Outputs]:
        start, count = 0, row_count(feeds)
        while start < count:
            # All that is left must fit, since a part of the answers is of no use.
            batch, later = take(feeds, slice(start, start + self.batch_size)), count - start - self.batch_size
            try:
                yield self._with_retries(batch, reserved + max(later, 0))
                start += row_count(batch)
            except BatchTooLarge:
                if row_count(batch) == 1:
                    raise
                self.batch_size = row_count(batch) // 2
                self.rows_sent -= row_count(batch)  # they never reached the model

    def _with_retries(self, batch: Arrays, reserved: int) -> Outputs:
        failures = 0
        while True:
            try:
                return self._request(batch, reserved)
            except (ServerFault, ConnectionLost) as error:
                waits = BACKOFF_SECONDS if isinstance(error, GatewayFault) else RETRY_SECONDS
                if failures >= len(waits):
                    raise
                time.sleep(waits[failures])
                failures += 1

    def _request(self, batch: Arrays, reserved: int) -> Outputs:
        count, capped = row_count(batch), self.max_rows != UNLIMITED
        requests = self.requests_sent + 1 + -(-reserved // self.batch_size)
        if capped and (
            self.rows_sent + count + reserved > self.max_rows or requests > self.max_requests(self.max_rows)
        ):
            cause = f"the audit needs more than the {self.max_rows:,} rows that it may send; raise this limit"
            raise RowCapReached(Problem(cause, key=("model", "max_rows")))
        self.rows_sent += count
        self.requests_sent += 1
        if self._pacer is None:
            return self.source.run(batch)
        self._pacer.wait(count)
        try:
            return self.source.run(batch)
        finally:
            self._pacer.record(count)


def replaced_error() -> InputError:
    """Return the error for a model that changed, as findings that mix two models are true of neither."""
    cause = "the model was replaced during the audit, or several answer in turn; audit one fixed version"
    return InputError(Problem(cause, key=("model",)))


def _require_alike(earlier: Outputs, later: Outputs) -> None:
    widths = [{name: array.shape[1] for name, array in each.arrays.items()} for each in (earlier, later)]
    if earlier.version != later.version or widths[0] != widths[1]:
        raise replaced_error()
