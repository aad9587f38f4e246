"""Protections that a target declares and the audit cannot see, each with the trace as it is without it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from auditor.core.kinds import Control
from auditor.core.names import some_names
from auditor.traces.claims import (
    disregarded_labels,
    disregarded_tables,
    hash_is_recorded,
    holds_rows,
    trusted_padding,
    unrecorded_tables,
)
from auditor.traces.load import Changes, changed, observe, reread, without_rotation
from auditor.traces.queries import count_ranges, padded_count
from auditor.traces.table_stats import table_stats
from auditor.traces.target import Observer
from auditor.traces.trace import Trace

ON_QUERIES = ("identification", "sensitive_attribute", "reidentification")
ON_ROWS = (*ON_QUERIES, "hash_inversion")
UNMERGED: dict[str, object] = {"merge": {}, "keep": None}
OPEN = UNMERGED | {"protection": "none"}
UNHASHED: dict[str, object] = {"hash": None, "size": None, "prior": None}
"""A dropped table is restored in this way too, since its key or its files may be gone."""


def controls(trace: Trace) -> Iterator[Control[Trace]]:
    """Yield the declared controls. Those that make the audit disregard recorded reads need an attestation."""
    yield from _on_rows(trace)
    if unrecorded := unrecorded_tables(trace):
        cause = f"The recording does not show how the model reads {some_names(unrecorded)}."
        bare = replace(trace, unrecorded=True)
        yield Control("unrecorded", ON_ROWS, bare, needs_attestation=True, cause=cause)
    specs = {name: table.spec for name, table in trace.tables.items()}
    if unpadded := [name for name in specs if _contradicts_padding(trace, name)]:
        # Only the counts that the trace shows need vouching for, and not those of an assumed history.
        bare = changed(_with_history(trace, 0), {name: {"pad_to": None} for name in unpadded})
        yield Control("pad_to", ON_QUERIES, bare, needs_attestation=True)
    if trace.target.raw and (unrotated := without_rotation(trace)):
        yield Control("rotate_days", ("reidentification", "hash_inversion"), changed(trace, unrotated))
    known: Changes = {
        name: {"hash": spec.hash.model_copy(update={"public": True})}
        for name, spec in specs.items()
        if spec.hash and spec.hash.keyed and hash_is_recorded(trace, name)
    }
    if known:  # a recording confirms the function, and not that it is secret
        yield Control("public", ("hash_inversion",), changed(trace, known))
    if trace.target.history.length == 0:
        yield Control("history", ("reidentification",), _with_history(trace, None))


def _on_rows(trace: Trace) -> Iterator[Control[Trace]]:
    """Yield the controls that hide rows.

    Each is taken away together with those before it, and with all else that its tables declare. Otherwise
    two declarations that hide the same reads would each look unneeded beside the other.
    """
    shown = {name: table.spec for name, table in trace.tables.items() if not table.spec.hides_rows}
    bare = trace
    if merged := [
        name for name, spec in shown.items() if (spec.merge or spec.keep is not None) and not spec.physical
    ]:
        bare = changed(bare, dict.fromkeys(merged, UNMERGED))
        # Recorded rows contradict a merge, and one row for all values is a `drop` by another name.
        plausible = not any(holds_rows(trace, name) or _collapses(trace, bare, name) for name in merged)
        yield Control("merge", ON_ROWS, bare, needs_attestation=True, only_for_passes=plausible)
    if trace.target.observer.granularity == "page":
        bare = observe(bare, bare.target.model_copy(update={"observer": Observer()}))
        if any(trace.tables[name].rows_per_page > 1 for name in shown):
            yield Control("observer", ON_ROWS, bare, needs_attestation=True)
    confirmed = {name: hash_is_recorded(trace, name) for name, spec in shown.items() if spec.hash}
    if hashed := [name for name, known in confirmed.items() if not known and not shown[name].physical]:
        plausible = not any(confirmed[name] is False or _in_one_row(bare, name) for name in hashed)
        bare = changed(bare, dict.fromkeys(hashed, UNHASHED))
        attacks = ON_ROWS if trace.target.raw else ("hash_inversion",)
        yield Control("hash", attacks, bare, needs_attestation=True, only_for_passes=plausible)
    if unfiltered := reread(bare, _unfiltered(trace, shown)):
        bare = unfiltered
        yield Control("padding", ON_QUERIES, bare, needs_attestation=True)
    dropped = {
        name: _plain(trace, name) | UNHASHED for name, spec in trace.target.tables.items() if spec.drop
    }
    if undropped := reread(bare, dropped):
        bare = undropped
        yield Control("drop", ON_ROWS, bare, needs_attestation=True)
    if unignored := reread(bare, disregarded_tables(trace), **disregarded_labels(trace)):
        bare = unignored
        yield Control("ignore", ON_ROWS, bare, needs_attestation=True)
    if hidden := {name: table.spec for name, table in trace.tables.items() if table.spec.hides_rows}:
        bare = reread(bare, _unfiltered(trace, hidden)) or bare
        bare = changed(bare, dict.fromkeys(hidden, OPEN))
        bare = changed(
            bare, {n: UNHASHED for n in hidden if hidden[n].hash and not hash_is_recorded(trace, n)}
        )
        yield Control("protection", ON_ROWS, bare, needs_attestation=True)


def _plain(trace: Trace, name: str) -> dict[str, object]:
    """Return the changes that make a table show its recorded rows, with one padding value at most."""
    return OPEN | {"drop": False, "padding": trusted_padding(trace, name), "size": None}


def _unfiltered(trace: Trace, names: Iterable[str]) -> Changes:
    """Return `_plain` for those of the tables whose `padding` could stand for anything."""
    specs = trace.target.tables
    return {
        name: _plain(trace, name) for name in names if specs[name].padding != trusted_padding(trace, name)
    }


def _collapses(trace: Trace, bare: Trace, name: str) -> bool:
    """Tell whether a table that shows several rows in `bare` shows one in `trace`."""
    rows, bare_rows = (len(each.static_values[name]["row"].unique()) for each in (trace, bare))
    return rows == 1 < bare_rows


def _in_one_row(trace: Trace, name: str) -> bool:
    """Tell whether several values of a table all lie in one row."""
    stats = table_stats(trace, trace.tables[name])
    return stats.rows == 1 < stats.values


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
