"""The order of findings in a report.

The worst status comes first. Then come special categories of data, harm to people before harm to the owner,
the highest severity, and the figure furthest beyond its limit.
"""

from auditor.core.names import fold
from auditor.core.policy_terms import SEVEREST_FIRST
from auditor.core.report import CONCERNS, WORST_FIRST, Finding, TargetReport
from auditor.targets import concern_of


def rank(target: TargetReport, finding: Finding) -> tuple[int, bool, int, int, float]:
    """Return a key that sorts the worst finding first."""
    harm = (
        WORST_FIRST.index(finding.status),
        not is_special(target, finding),
        CONCERNS.index(concern_of()[finding.attack]),
    )
    if not finding.checks:
        return *harm, len(SEVEREST_FIRST), 0
    rule, measured = finding.checks[0].rule, finding.checks[0].measured
    excess = 0.0
    if measured and measured.value is not None:
        excess = rule.worse_by(measured.value, rule.limit) / (abs(rule.limit) or 1)
    return *harm, SEVEREST_FIRST.index(rule.severity), -excess


def is_special(target: TargetReport, finding: Finding) -> bool:
    """Tell whether a finding is about an attribute that the target calls a special category."""
    return fold(finding.subject or "") in map(fold, target.context.special_categories or ())
