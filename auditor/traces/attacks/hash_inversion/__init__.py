"""Reading raw values back from the rows that a table's hash gave them (Hashemi et al., arXiv:2212.06264)."""

from collections.abc import Sequence

from auditor.core.kinds import Attack, Settings
from auditor.core.measurements import Measurement
from auditor.traces.trace import Trace


def _run(trace: Trace, settings: Settings) -> Sequence[Measurement]:
    from auditor.traces.attacks.hash_inversion.attack import measure

    return measure(trace, settings)


HASH_INVERSION = Attack(
    "hash_inversion", ("advantage", "top1", "top5", "key_recovered", "accesses_to_key"), _run
)
