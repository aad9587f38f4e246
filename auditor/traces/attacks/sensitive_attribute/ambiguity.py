"""The paper's measure: for each row, 1 minus the largest share of its accesses that one group made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point
from auditor.stats.intervals import Floats, ratio
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.events import uniform_draw_sql
from auditor.traces.attacks.sensitive_attribute.observations import commonest_profiles
from auditor.traces.engines import Engine, seeded_hash
from auditor.traces.table_stats import table_stats

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import TableAccesses, Trace

STEPS = 20
EXACT_UP_TO = 25_000_000
"""Accesses, in all tables together. Beyond it rows are sampled, each with all of its accesses."""
SAMPLED_ACCESSES = 4_000_000
MIN_ROWS = 2000
TABLES_AT_ONCE = 32
SAMPLED = "Ambiguity was measured on a random sample of rows, each with all of its accesses."


@dataclass(frozen=True)
class Ambiguity:
    """Sums over rows, which add up across tables."""

    rows: Floats
    """How many have an ambiguity of 0, of up to 1/STEPS, of up to 2/STEPS, and so on."""
    total: float
    sampled: bool = False

    def __add__(self, other: Ambiguity) -> Ambiguity:
        return Ambiguity(self.rows + other.rows, self.total + other.total, self.sampled or other.sampled)

    def metrics(self) -> Metrics:
        """Return the mean ambiguity, and the share of rows that have none."""
        mean, zero = ratio([self.total, self.rows[0]], self.rows.sum())
        return {
            "mean_ambiguity": Metric(value=mean, estimate=self.sampled),
            "zero_ambiguity_share": Metric(value=zero, estimate=self.sampled),
        }

    def curve(self) -> tuple[Point, ...]:
        """Return the share of rows whose ambiguity is at most x."""
        shares = ratio(np.cumsum(self.rows), self.rows.sum())
        return tuple(Point(x=step / STEPS, y=Metric(value=share)) for step, share in enumerate(shares))


RealAndShuffled = tuple[Ambiguity, Ambiguity]
"""With the groups as they are, and shuffled among the users."""


def ambiguities(engine: Engine, accesses: Frame, groups: Frame, sampled: Sequence[bool]) -> list[Ambiguity]:
    """Measure several tables in one query. `accesses` has user, row and table, numbered from 0."""
    cells = engine.aggregate(accesses.join(groups, on="user"), ["table", "row", "group"], {"n": "count(*)"})
    rows = engine.aggregate(cells, ["table", "row"], {"most": "max(n)", "reads": "cast(sum(n) AS bigint)"})
    steps = engine.compute(rows, {"step": f"div((`reads` - `most`) * {STEPS} + `reads` - 1, `reads`)"})
    sums = {"ambiguity": "sum(cast(`reads` - `most` AS double) / `reads`)", "rows": "count(*)"}
    found = engine.collect(engine.aggregate(steps, ["table", "step"], sums))
    counts, totals = np.zeros((2, len(sampled), STEPS + 1))
    cell = integers(found["table"]), integers(found["step"])
    counts[cell], totals[cell] = np.asarray(found["rows"], float), np.asarray(found["ambiguity"], float)
    return list(map(Ambiguity, counts, totals.sum(axis=1).tolist(), sampled))


def with_ambiguity(
    trace: Trace, found: Mapping[str, Measurement], groupings: Mapping[str, Frame], seed: int
) -> list[Measurement]:
    """Add the ambiguity of the rows of all open dynamic tables, by attribute and by static bucket."""
    tables = {
        name: table
        for name, table in trace.dynamic.items()
        if table.spec.protection == "none" and not table.verified
    }
    if not tables:
        return list(found.values())
    results = _with_control(trace, tables, [*groupings.values(), *_buckets(trace)], seed)
    of_bucket = _summary(*_pooled(results.pop())) if len(results) > len(groupings) else {}
    measurements = []
    for name, by_table in zip(groupings, results, strict=True):
        (real, shuffled), before = _pooled(by_table), found[name]
        lines = ({"table": table, **_summary(*pair)} for table, pair in zip(tables, by_table, strict=True))
        changes = {
            "metrics": before.metrics | real.metrics(),
            "baseline": before.baseline | shuffled.metrics(),
            "curves": before.curves | {"ambiguity": real.curve(), "ambiguity_shuffled": shuffled.curve()},
            "facts": before.facts | {f"bucket_{key}": fact for key, fact in of_bucket.items()},
            "tables": before.tables | {"ambiguity": tuple(lines)},
            "notes": before.notes + ((SAMPLED,) if real.sampled else ()),
        }
        measurements.append(before.model_copy(update=changes))
    return measurements


def _with_control(
    trace: Trace, tables: Mapping[str, TableAccesses], groupings: Sequence[Frame], seed: int
) -> list[list[RealAndShuffled]]:
    """Return the real and the shuffled ambiguity, for each grouping and table."""
    engine, accesses = trace.engine, sum(table_stats(trace, table).accesses for table in tables.values())
    rates = [(t, 1 if accesses <= EXACT_UP_TO else _row_rate(trace, t, accesses)) for t in tables.values()]
    found: list[list[RealAndShuffled]] = [[] for _ in groupings]
    with engine.scope():
        labelled = [engine.cache(_with_shuffled_groups(engine, grouping, seed)) for grouping in groupings]
        for first in range(0, len(rates), TABLES_AT_ONCE):
            batch = rates[first : first + TABLES_AT_ONCE]
            with engine.scope():
                parts = [_some_rows(engine, table, rate, seed) for table, rate in batch]
                numbered = (part.with_columns(table=nw.lit(n, nw.Int32)) for n, part in enumerate(parts))
                lines = engine.cache(nw.concat(numbered), large=accesses > EXACT_UP_TO)
                for pairs, users in zip(found, labelled, strict=True):
                    sides = users.drop("shuffled"), users.select("user", group="shuffled")
                    sampled = [rate < 1 for _, rate in batch]
                    real, shuffled = (ambiguities(engine, lines, side, sampled) for side in sides)
                    pairs += zip(real, shuffled, strict=True)
    return found


def _pooled(pairs: Sequence[RealAndShuffled]) -> RealAndShuffled:
    real, shuffled = (sum(rest, first) for first, *rest in zip(*pairs, strict=True))
    return real, shuffled


def _summary(real: Ambiguity, shuffled: Ambiguity) -> Facts:
    figures: Facts = {name: metric.value for name, metric in real.metrics().items()}
    control: Facts = {f"{name}_shuffled": metric.value for name, metric in shuffled.metrics().items()}
    return {"rows": int(real.rows.sum()), **figures, **control}


def _buckets(trace: Trace) -> list[Frame]:
    """Return each user's commonest combination of static rows, as a grouping."""
    if trace.profiles is None:
        return []
    columns = list(trace.static.values())
    lines = commonest_profiles(trace, trace.profiles.drop_nulls("user"), columns, 1)
    return [lines.select("user", group=nw.concat_str(columns, separator=","))]


def _with_shuffled_groups(engine: Engine, groups: Frame, seed: int) -> Frame:
    """Return user, group, shuffled: groups as numbers, and the same numbers permuted among the users."""
    named = groups.select("group").unique().with_row_index("number", order_by="group")
    numbered = groups.join(named, on="group")
    users = seeded_hash(engine, numbered, "user", seed).with_row_index("place", order_by="hash")
    deck = numbered.select(shuffled=nw.col("number")).with_row_index("place", order_by="shuffled")
    return users.join(deck, on="place").select("user", "shuffled", group=nw.col("number"))


def _row_rate(trace: Trace, table: TableAccesses, accesses: int) -> float:
    return max(SAMPLED_ACCESSES / accesses, MIN_ROWS / max(table_stats(trace, table).rows, 1))


def _some_rows(engine: Engine, table: TableAccesses, rate: float, seed: int) -> Frame:
    lines = table.accesses.select("user", "row")
    if rate >= 1:
        return lines
    rows = engine.compute(table.vocabulary.select("row").unique(), {"draw": uniform_draw_sql("`row`", seed)})
    return lines.join(engine.cache(rows.filter(nw.col("draw") < rate).select("row")), on="row")
