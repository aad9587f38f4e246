"""What all trace mitigations do: change some tables of the target, and look at the same files again."""

from collections.abc import Mapping, Sequence

from auditor.traces.load import observe
from auditor.traces.trace import Trace

Changes = Mapping[str, dict[str, object]]
"""For each table, its new fields."""


def changed(trace: Trace, changes: Changes, *, raw: bool = False) -> Trace:
    """With `raw`, values that were their own rows are now hashed."""
    target = trace.target.model_copy(update={"values": "raw"}) if raw else trace.target
    for name, fields in changes.items():
        target = target.with_table(name, fields)
    return observe(trace, target)


def listed(names: Sequence[str]) -> str:
    """For a label."""
    if len(names) > 4:
        return f"{len(names)} tables"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
