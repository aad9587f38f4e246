"""The truth about one table: the source of the attacker's prior, and what guesses are scored against."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from auditor.stats.intervals import MIN_SCORED, Floats, Ints, total_draws
from auditor.traces.attacks.hash_inversion.guesses import TOP, AttackerKnowledge, attacker_knowledge
from auditor.traces.attacks.hash_inversion.likelihoods import AccessLog
from auditor.traces.attacks.sampling import Sampler, index_in_sorted, integers
from auditor.traces.hashes import table_size

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.trace import TableAccesses

MAX_VALUES = 2_000_000
"""Candidate values held in memory."""
DRAWS_PER_REPEAT = 800
"""Five repeats then give as many bootstrap draws as other intervals have."""
UNSEEN = -(2**62)

SplitBy = Literal["user", "time", "line"]
BasketKind = Literal["history", "query", "time"]


@dataclass(frozen=True)
class GroundTruth:
    """A table's vocabulary with each value's row, and a sample of its accesses."""

    values: pa.Array
    totals: Floats
    """For each value, its accesses in the whole trace."""
    table_row: Ints
    row: Ints
    """For each value, under the attacked period's secret; UNSEEN where it was not read in that period."""
    prior_file: Floats | None
    """For each value, its count in the `prior` file."""
    split_by: SplitBy
    unit: Ints
    """The user of each sampled access, or else its time or line. The fields below are by access too."""
    query: Ints
    time: Ints | None
    value: Ints
    count: Ints
    attacked: NDArray[np.bool_]
    """It falls into the attacked period."""
    complete: bool

    def basket_kind(self) -> BasketKind | None:
        """Return the widest grouping of accesses that the observer sees, if there is any."""
        queries = self.query.max(initial=0) + 1
        if self.split_by == "user" and self.unit.max(initial=0) + 1 < queries:
            return "history"
        return "query" if queries < len(self.query) else None if self.time is None else "time"


@dataclass(frozen=True)
class TruthSplit:
    """One half of the units informs the attacker; the accesses of the other are observed and scored."""

    truth: GroundTruth
    known: NDArray[np.bool_]
    scored: NDArray[np.bool_]
    counts: Floats
    """For each value, its scored accesses."""
    knowledge: AttackerKnowledge

    def logs(self) -> tuple[AccessLog, AccessLog]:
        """Return the attacker's own log of values, and the observed log of rows."""
        truth = self.truth
        baskets = [truth.query, truth.unit] if truth.split_by == "user" else [truth.query]

        def log(lines: NDArray[np.bool_], item: Ints, counts: Floats) -> AccessLog:
            time = None if truth.time is None else truth.time[lines]
            return AccessLog(item[truth.value[lines]], [basket[lines] for basket in baskets], time, counts)

        return (
            log(self.known, np.arange(len(truth.row)), self.knowledge.prior),
            log(self.scored, index_in_sorted(self.knowledge.rows, truth.row), self.knowledge.counts),
        )

    def score(self, guesses: Ints, rng: np.random.Generator) -> Floats:
        """Return the shares of accesses that the constant guess, and the top 1 to TOP guesses, get right.

        The first line is for the data, and the others are bootstrap draws over units.
        """
        truth = self.truth
        unit, value, count = (column[self.scored] for column in (truth.unit, truth.value, truth.count))
        units = int(unit.max(initial=0)) + 1
        cells = unit * (TOP + 1) + guess_ranks(guesses, self.knowledge, truth.row)[value]
        within = np.bincount(cells, count, units * (TOP + 1)).reshape(units, -1).cumsum(axis=1)
        commonest = np.bincount(unit, count * (value == self.knowledge.by_prior[0]), units)
        by_unit = np.column_stack([commonest, within])[within[:, -1] > 0]
        totals = np.vstack([by_unit.sum(axis=0), total_draws(by_unit, rng, DRAWS_PER_REPEAT)])
        return totals[:, :-1] / totals[:, -1:]

    def informative_units(self) -> int:
        """Count the scored units that read any value but the commonest."""
        informative_units = self.scored & (self.truth.value != self.knowledge.by_prior[0])
        return int(np.count_nonzero(np.bincount(self.truth.unit[informative_units])))


def guess_ranks(guesses: Ints, knowledge: AttackerKnowledge, row_of_value: Ints) -> Ints:
    """Return each value's rank among the guesses for its true row, or TOP if it is not among them."""
    row, place = np.nonzero(guesses >= 0)
    value = guesses[row, place]
    right = row_of_value[value] == knowledge.rows[row]
    places = np.full(len(row_of_value), TOP)
    places[value[right]] = place[right]
    return places


def random_split(truth: GroundTruth, rng: np.random.Generator) -> TruthSplit:
    """Give a random half of the units to the attacker, and observe the other half."""
    known = (rng.permutation(truth.unit.max(initial=0) + 1) % 2 == 0)[truth.unit]
    scored = ~known & truth.attacked

    def counted(lines: NDArray[np.bool_]) -> Floats:
        return np.bincount(truth.value[lines], truth.count[lines], len(truth.row)).astype(float)

    prior = truth.prior_file
    if prior is None:
        # Of a sampled trace the attacker knows all that is not set aside, which the vocabulary has counted.
        prior = (
            counted(known) if truth.complete else np.maximum(truth.totals - counted(~known), counted(known))
        )
    counts = counted(scored)
    return TruthSplit(truth, known, scored, counts, attacker_knowledge(prior, truth.row, counts, rng))


def ground_truth_of(sampler: Sampler, table: TableAccesses, *, hides_values: bool = False) -> GroundTruth:
    """Collect a table's vocabulary and sampled accesses. Of several periods, the busiest is attacked."""
    sample = sampler.sample(table)
    listed = sampler.engine.collect(_common_values(sampler.engine, table.vocabulary, sample.value))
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
    prior_file = None
    if table.prior is not None and not hides_values:
        place = pc.index_in(values, value_set=table.prior["value"].combine_chunks().cast(values.type))
        prior_file = np.asarray(table.prior["count"].take(place).fill_null(0), float)
    times = np.unique(sample.time, return_inverse=True)[1]
    split_by: SplitBy = (
        "user" if sampler.has_users else "time" if times.max(initial=0) >= 4 * MIN_SCORED else "line"
    )
    new_unit = np.diff(sample.unit, prepend=sample.unit[:1]) != 0
    return GroundTruth(
        values=values,
        totals=np.bincount(number, counts).astype(float),
        table_row=table_row,
        row=row,
        prior_file=prior_file,
        split_by=split_by,
        unit=times if split_by == "time" else np.cumsum(new_unit),
        query=np.cumsum(new_unit | (np.diff(sample.query, prepend=sample.query[:1]) != 0)),
        time=sample.time if times.any() else None,
        value=np.asarray(pc.index_in(sample.value, value_set=values), np.int64),
        count=sample.count,
        attacked=attacked,
        complete=sample.complete,
    )


def _common_values(engine: Engine, vocabulary: Frame, sampled: pa.Array) -> Frame:
    """Return the vocabulary or, if it is too large, its commonest values and those of the sample."""
    by_count = engine.collect(vocabulary.group_by("count").agg(values=nw.len()))
    by_count = by_count.sort_by([("count", "descending")])
    too_rare = integers(by_count["count"])[np.cumsum(integers(by_count["values"])) > MAX_VALUES]
    if not len(too_rare):
        return vocabulary
    wanted = engine.from_arrow(pa.table({"value": sampled.unique()}))
    rare = nw.col("count") <= int(too_rare[0])
    return nw.concat([vocabulary.filter(~rare), vocabulary.filter(rare).join(wanted, on="value", how="semi")])
