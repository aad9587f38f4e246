"""Word the labels of a trace's mitigations."""

from collections.abc import Iterable, Sequence

MAX_LISTED = 4


def label_of(steps: Iterable[str]) -> str:
    """Join the steps of a mitigation into one label that starts with a capital."""
    label = "; ".join(steps)
    return label[0].upper() + label[1:]


def listed(names: Sequence[str]) -> str:
    """Join table names for a label, as "a, b and c", or count them if there are many."""
    if len(names) > MAX_LISTED:
        return f"{len(names)} tables"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
