"""What the observer sees and the attacks do not. While there is any, no finding passes."""

from dataclasses import replace

from auditor.core.kinds import Attack, Settings
from auditor.core.measurements import Measurement
from auditor.core.names import some_names
from auditor.traces.claims import listed_as_no_table
from auditor.traces.trace import Trace


def minding_blind_spots(attack: Attack[Trace]) -> Attack[Trace]:
    """Return the attack with every blind spot of the trace added to its measurements' `incomplete`."""

    def run(trace: Trace, settings: Settings) -> list[Measurement]:
        if trace.unrecorded:
            return [Measurement(attack=attack.name)]  # without figures, every rule is undecided
        return [_minding(trace, found) for found in attack.run(trace, settings)]

    return replace(attack, run=run)


def _minding(trace: Trace, found: Measurement) -> Measurement:
    unlisted = _unlisted(trace)
    if unlisted and not found.applies:  # it may apply to what the target leaves out
        return found.model_copy(update={"missing": unlisted, "applies": True})
    reasons = filter(None, [found.incomplete, unlisted, _unverified(trace)])
    return found.model_copy(update={"incomplete": " ".join(reasons) or None})


def _unlisted(trace: Trace) -> str | None:
    """Return a sentence on the columns that the target omits, if there are any."""
    listed = set(listed_as_no_table(trace))
    unlisted = [name for name in trace.recorded.unused if name not in listed]
    if not unlisted:
        return None
    return (
        f"The trace holds what the target does not mention: {some_names(unlisted)}. "
        "Add each to `tables`, or to `ignore` if it feeds no table."
    )


def _unverified(trace: Trace) -> str | None:
    """Return a sentence on the protections that were tested and not verified, if there are any."""
    names = [name for name, table in trace.tables.items() if table.verification and not table.verified]
    if not names:
        return None
    return f"The protection of {some_names(names)} did not pass the test of obliviousness."
