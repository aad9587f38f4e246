"""Apply a mitigation to a trace: change fields of its tables, and rebuild the observer's view."""

from collections.abc import Iterable, Mapping, Sequence

from auditor.traces.load import observe
from auditor.traces.trace import Trace

MAX_LISTED = 4

Changes = Mapping[str, dict[str, object]]
"""For each table, its new fields."""


def changed(trace: Trace, changes: Changes, *, raw: bool = False) -> Trace:
    """Return the trace with these tables changed. With `raw`, its values now count as a hash's input."""
    target = trace.target.model_copy(update={"values": "raw"}) if raw else trace.target
    for name, fields in changes.items():
        target = target.with_table(name, fields)
    return observe(trace, target)


def label_of(steps: Iterable[str]) -> str:
    """Join the steps of a mitigation into one label that starts with a capital."""
    label = "; ".join(steps)
    return label[0].upper() + label[1:]


def listed(names: Sequence[str]) -> str:
    """Join table names for a label, as "a, b and c", or count them if there are many."""
    if len(names) > MAX_LISTED:
        return f"{len(names)} tables"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
