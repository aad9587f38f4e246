"""What the observer sees and the attacks do not. While there is any, no finding passes."""

from collections.abc import Iterator
from dataclasses import replace

from auditor.core.kinds import Attack, Settings
from auditor.core.measurements import Measurement
from auditor.tables.names import column_key
from auditor.traces.trace import Trace

MAX_NAMED = 10


def minding_blind_spots(attack: Attack[Trace]) -> Attack[Trace]:
    """Return the attack with every blind spot of the trace added to its measurements' `incomplete`."""

    def run(trace: Trace, settings: Settings) -> list[Measurement]:
        spots = list(blind_spots(trace))
        return [
            found.model_copy(
                update={"incomplete": " ".join(filter(None, [found.incomplete, *spots])) or None}
            )
            for found in attack.run(trace, settings)
        ]

    return replace(attack, run=run)


def blind_spots(trace: Trace) -> Iterator[str]:
    """Yield a sentence for the columns that the target omits, and one for unverified protections."""
    listed = set(map(column_key, (*trace.target.ignore, *trace.target.sensitive)))
    if unlisted := [name for name in trace.recorded.unused if column_key(name) not in listed]:
        more = f" and {len(unlisted) - MAX_NAMED} more" if len(unlisted) > MAX_NAMED else ""
        yield (
            f"The trace holds what the target does not mention: {', '.join(unlisted[:MAX_NAMED])}{more}. "
            "Add each to `tables`, or to `ignore` if it feeds no table."
        )
    if unverified := [
        name for name, table in trace.tables.items() if table.verification and not table.verified
    ]:
        yield f"The protection of {', '.join(unverified[:MAX_NAMED])} did not pass the test of obliviousness."
