"""Verifies a linear scan: every lookup sweeps the same rows, in the same order.

A query may hold several sweeps. How many stays visible, and is attacked as its read count.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from auditor.stats.intervals import MIN_SCORED
from auditor.traces.engines import count_lines, only_line
from auditor.traces.io.recorded import accesses_of
from auditor.traces.trace import Verification

if TYPE_CHECKING:
    from auditor.traces.engines import Engine
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses

VARYING_ORDER = (
    "Every query reads every row, but in an order that varies and may show the wanted row. "
    "Sweep the rows in a fixed order."
)
_PRIME = 2**31 - 1


@dataclass(frozen=True)
class _Spread:
    """The number of distinct rows of a table, and the fewest and the most reads of one."""

    rows: int
    fewest: int
    most: int


def verify_scan(engine: Engine, recorded: Recorded, name: str) -> Verification:
    """Test every query of a table that the target says is scanned."""
    return _verify(engine, recorded, name, _spread(engine, recorded, name))


def find_scan(engine: Engine, recorded: Recorded, name: str, table: TableAccesses) -> Verification | None:
    """Return the verification of an open table if every query sweeps it, and None otherwise."""
    spread = _spread(engine, recorded, name)
    if spread.rows < 2 or spread.fewest != spread.most or spread.fewest < MIN_SCORED or table.periods > 1:
        return None
    found = _verify(engine, recorded, name, spread, by_every_query=True)
    return None if found.faults else found


def find_static_scan(engine: Engine, recorded: Recorded, name: str) -> Verification | None:
    """Return the verification of an open static table if every line lists the same rows, or else None."""
    column = recorded.columns[name]
    if (
        name not in recorded.several
        or len(recorded.static_values[name]) > 1
        or column not in recorded.lines.columns
    ):
        return None
    orders = count_lines(engine, recorded.lines.select(column).unique())
    return Verification("scan", recorded.events, undecided=VARYING_ORDER if orders > 1 else None)


def _spread(engine: Engine, recorded: Recorded, name: str) -> _Spread:
    figures = {"values": "count(*)", "fewest": "min(`count`)", "most": "max(`count`)"}
    return _Spread(*only_line(engine, engine.aggregate(recorded.counts[name], [], figures)).values())


def _verify(
    engine: Engine, recorded: Recorded, name: str, spread: _Spread, *, by_every_query: bool = False
) -> Verification:
    numbers = {"number": "row_number() OVER (ORDER BY `value`)"}
    numbered = engine.compute(recorded.counts[name].select("value"), numbers)
    reads = accesses_of(engine, recorded.lines, recorded.columns[name]).join(numbered, on="value", how="left")
    # A checksum of which row is read at which step of a sweep.
    step = f"pmod(pmod(`number` * 48271 + pmod(age, {spread.rows}) * 1583458089, {_PRIME}) + 16807, {_PRIME})"
    sweeps = engine.aggregate(
        reads,
        ["user", "query"],
        {
            "reads": "count(`number`)",
            "seen": "count(DISTINCT `number`)",
            "sequence": f"sum(pmod(pmod({step} * {step}, {_PRIME}) * {step}, {_PRIME}))",
        },
    )
    figures = {"queries": "count(*)", "fewest": "min(seen)", "orders": "count(DISTINCT `sequence`)"}
    by_length = engine.collect(engine.aggregate(sweeps, ["reads"], figures)).to_pylist()
    tested = [line for line in by_length if line["reads"] or by_every_query]
    queries = sum(line["queries"] for line in tested)
    if spread.fewest != spread.most or any(line["fewest"] < spread.rows for line in tested):
        return Verification("scan", queries, ("Queries do not all read the same rows equally often.",))
    undecided = None
    if any(line["orders"] > 1 for line in tested):
        undecided = VARYING_ORDER
    elif queries < MIN_SCORED:
        undecided = (
            f"Only {queries} queries read the table, and {MIN_SCORED} are needed. Record a longer trace."
        )
    return Verification("scan", queries, undecided=undecided)
