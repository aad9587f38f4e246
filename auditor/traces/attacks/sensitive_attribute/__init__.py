"""Guessing a user's sensitive attribute from the rows that they read (Hashemi et al., arXiv:2212.06264)."""

from collections.abc import Sequence

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement
from auditor.traces.trace import Trace


def _run(trace: Trace, settings: Settings) -> Sequence[Measurement]:
    from auditor.traces.attacks.sensitive_attribute.attack import measure

    return measure(trace, settings)


SENSITIVE_ATTRIBUTE = Attack(
    name="sensitive_attribute",
    metrics=(
        MetricSpec("advantage", "score", no_leak=0, brief=True),
        MetricSpec("worst_group_advantage", "score", no_leak=0, brief=True),
        MetricSpec("tpr_at_1pct_fpr", "share", no_leak=0.01, brief=True),
        MetricSpec("balanced_accuracy", "share"),
        MetricSpec("mean_ambiguity", "score", worse="lower"),
        MetricSpec("zero_ambiguity_share", "share"),
    ),
    strategies=("per_item", "history", "profile", "read_counts", "timing", "combined"),
    run=_run,
)
