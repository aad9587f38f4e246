"""Accepted risks, each with an owner and an end."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal

from auditor.core.names import fold
from auditor.core.policy_terms import Waiver
from auditor.core.report import Check, Finding, TargetReport, WaiverUse
from auditor.policy.rules import excess, with_checks

DECIMALS = 9
"""Metrics keep this many digits, so a smaller difference is rounding error."""


def waive(finding: Finding, target: str, waivers: Sequence[Waiver], today: date) -> Finding:
    """Mark as waived each open check that a waiver in force names and covers."""

    def waived(check: Check) -> Check:
        for waiver in waivers:
            in_force = today <= waiver.expires
            if in_force and _names(waiver, target, finding, check) and _covers(waiver, finding, check):
                return check.model_copy(update={"status": "waived", "waiver": waiver})
        return check

    return with_checks(finding, map(waived, finding.checks))


def waiver_uses(
    waivers: Sequence[Waiver], targets: Sequence[TargetReport], today: date
) -> Iterator[WaiverUse]:
    """Yield each waiver with what became of it: applied, expired, exceeded or unused."""
    checks = [(t.name, finding, check) for t in targets for finding in t.findings for check in finding.checks]
    for waiver in waivers:
        named = [(f, check) for target, f, check in checks if _names(waiver, target, f, check)]
        status: Literal["applied", "expired", "exceeded", "unused"]
        if today > waiver.expires:
            status = "expired"
        elif not all(_covers(waiver, finding, check) for finding, check in named):
            status = "exceeded"
        else:
            status = "applied" if any(check.waiver == waiver for _, check in named) else "unused"
        yield WaiverUse(waiver=waiver, status=status)


def _names(waiver: Waiver, target: str, finding: Finding, check: Check) -> bool:
    return (
        check.status not in ("pass", "advisory", "not_tested")
        and waiver.attack == finding.attack
        and (waiver.subject is None or fold(waiver.subject) == fold(finding.subject or ""))
        and waiver.target in (None, target)
        and waiver.metric in (None, check.rule.metric)
    )


def _covers(waiver: Waiver, finding: Finding, check: Check) -> bool:
    """Tell whether the figure is known to be within the waiver's `up_to`.

    A breach counts by its value. Where the rule is undecided, or the figure is only a bound, the value
    says too little, and the risky end of its interval counts.
    """
    if waiver.up_to is None:
        return True
    if finding.doubt or finding.incomplete or check.measured is None or check.measured.value is None:
        return False
    least, most = excess(check.rule, check.measured)
    if least > 0 and math.isfinite(most):
        most = check.rule.worse_by(check.measured.value, check.rule.limit)
    return round(most - check.rule.worse_by(waiver.up_to, check.rule.limit), DECIMALS) <= 0
