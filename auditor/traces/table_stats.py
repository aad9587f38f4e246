"""The few totals of a table that the overview, attacks and mitigations all ask for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from auditor.traces.engines import count_lines, distinct, only_line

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


def table_stats(trace: Trace, table: TableAccesses) -> TableStats:
    """Return the totals of a table, counting them once in an audit."""
    return trace.cache.call(count_totals, trace.engine, table)


def count_totals(engine: Engine, table: TableAccesses) -> TableStats:
    """Count the totals of a table from its vocabulary."""
    counts = engine.aggregate(table.vocabulary, ["value"], {"n": "cast(sum(`count`) AS bigint)"})
    figures = {"values": "count(*)", "accesses": "coalesce(sum(n), 0)", "commonest": "coalesce(max(n), 0)"}
    found = {
        name: int(figure) for name, figure in only_line(engine, engine.aggregate(counts, [], figures)).items()
    }
    return TableStats(rows=count_lines(engine, distinct(engine, table.vocabulary, ["row"])), **found)
