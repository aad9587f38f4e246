"""Path ORAM or a linear scan, whichever moves fewer bytes for each table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import narwhals as nw
import numpy as np

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Metric
from auditor.core.report import Finding
from auditor.traces.engines import Engine, count_lines, only_line
from auditor.traces.hashes import table_size
from auditor.traces.io.fields import history_table
from auditor.traces.io.recorded import Recorded
from auditor.traces.mitigations.changes import changed, listed
from auditor.traces.mitigations.path_oram import PathOram, blocks_per_read, tree_slots
from auditor.traces.trace import TableAccesses, Trace

ROW_BYTES = 256
"""For a table that states none: 64 floats."""
POSITION_BYTES = 4
REPLAYED_READS = 2000
REPLAYED_ROWS = 2**13
"""A larger table is replayed in a tree of this size. The stash does not grow with the tree."""
METHODS = {"oram": "Path ORAM", "linear_scan": "linear scan"}
STILL_LEAKS = "The observer still sees when each query ran, and how many rows it read from each table."


@dataclass(frozen=True)
class ProtectionCost:
    """What protecting one table takes."""

    method: str
    plain_bytes: float
    """Moved for each query, without protection."""
    moved_bytes: float
    extra_memory: int
    stash: int
    assumed_width: bool


def _candidates(trace: Trace, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Trace]]:
    tables = {name: table for name, table in trace.tables.items() if table.spec.protection == "none"}
    reads = _reads_per_query(trace)
    price = cache(
        lambda name: _cost(trace, tables[name], reads[name], settings.rng("oblivious_access", name))
    )
    offered: list[list[str]] = [[]]
    for wanted in _table_sets(trace, findings):
        if (names := [name for name in tables if name in wanted]) not in offered:
            offered.append(names)
            yield _candidate({name: price(name) for name in names})


def _table_sets(trace: Trace, findings: Sequence[Finding]) -> Iterator[set[str | None]]:
    """Yield ever larger sets of tables: those that findings name; then static ones too; then all."""
    named = {finding.subject for finding in findings}
    yield named
    if any(finding.attack in ("identification", "sensitive_attribute") for finding in findings):
        yield named | set(trace.static)
    # Without a stated history, re-identification turns to whichever table is left.
    any_table = ("sensitive_attribute",) + (() if trace.target.history.table else ("reidentification",))
    if any(finding.attack in any_table for finding in findings):
        yield set(trace.target.tables)


def _candidate(prices: dict[str, ProtectionCost]) -> Candidate[Trace]:
    changes: dict[str, dict[str, object]] = {name: {"protection": p.method} for name, p in prices.items()}
    chosen = {method: [name for name, p in prices.items() if p.method == method] for method in METHODS}
    label = "; ".join(f"{METHODS[method]} for {listed(names)}" for method, names in chosen.items() if names)
    plain, moved = sum(p.plain_bytes for p in prices.values()), sum(p.moved_bytes for p in prices.values())
    cost = {
        "bytes_per_query": Metric(value=round(moved), estimate=True),
        "traffic_factor": Metric(value=moved / plain, estimate=True),
        "extra_memory_bytes": Metric(value=sum(p.extra_memory for p in prices.values()), estimate=True),
    }
    if chosen["oram"]:
        cost["stash_blocks"] = Metric(value=max(p.stash for p in prices.values()))
    return Candidate(
        label=label[0].upper() + label[1:],
        apply=partial(changed, changes=changes),
        lines={"tables": changes},
        cost=cost,
        facts={"still_leaks": STILL_LEAKS}
        | ({"assumed_row_bytes": ROW_BYTES} if any(p.assumed_width for p in prices.values()) else {}),
    )


def _cost(trace: Trace, table: TableAccesses, reads: float, rng: np.random.Generator) -> ProtectionCost:
    spec = table.spec
    in_use = table.vocabulary.group_by("table_row").agg(nw.col("count").sum().cast(nw.Int64))
    rows = table_size(spec.hash, table.lookup) if spec.hash else spec.size
    rows = rows or count_lines(trace.engine, in_use)
    width = spec.row_bytes or ROW_BYTES
    plain = reads * width
    if rows <= blocks_per_read(rows):
        return ProtectionCost("linear_scan", plain, plain * rows, 0, 0, not spec.row_bytes)

    # Each read gives its block a fresh leaf, so which block stands for which row makes no difference.
    busiest = in_use.select("count").sort("count", descending=True).head(min(rows, REPLAYED_ROWS))
    counts = trace.engine.collect(busiest)[0].to_numpy()
    oram = PathOram(range(min(rows, REPLAYED_ROWS)), rng)
    for block in rng.choice(len(counts), REPLAYED_READS, p=counts / counts.sum()).tolist():
        oram.read(block)
    memory = (tree_slots(rows) + oram.largest_stash - rows) * width + rows * POSITION_BYTES
    return ProtectionCost(
        "oram", plain, plain * blocks_per_read(rows), memory, oram.largest_stash, not spec.row_bytes
    )


def _reads_per_query(trace: Trace) -> dict[str, float]:
    """Return each table's mean reads a query. A history of stated length is read whole by every query."""
    target = trace.target
    history = history_table(target)
    if not (target.user and target.time):
        queries, rereads = float(trace.events), 0.0
    else:
        length = 0 if history in trace.recorded.whole_histories else target.history.length or 0
        known, rereads = trace.cache.call(_count_rereads, trace.engine, trace.recorded, length)
        scale = trace.events / (trace.events - trace.events_without_user)
        queries, rereads = known * scale, rereads * scale
    reads = {name: count / queries for name, count in trace.recorded.accesses.items()}
    if history:
        reads[history] += rereads / queries
    return reads | dict.fromkeys(trace.static, 1.0)


def _count_rereads(engine: Engine, recorded: Recorded, length: int) -> tuple[int, float]:
    """Return the users' queries, and the reads that they spend on histories of up to `length` entries."""
    counts = {"queries": nw.col("time").n_unique(), "joined": nw.col("joins").cast(nw.Int64).sum()}
    users = recorded.lines.drop_nulls("user").group_by("user").agg(**counts)
    # The mean length of a history that grows evenly until it is full.
    held = f"if(joined <= {length}, joined / 2, {length} - {length * length / 2} / joined)"
    totals = {"queries": "cast(sum(queries) AS bigint)", "rereads": f"cast(sum(queries * {held}) AS double)"}
    found = only_line(engine, engine.aggregate(users, [], totals))
    return found["queries"], found["rereads"]


OBLIVIOUS_ACCESS = Mitigation(
    "oblivious_access",
    ("identification", "sensitive_attribute", "reidentification", "hash_inversion"),
    _candidates,
)
