"""Protections that a target declares and the audit cannot see, each with the trace as it is without it."""

from collections.abc import Iterator

from auditor.core.kinds import Control
from auditor.traces.load import observe, reread
from auditor.traces.mitigations.changes import Changes, changed
from auditor.traces.queries import count_ranges, padded_count
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace

ON_QUERIES = ("identification", "sensitive_attribute", "reidentification")
ON_ROWS = (*ON_QUERIES, "hash_inversion")


def controls(trace: Trace) -> Iterator[Control[Trace]]:
    """Yield the declared controls. Those that make the audit disregard recorded reads need an attestation."""
    specs = {name: table.spec for name, table in trace.tables.items()}
    if undropped := reread(trace, _undropped(trace.target)):
        yield Control("drop", ON_ROWS, undropped, needs_attestation=True)
    if any(spec.hides_rows for spec in specs.values()):
        # With the dropped tables too, since one of each may give a user away together.
        bare = undropped or trace
        opened: Changes = {n: {"protection": "none"} for n, t in bare.tables.items() if t.spec.hides_rows}
        yield Control("protection", ON_ROWS, changed(bare, opened), needs_attestation=True)
    if unpadded := [name for name in specs if _contradicts_padding(trace, name)]:
        # Only the counts that the trace shows need vouching for, and not those of an assumed history.
        bare = changed(_with_history(trace, 0), {name: {"pad_to": None} for name in unpadded})
        yield Control("pad_to", ON_QUERIES, bare, needs_attestation=True)
    # One padding value shows in the counts. Several could stand for anything.
    one_value: Changes = {
        name: {"padding": spec.padding[:1], "size": None}
        for name, spec in specs.items()
        if len(spec.padding) > 1 and not spec.hides_rows
    }
    if unfiltered := reread(trace, one_value):
        yield Control("padding", ON_QUERIES, unfiltered, needs_attestation=True)
    if merged := [name for name, spec in specs.items() if spec.merge or spec.keep is not None]:
        yield Control(
            "merge", ON_QUERIES, changed(trace, {name: {"merge": {}, "keep": None} for name in merged})
        )
    unrotated: Changes = {
        name: {"hash": spec.hash.model_copy(update={"rotate_days": None})}
        for name, spec in specs.items()
        if spec.hash and spec.hash.rotate_days and trace.target.raw
    }
    if unrotated:
        yield Control("rotate_days", ("reidentification", "hash_inversion"), changed(trace, unrotated))
    if trace.target.history.length == 0:
        yield Control("history", ("reidentification",), _with_history(trace, None))


def _undropped(target: TraceTarget) -> Changes:
    """Restore each dropped table without its hash, whose key or files may be gone."""
    plain = {"drop": False, "hash": None, "size": None, "prior": None}
    return {
        name: {**plain, "row_bytes": spec.row_bytes or target.observer.page_bytes}
        for name, spec in target.tables.items()
        if spec.drop
    }


def _with_history(trace: Trace, length: int | None) -> Trace:
    history = trace.target.history.model_copy(update={"length": length})
    return observe(trace, trace.target.model_copy(update={"history": history}))


def _contradicts_padding(trace: Trace, name: str) -> bool:
    """Tell whether the trace shows other read counts than the `pad_to` that the audit takes on trust."""
    if not (padded := padded_count(trace.target.tables[name])):
        return False
    if name in trace.static:
        return name in trace.recorded.several
    counts = count_ranges(trace)[name]
    return not counts.low == counts.high == padded
