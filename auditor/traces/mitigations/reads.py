"""How many rows a query reads from each table in deployment, which sets what protection and padding cost."""

import narwhals as nw
import pyarrow.compute as pc

from auditor.traces.engines import Engine, only_line
from auditor.traces.io.people import GLUE
from auditor.traces.io.recorded import Recorded
from auditor.traces.queries import CountRange, count_ranges
from auditor.traces.trace import Trace


def reads_per_query(trace: Trace) -> dict[str, CountRange]:
    """Return each table's reads without padding. A history that was logged as events is still read whole."""
    reads = {name: _static_reads(trace, name) for name in trace.static}
    reads |= {name: counts for name, counts in count_ranges(trace).items() if name in trace.dynamic}
    target, history = trace.target, trace.target.history_table
    logged_as_events = history in trace.dynamic and history not in trace.recorded.whole_histories
    if history and logged_as_events and target.user and target.time and target.history.length != 0:
        longest, mean = trace.cache.call(
            _history_lengths, trace.engine, trace.recorded, target.history.length
        )
        own = reads[history]
        reads[history] = CountRange(own.low, own.high + longest, own.mean + mean)
    return reads


def _static_reads(trace: Trace, name: str) -> CountRange:
    if name not in trace.recorded.several:
        return CountRange(1, 1, 1)
    cells = trace.static_values[name]["value"]
    counts = pc.if_else(pc.equal(cells, ""), 0, pc.add(pc.count_substring(cells, GLUE), 1)).to_numpy()
    return CountRange(int(counts.min()), int(counts.max()), float(counts.mean()))


def _history_lengths(engine: Engine, recorded: Recorded, length: int | None) -> tuple[int, float]:
    """Return the longest history, and the mean length over queries. Without a stated length, none is cut."""
    counts = {"queries": nw.col("time").n_unique(), "joined": nw.col("joins").cast(nw.Int64).sum()}
    users = recorded.lines.drop_nulls("user").group_by("user").agg(**counts)
    held = "joined / 2"  # the mean length of a history that grows evenly, until it is full
    if length:
        held = f"if(joined <= {length}, {held}, {length} - {length * length / 2} / joined)"
    totals = {
        "longest": "cast(max(joined) AS bigint)",
        "mean": f"cast(sum(queries * {held}) / sum(queries) AS double)",
    }
    found = only_line(engine, engine.aggregate(users, [], totals))
    return length or found["longest"], found["mean"]
