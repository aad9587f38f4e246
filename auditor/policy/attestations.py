"""Passes that rest on a control which the target declares and the audit cannot see."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, Literal

from auditor.core.kinds import Control
from auditor.core.policy_terms import Attestation
from auditor.core.report import AttestationUse, Finding, TargetReport
from auditor.policy.rules import with_checks


def in_force(
    attestations: Sequence[Attestation], control: str, target: str, today: date
) -> Attestation | None:
    """Return the attestation that vouches for this control of this target today, if there is one."""
    return next(
        (
            a
            for a in attestations
            if a.control == control and a.target in (None, target) and today <= a.expires
        ),
        None,
    )


def relying(finding: Finding, bare: Finding, control: Control[Any], attested: Attestation | None) -> Finding:
    """Mark a finding as relying on a control, given the finding `bare` of the target without it."""
    finding = finding.model_copy(
        update={
            "relies_on": (*finding.relies_on, control.name),
            "without_controls": bare.metrics,
            "attestations": (*finding.attestations, *filter(None, [attested])),
        }
    )
    return finding if attested else unattested(finding, bare, control)


def unattested(finding: Finding, bare: Finding, control: Control[Any]) -> Finding:
    """Return the finding as it stands while nobody vouches for a control that needs an attestation.

    Each rule that `bare` does not meet cannot pass. The finding is also marked incomplete, so that neither a
    baseline nor a waiver's `up_to` accepts a breach by a figure that the control has made look smaller.
    """
    unmet = {check.rule.metric for check in bare.checks if check.status in ("fail", "inconclusive")}
    if not control.needs_attestation or not unmet:
        return finding
    cause = control.cause or (
        f"Because of `{control.name}` in the target file, the audit disregards reads that the trace shows."
    )
    remedy = f"Record the trace as it is deployed, or add an attestation for `{control.name}` to the policy."
    reason = f"{cause} {remedy}"
    checks = (
        check.model_copy(update={"status": "inconclusive", "reason": reason})
        if check.rule.metric in unmet and check.status in ("pass", "not_tested")
        else check
        for check in finding.checks
    )
    return with_checks(finding.model_copy(update={"incomplete": finding.incomplete or reason}), checks)


def attestation_uses(
    attestations: Sequence[Attestation], targets: Sequence[TargetReport], today: date
) -> Iterator[AttestationUse]:
    """Yield each attestation with what became of it: applied, expired or unused."""
    applied = [each for target in targets for finding in target.findings for each in finding.attestations]
    for attestation in attestations:
        status: Literal["applied", "expired", "unused"] = "applied" if attestation in applied else "unused"
        yield AttestationUse(
            attestation=attestation, status="expired" if today > attestation.expires else status
        )
