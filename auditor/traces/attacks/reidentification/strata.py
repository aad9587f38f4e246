"""Brings the sampled sightings into NumPy, and links them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.reidentification.linking import Sightings, link
from auditor.traces.attacks.reidentification.sampling import QUERIES, SLICES, Sampling
from auditor.traces.attacks.reidentification.scores import Stratum
from auditor.traces.engines import count_lines, seeded_hash

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.traces.engines import Engine, Frame

MAX_LINES = 8 * QUERIES
COMMON = 40 * SLICES
"""A key with so many sightings in the slices nearly always has its earlier one in the same slice."""


def strata(
    shown: Frame, names: Sequence[str], sampling: Sampling, engine: Engine
) -> Iterator[tuple[list[Stratum], Stratum]]:
    """For each key in turn: the attacker's links, and those of timing alone among the same queries."""

    def collect(frame: Frame, order: list[str]) -> tuple[pa.Table, float]:
        """The lines, and the share of them that fitted. What is cut off is whole keys, or late times."""
        lines = count_lines(engine, frame)
        bounded = frame.sort(order).head(MAX_LINES) if lines > MAX_LINES else frame
        table = engine.collect(seeded_hash(engine, bounded, "user", 0, name="user"))
        return table, min(1, MAX_LINES / max(lines, 1))

    timeline, fitted = collect(shown.filter(sampling.in_slices("time")), ["time", "user", "repeat", *names])
    time_weight = 1 / (sampling.time_share * fitted)

    def over_time(sightings: Sightings) -> Stratum:
        links = link(sightings)
        return Stratum(
            links, time_weight, np.searchsorted([s for s, _ in sampling.slices], links.sightings.time)
        )

    for name in names:
        in_slices = _sightings(timeline, name, complete=sampling.complete)
        timing = over_time(replace(in_slices, key=np.zeros_like(in_slices.key)))
        if sampling.complete:
            yield [over_time(in_slices)], timing
            continue
        keys, counts = np.unique(in_slices.key, return_counts=True)
        common: Ints = keys[counts >= COMMON]
        drawn = sampling.marked(shown, [name], engine).filter("drawn")
        drawn = drawn.select("user", "time", "until", "repeat", name)
        if common.size:
            drawn = drawn.filter(~nw.col(name).is_in(common.tolist()))
        table, share = collect(drawn, [name, "time", "user", "until"])
        links = link(_sightings(table, name, complete=True))
        rare = Stratum(links, 1 / (sampling.key_share * share), links.sightings.key)
        yield [rare, over_time(in_slices.select(np.isin(in_slices.key, common)))], timing


def _sightings(table: pa.Table, key: str, *, complete: bool) -> Sightings:
    """Where a key's sightings are `complete`, they tell for themselves which are repeats."""
    full = table.select([key, "time", "user", "until", "repeat"]).drop_null()
    columns = [column.to_numpy() for column in full.columns]
    return Sightings(columns[0], columns[1], columns[2], columns[3], columns[4] & (not complete))
