"""The few totals of a table that the overview, attacks and mitigations all ask for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from auditor.traces.engines import only_line

if TYPE_CHECKING:
    from auditor.traces.engines import Engine
    from auditor.traces.trace import TableAccesses, Trace


@dataclass(frozen=True)
class TableStats:
    """How many distinct values and rows a table has, and how its accesses spread over them."""

    values: int
    rows: int
    """As the observer sees them."""
    accesses: int
    commonest: int
    """The accesses to the commonest value."""
    coincidence: float
    """The chance that two accesses show the same row."""


def table_stats(trace: Trace, table: TableAccesses) -> TableStats:
    """Return the totals of a table, counting them once in an audit."""
    return trace.cache.call(count_totals, trace.engine, table)


def count_totals(engine: Engine, table: TableAccesses) -> TableStats:
    """Count the totals of a table from its vocabulary."""

    def totals(by: str, *figures: str) -> list[float]:
        counts = engine.aggregate(table.vocabulary, [by], {"n": "cast(sum(`count`) AS bigint)"})
        named = {f"figure{number}": f"coalesce({sql}, 0)" for number, sql in enumerate(figures)}
        return list(only_line(engine, engine.aggregate(counts, [], named)).values())

    values, accesses, commonest = map(int, totals("value", "count(*)", "sum(n)", "max(n)"))
    rows, squares = totals("row", "count(*)", "sum(cast(n AS double) * n)")
    return TableStats(values, int(rows), accesses, commonest, squares / accesses**2 if rows > 1 else 1.0)
