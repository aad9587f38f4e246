"""Reports whether each protection that was recorded physically hides what the model asked for."""

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.traces.trace import Trace

NAME = "obliviousness"


def report_verifications(trace: Trace, _settings: Settings) -> list[Measurement]:
    """Return a measurement for each table that was tested when the trace was loaded."""
    measurements = [
        Measurement(
            attack=NAME,
            subject=name,
            metrics={"failed_tests": Metric(value=len(found.faults))},
            facts={"method": found.method, "tested": found.reads, "faults": " ".join(found.faults)},
            incomplete=found.undecided,
            basis="verified" if table.verified else "measured",
        )
        for name, table in trace.tables.items()
        if (found := table.verification)
    ]
    missing = "No table was recorded beneath a scan or an ORAM (`recorded: physical`)."
    return measurements or [Measurement(attack=NAME, missing=missing, applies=False)]


OBLIVIOUSNESS = Attack(
    name=NAME, metrics=(MetricSpec("failed_tests", "count", no_leak=0, brief=True),), run=report_verifications
)
