"""Guessing a user's sensitive attribute from the rows that they read (Hashemi et al., arXiv:2212.06264)."""

from collections.abc import Sequence

from auditor.core.kinds import Attack, Settings
from auditor.core.measurements import Measurement
from auditor.traces.trace import Trace


def _run(trace: Trace, settings: Settings) -> Sequence[Measurement]:
    from auditor.traces.attacks.sensitive_attribute.attack import measure

    return measure(trace, settings)


SENSITIVE_ATTRIBUTE = Attack(
    "sensitive_attribute", ("advantage", "balanced_accuracy", "mean_ambiguity", "zero_ambiguity_share"), _run
)
