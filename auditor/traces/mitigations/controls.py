"""Protections that a target declares and the audit cannot see, each with the trace as it is without it."""

from collections.abc import Iterator

from auditor.core.kinds import Control
from auditor.traces.load import observe, with_dropped_tables
from auditor.traces.mitigations.changes import Changes, changed
from auditor.traces.queries import count_ranges, padded_count
from auditor.traces.trace import Trace

ON_QUERIES = ("identification", "sensitive_attribute", "reidentification")
ON_ROWS = (*ON_QUERIES, "hash_inversion")


def controls(trace: Trace) -> Iterator[Control[Trace]]:
    """Yield the declared controls. Those that make the audit disregard recorded reads need an attestation."""
    specs = {name: table.spec for name, table in trace.tables.items()}
    if undropped := with_dropped_tables(trace):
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
