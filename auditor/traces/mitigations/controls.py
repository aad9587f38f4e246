"""Protections that a target declares and the audit cannot verify, each with the target that lacks it."""

from collections.abc import Iterator

from auditor.core.kinds import Control
from auditor.traces.mitigations.changes import Changes, changed
from auditor.traces.mitigations.oblivious import OBLIVIOUS_ACCESS
from auditor.traces.trace import Trace


def controls(trace: Trace) -> Iterator[Control[Trace]]:
    """Yield each control that the target declares, with the trace as it would look without it."""
    specs = {name: table.spec for name, table in trace.tables.items()}
    undone: dict[tuple[str, tuple[str, ...]], Changes] = {
        ("protection", OBLIVIOUS_ACCESS.attacks): {
            name: {"protection": "none"} for name, spec in specs.items() if spec.protection != "none"
        },
        ("merge", ("identification", "sensitive_attribute")): {
            name: {"merge": {}, "keep": None}
            for name, spec in specs.items()
            if spec.merge or spec.keep is not None
        },
        ("rotate_days", ("hash_inversion",)): {
            name: {"hash": spec.hash.model_copy(update={"rotate_days": None})}
            for name, spec in specs.items()
            if spec.hash and spec.hash.rotate_days and trace.target.raw
        },
    }
    for (name, attacks), changes in undone.items():
        if changes:
            yield Control(name, attacks, changed(trace, changes))
