"""Which sightings of a large trace reach Python.

Keys are sampled with all their sightings; users never are, or the rest would look unique. A key that is shown
all the time would swamp such a sample or be missed by it. It is followed through a few slices of time
instead, where its earlier sighting is near. So is the constant key of the timing baseline.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from auditor.traces.engines import count_lines

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import Trace

QUERIES = 250_000
"""A trace with no more queries is linked in full; a larger one gives a sample of about half as many."""
SLICES = 12
_BINS = 2**18
_RESIDUES = 2**44


@dataclass(frozen=True)
class Sampling:
    key_share: float = 1
    offset: int = 0
    slices: tuple[tuple[int, int], ...] = ()
    """The first and the last microsecond of each."""
    time_share: float = 1
    """The share of events that lie in the slices."""

    @property
    def complete(self) -> bool:
        return self.key_share == 1

    def marked(self, frame: Frame, keys: Sequence[str], engine: Engine) -> Frame:
        """Adds `drawn`: one of these keys is in the sample."""
        limit = round(self.key_share * _RESIDUES)
        tests = [f"((`{key}` + {self.offset}) & {_RESIDUES - 1}) < {limit}" for key in keys]
        return engine.compute(frame, {"drawn": f"coalesce({' OR '.join(tests)}, false)"})

    def in_slices(self, begins: str, ends: str | None = None) -> nw.Expr:
        """The time lies in a slice; or, with two columns, some time between them does."""
        spans = self.slices or [(-(2**62), 2**62)]
        tests = [(nw.col(begins) <= last) & (nw.col(ends or begins) >= first) for first, last in spans]
        # Without nulls to mind, DuckDB tests whole vectors and does not branch on each line.
        return nw.any_horizontal(tests, ignore_nulls=False).fill_null(False)


def plan_sample(trace: Trace, denser: int, rng: np.random.Generator) -> Sampling:
    count = trace.events
    if QUERIES < count <= 12 * QUERIES:  # events may come in baskets, and here that is cheap to find out
        count = trace.cache.call(_count_queries, trace.engine, trace.recorded)
    share = denser * QUERIES / 2 / max(count, 1)
    if share >= 0.5:
        return Sampling()
    return Sampling(share, int(rng.integers(_RESIDUES)), *_slices(trace, share, rng))


def _timed(recorded: Recorded) -> Frame:
    return recorded.lines.select("user", "time").drop_nulls()


def _count_queries(engine: Engine, recorded: Recorded) -> int:
    return count_lines(engine, _timed(recorded).unique())


def _time_histogram(engine: Engine, recorded: Recorded, start: int, width: int) -> pa.Table:
    binned = engine.compute(_timed(recorded), {"bin": f"div(`time` - ({start}), {width})"})
    return engine.collect(binned.group_by("bin").agg(nw.len())).sort_by("bin")


def _slices(
    trace: Trace, share: float, rng: np.random.Generator
) -> tuple[tuple[tuple[int, int], ...], float]:
    """Evenly spaced among the events, so that quiet hours and stray dates get no more than their share."""
    engine, (start, end) = trace.engine, trace.recorded.span or (0, 0)
    width = (end - start) // _BINS + 1
    histogram = trace.cache.call(_time_histogram, engine, trace.recorded, start, width)
    bins, counts = histogram["bin"].to_numpy(), histogram["len"].to_numpy()
    if not counts.size:
        return (), 1
    before = np.concatenate([[0], np.cumsum(counts)]) / counts.sum()
    # With dates for times, one bin may hold more than all slices should.
    number = int(np.clip(share / np.average(counts / counts.sum(), weights=counts), 1, SLICES))
    begins = (np.arange(number) + rng.random() * (1 - share)) / number
    first = np.searchsorted(before, begins, side="right") - 1
    last = np.maximum(np.searchsorted(before, begins + share / number, side="right") - 2, first)
    covered = np.unique(np.concatenate([np.arange(a, b + 1) for a, b in zip(first, last, strict=True)]))
    edges = (start + bins * width).tolist()
    spans = {(edges[a], edges[b] + width - 1) for a, b in zip(first, last, strict=True)}
    return tuple(sorted(spans)), float(counts[covered].sum() / counts.sum())
