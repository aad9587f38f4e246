"""The truth about one table, from which the attacker's clues are cut and against which guesses are scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.stats.intervals import MIN_SCORED, Floats, Ints, total_draws
from auditor.traces.attacks import sampling
from auditor.traces.attacks.hash_inversion.guesses import TOP, AttackerKnowledge, clues_of
from auditor.traces.attacks.hash_inversion.logs import Log
from auditor.traces.attacks.sampling import integers, places_in
from auditor.traces.hashes import table_size

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import TableAccesses, Trace

MAX_VALUES = 2_000_000
DRAWS = 800
"""For each repeat."""
UNSEEN = -(2**62)


@dataclass(frozen=True)
class GroundTruth:
    values: pa.Array
    totals: Floats
    """For each value, its accesses in the whole trace."""
    table_row: Ints
    row: Ints
    """For each value, under the attacked period's secret; UNSEEN where it was not read in that period."""
    stated: Floats | None
    """For each value, its count in the `prior` file."""
    split_by: str
    unit: Ints
    """For each sampled access, as are those below: its user, or else its time or line."""
    query: Ints
    time: Ints | None
    value: Ints
    count: Ints
    attacked: NDArray[np.bool_]
    """It falls into the attacked period."""
    complete: bool

    def together(self) -> str | None:
        """The widest way in which the observer sees accesses belong together, if there is any."""
        queries = self.query.max(initial=0) + 1
        if self.split_by == "user" and self.unit.max(initial=0) + 1 < queries:
            return "history"
        return "query" if queries < len(self.query) else None if self.time is None else "time"


@dataclass(frozen=True)
class Split:
    """One half of the units informs the attacker; the accesses of the other are observed and scored."""

    ground: GroundTruth
    known: NDArray[np.bool_]
    scored: NDArray[np.bool_]
    counts: Floats
    """For each value, its scored accesses."""
    clues: AttackerKnowledge

    def logs(self) -> tuple[Log, Log]:
        ground = self.ground
        baskets = [ground.query, ground.unit] if ground.split_by == "user" else [ground.query]

        def log(lines: NDArray[np.bool_], item: Ints, counts: Floats) -> Log:
            time = None if ground.time is None else ground.time[lines]
            return Log(item[ground.value[lines]], [basket[lines] for basket in baskets], time, counts)

        return (
            log(self.known, np.arange(len(ground.row)), self.clues.prior),
            log(self.scored, places_in(self.clues.rows, ground.row), self.clues.counts),
        )

    def score(self, guesses: Ints, rng: np.random.Generator) -> Floats:
        """The baseline and top 1 to TOP, as shares of accesses: a line for the data, then for each draw."""
        ground = self.ground
        unit, value, count = (column[self.scored] for column in (ground.unit, ground.value, ground.count))
        units = int(unit.max(initial=0)) + 1
        cells = unit * (TOP + 1) + places_of(guesses, self.clues, ground.row)[value]
        within = np.bincount(cells, count, units * (TOP + 1)).reshape(units, -1).cumsum(axis=1)
        commonest = np.bincount(unit, count * (value == self.clues.likeliest[0]), units)
        by_unit = np.column_stack([commonest, within])[within[:, -1] > 0]
        totals = np.vstack([by_unit.sum(axis=0), total_draws(by_unit, rng, DRAWS)])
        return totals[:, :-1] / totals[:, -1:]

    def others(self) -> int:
        """How many scored units read any value but the commonest."""
        others = self.scored & (self.ground.value != self.clues.likeliest[0])
        return int(np.count_nonzero(np.bincount(self.ground.unit[others])))


def places_of(guesses: Ints, clues: AttackerKnowledge, row_of_value: Ints) -> Ints:
    """For each value, its place among the guesses for the row that it really has; TOP if it has none."""
    row, place = np.nonzero(guesses >= 0)
    value = guesses[row, place]
    right = row_of_value[value] == clues.rows[row]
    places = np.full(len(row_of_value), TOP)
    places[value[right]] = place[right]
    return places


def split(ground: GroundTruth, rng: np.random.Generator) -> Split:
    known = (rng.permutation(ground.unit.max(initial=0) + 1) % 2 == 0)[ground.unit]
    scored = ~known & ground.attacked

    def counted(lines: NDArray[np.bool_]) -> Floats:
        return np.bincount(ground.value[lines], ground.count[lines], len(ground.row)).astype(float)

    prior = ground.stated
    if prior is None:
        # Of a sampled trace the attacker knows all that is not set aside, which the vocabulary has counted.
        prior = (
            counted(known) if ground.complete else np.maximum(ground.totals - counted(~known), counted(known))
        )
    counts = counted(scored)
    return Split(ground, known, scored, counts, clues_of(prior, ground.row, counts, rng))


def ground_of(trace: Trace, table: TableAccesses, seed: int) -> GroundTruth:
    sample = sampling.sample(trace, table, seed)
    listed = trace.engine.collect(_common_values(trace, table.vocabulary, sample.value))
    values = listed["value"].combine_chunks().unique().sort()
    number = np.asarray(pc.index_in(listed["value"], value_set=values))
    counts, rows = integers(listed["count"]), integers(listed["row"])
    current, attacked, offset = np.ones(len(listed), bool), np.ones(len(sample.row), bool), 0
    if table.periods > 1 and table.spec.hash:
        size, periods = table_size(table.spec.hash, table.lookup), integers(listed["period"])
        busiest = int(np.bincount(periods, counts).argmax())
        current, attacked, offset = periods == busiest, sample.row // size == busiest, busiest * size
    table_row, row = np.full((2, len(values)), UNSEEN)
    table_row[number[current]] = integers(listed["table_row"])[current]
    row[number[current]] = rows[current] - offset
    stated = None
    if table.prior is not None and (trace.target.raw or table.spec.hash is None):
        place = pc.index_in(values, value_set=table.prior["value"].combine_chunks().cast(values.type))
        stated = np.asarray(table.prior["count"].take(place).fill_null(0), float)
    times = np.unique(sample.time, return_inverse=True)[1]
    split_by = "user" if trace.users else "time" if times.max(initial=0) >= 4 * MIN_SCORED else "line"
    new_unit = np.diff(sample.unit, prepend=sample.unit[:1]) != 0
    return GroundTruth(
        values=values,
        totals=np.bincount(number, counts).astype(float),
        table_row=table_row,
        row=row,
        stated=stated,
        split_by=split_by,
        unit=times if split_by == "time" else np.cumsum(new_unit),
        query=np.cumsum(new_unit | (np.diff(sample.query, prepend=sample.query[:1]) != 0)),
        time=sample.time if times.any() else None,
        value=np.asarray(pc.index_in(sample.value, value_set=values), np.int64),
        count=sample.count,
        attacked=attacked,
        complete=sample.complete,
    )


def _common_values(trace: Trace, vocabulary: Frame, sampled: pa.Array) -> Frame:
    """The whole vocabulary or, where that is too large, its commonest values and those of the sample."""
    by_count = trace.engine.collect(vocabulary.group_by("count").agg(values=nw.len()))
    by_count = by_count.sort_by([("count", "descending")])
    too_rare = integers(by_count["count"])[np.cumsum(integers(by_count["values"])) > MAX_VALUES]
    if not len(too_rare):
        return vocabulary
    wanted = trace.engine.from_arrow(pa.table({"value": sampled.unique()}))
    rare = nw.col("count") <= int(too_rare[0])
    return nw.concat([vocabulary.filter(~rare), vocabulary.filter(rare).join(wanted, on="value", how="semi")])
