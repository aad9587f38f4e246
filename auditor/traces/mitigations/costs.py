"""Choose how to protect each table, and add up what that costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from auditor.core.measurements import Facts, Metric, Metrics
from auditor.traces.engines import count_lines
from auditor.traces.hashes import table_size
from auditor.traces.mitigations.latency import FLOAT_BYTES, Method, Work, dhe_weights, work_of
from auditor.traces.mitigations.path_oram import STASH_BLOCKS, path_slots, tree_slots, trees
from auditor.traces.trace import Trace

METHODS: tuple[Method, ...] = get_args(Method)
EXACT_METHODS: tuple[Method, ...] = ("linear_scan", "oram")
"""Those that leave the model's outputs as they are."""
ROW_BYTES = 256
"""For a table that states none: 64 floats."""
CLEAR_LEAD = 3
"""Timings vary from run to run, so they overrule the count of operations only by this factor or more."""


@dataclass(frozen=True)
class StoredTable:
    """Rows in memory, which one or more of the target's tables read."""

    reads: Mapping[str, float]
    """The mean reads a query of each of those tables."""
    rows: int
    row_bytes: int | None

    @property
    def width(self) -> int:
        """The bytes of a row, stated or assumed."""
        return self.row_bytes or ROW_BYTES


def shared_row_groups(trace: Trace) -> list[list[str]]:
    """Group the tables in use by the rows that they read, following `shares`."""
    groups: list[set[str]] = []
    for name, spec in trace.target.tables.items():
        linked = {name, spec.shares or name}
        groups = [g for g in groups if not g & linked] + [linked.union(*(g for g in groups if g & linked))]
    tables = list(trace.tables)
    return sorted(
        filter(None, ([n for n in tables if n in g] for g in groups)), key=lambda g: tables.index(g[0])
    )


def stored_table(trace: Trace, reads: Mapping[str, float]) -> StoredTable:
    """Describe the rows that these tables share. Without a stated size, they are the rows in use."""
    sizes, widths = [], []
    for table in map(trace.tables.__getitem__, reads):
        size = table_size(table.spec.hash, table.lookup) if table.spec.hash else table.spec.size
        sizes.append(size or count_lines(trace.engine, table.vocabulary.select("table_row").unique()))
        widths.append(table.spec.row_bytes or 0)
    return StoredTable(reads, max(1, *sizes), max(widths) or None)


def total_work(table: StoredTable, method: Method) -> Work:
    """Return the work of all lookups in the table for one batch."""
    parts = [work_of(method, table.rows, table.width, reads) for reads in table.reads.values()]
    return Work(sum(part.operations for part in parts), sum(part.seconds for part in parts))


def fastest_method(table: StoredTable, methods: Sequence[Method] = METHODS) -> Method:
    """Return the method with the lowest latency. Where timings are close, the one with fewer operations."""
    work = {method: total_work(table, method) for method in methods}
    least = min(own.seconds for own in work.values())
    close = [method for method in methods if work[method].seconds < CLEAR_LEAD * least]
    return min(close, key=lambda method: work[method].operations)


def protection_cost(choices: Sequence[tuple[StoredTable, Method]]) -> Metrics:
    """Return latency, bytes and memory, summed over the tables."""
    cost = {"latency_ms": _milliseconds(sum(total_work(*choice).seconds for choice in choices))}
    if any(method == "dhe" for _, method in choices):
        exact = (total_work(table, fastest_method(table, EXACT_METHODS)) for table, _ in choices)
        cost["latency_without_retraining_ms"] = _milliseconds(sum(work.seconds for work in exact))
    cost["bytes_per_query"] = round(sum(_bytes_per_query(*choice) for choice in choices))
    cost["extra_memory_bytes"] = sum(_extra_memory(*choice) for choice in choices)
    return {name: Metric(value=value, estimate=True) for name, value in cost.items()}


def cost_facts(tables: Sequence[StoredTable]) -> Facts:
    """Return each table's milliseconds under each method, and the width that was assumed, if any."""
    facts: Facts = {
        f"{method}_ms.{next(iter(table.reads))}": _milliseconds(total_work(table, method).seconds)
        for table in tables
        for method in METHODS
    }
    return facts | ({} if all(table.row_bytes for table in tables) else {"assumed_row_bytes": ROW_BYTES})


def _bytes_per_query(table: StoredTable, method: Method) -> float:
    """Return what a query moves when it runs alone. A batch shares one sweep of a table or a decoder."""
    if method == "oram":
        path_bytes = sum(path_slots(blocks) * size for blocks, size in trees(table.rows, table.width))
        return 2 * path_bytes * sum(table.reads.values())
    return len(table.reads) * (table.rows * table.width + _extra_memory(table, method))


def _extra_memory(table: StoredTable, method: Method) -> int:
    memory = {
        "linear_scan": table.rows * table.width,
        "dhe": dhe_weights(table.width) * FLOAT_BYTES,
        "oram": sum((tree_slots(n) + STASH_BLOCKS) * size for n, size in trees(table.rows, table.width)),
    }
    return memory[method] - table.rows * table.width


def _milliseconds(seconds: float) -> float:
    """Return milliseconds to one significant digit, since timings vary too much for more."""
    return float(f"{1000 * seconds:.0e}")
