"""Breaches that an earlier report already had."""

from pathlib import Path

from auditor.core.errors import InputError, Problem
from auditor.core.report import Attacker, Check, Finding, Report
from auditor.policy.rules import with_checks
from auditor.policy.waivers import no_worse_than


def require_same_attacker(baseline: Report, attacker: Attacker, path: Path | None) -> None:
    if baseline.attacker != attacker:
        then, now = (f"queries: {a.queries}, accounts: {a.accounts}" for a in (baseline.attacker, attacker))
        message = f"the baseline had another attacker budget ({then}) than the policy ({now}); make a new one"
        raise InputError(Problem(message, path))


def compare(finding: Finding, target: str, baseline: Report) -> Finding:
    earlier = {
        check.rule.metric: check
        for report in baseline.targets
        if report.name == target
        for old in report.findings
        if (old.attack, old.subject) == (finding.attack, finding.subject)
        for check in old.checks
    }
    return with_checks(finding, (_compared(finding, c, earlier.get(c.rule.metric)) for c in finding.checks))


def _compared(finding: Finding, check: Check, earlier: Check | None) -> Check:
    previous = earlier.measured if earlier else None
    update: dict[str, object] = {"previous": previous}
    # A breach that was only waived is not carried over, or its waiver would never expire.
    if not (earlier and earlier.status in ("fail", "known") and previous and previous.value is not None):
        update["change"] = "new" if check.status == "fail" else None
    elif check.status == "pass":
        update["change"] = "fixed"
    elif check.status in ("fail", "inconclusive"):
        if no_worse_than(previous.value, finding, check, check.rule.tolerance):
            update |= {"status": "known", "change": "unchanged"}
        elif check.status == "fail":
            update["change"] = "worsened"
    return check.model_copy(update=update)
