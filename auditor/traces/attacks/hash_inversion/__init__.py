"""Reading raw values back from the rows that a table's hash gave them (Hashemi et al., arXiv:2212.06264)."""

from collections.abc import Sequence

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement
from auditor.traces.trace import Trace


def _run(trace: Trace, settings: Settings) -> Sequence[Measurement]:
    from auditor.traces.attacks.hash_inversion.attack import measure

    return measure(trace, settings)


HASH_INVERSION = Attack(
    name="hash_inversion",
    metrics=(
        MetricSpec("advantage", "score", no_leak=0, brief=True),
        MetricSpec("exposed_users", "count", no_leak=0, brief=True),
        MetricSpec("top1", "share"),
        MetricSpec("top5", "share"),
        MetricSpec("key_recovered", "flag"),
        MetricSpec("accesses_to_key", "count", worse="lower"),
    ),
    strategies=("known_hash", "frequency", "likelihood", "rank", "cooccurrence", "context", "joint"),
    run=_run,
)
