"""Accepted risks, each with an owner and an end."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal

from auditor.core.report import Check, Finding, TargetReport, Waiver, WaiverUse
from auditor.policy.rules import with_checks


def waive(finding: Finding, target: str, waivers: Sequence[Waiver], today: date) -> Finding:
    def waived(check: Check) -> Check:
        for waiver in waivers:
            holds = today <= waiver.expires and _covers(waiver, finding, check)
            if holds and _names(waiver, target, finding, check):
                return check.model_copy(update={"status": "waived", "waiver": waiver})
        return check

    return with_checks(finding, map(waived, finding.checks))


def waiver_uses(
    waivers: Sequence[Waiver], targets: Sequence[TargetReport], today: date
) -> Iterator[WaiverUse]:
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
        check.status not in ("pass", "not_tested")
        and waiver.attack == finding.attack
        and waiver.subject in (None, finding.subject)
        and waiver.target in (None, target)
        and waiver.metric in (None, check.rule.metric)
    )


def _covers(waiver: Waiver, finding: Finding, check: Check) -> bool:
    return waiver.up_to is None or no_worse_than(waiver.up_to, finding, check)


def no_worse_than(figure: float, finding: Finding, check: Check, tolerance: float = 0) -> bool:
    """A figure that is in doubt, or undefined, could be anything."""
    if finding.doubt or check.measured is None or check.measured.value is None:
        return False
    return round(check.rule.worse_by(check.measured.value, figure), 9) <= tolerance
