"""From findings to verdicts and an exit code."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from auditor.core.report import (
    CONCERNS,
    WORST_FIRST,
    Check,
    Concern,
    Concerns,
    ConcernVerdict,
    Coverage,
    Finding,
    Status,
    Verdict,
)
from auditor.policy.policy import Policy
from auditor.policy.rules import excess


def coverage(findings: Sequence[Finding]) -> Coverage:
    """Count the findings' rules: in all, those tested, and by status."""
    statuses = Counter(check.status for finding in findings for check in finding.checks)
    return Coverage(
        rules=statuses.total(),
        tested=sum(len(finding.checks) for finding in findings if not finding.missing),
        by_status={status: statuses[status] for status in WORST_FIRST},
    )


def verdict(findings: Sequence[Finding]) -> Verdict:
    """Return one target's verdict. It is inconclusive if no rule was tested."""
    counts = coverage(findings)
    if counts.by_status["fail"]:
        return "fail"
    return "inconclusive" if counts.by_status["inconclusive"] or not counts.tested else "pass"


def outcome(targets: Sequence[Sequence[Finding]], policy: Policy) -> tuple[Verdict, Literal[0, 1, 3]]:
    """Return the verdict and exit code of all targets. A pass never stands in for an untested target."""
    verdicts = set(map(verdict, targets))
    if "fail" in verdicts:
        return "fail", 1
    if verdicts == {"pass"}:
        return "pass", 0
    all_tested = all(coverage(findings).tested for findings in targets)
    return "inconclusive", 0 if all_tested and policy.on_inconclusive == "warn" else 3


def concerns(findings: Sequence[Finding], concern_of: Mapping[str, Concern]) -> Concerns:
    """Return one target's verdict for people and for copying. Advisory rules count here, by their figures."""
    return {
        concern: _concern_verdict([f for f in findings if f.checks and concern_of[f.attack] == concern])
        for concern in CONCERNS
    }


def worst_concerns(targets: Sequence[Concerns]) -> Concerns:
    """Return the worst verdict of any target for each concern."""
    return {concern: min((each[concern] for each in targets), key=WORST_FIRST.index) for concern in CONCERNS}


def _concern_verdict(findings: Sequence[Finding]) -> ConcernVerdict:
    statuses = {_as_if_binding(finding, check) for finding in findings for check in finding.checks}
    if "fail" in statuses:
        return "fail"
    if "inconclusive" in statuses:
        return "inconclusive"
    # A kind lists the main attack of a concern first. Without that one, the rest is too little for a pass.
    main = next((finding for finding in findings if finding.applies), None)
    return "pass" if main and not main.missing else "not_tested"


def _as_if_binding(finding: Finding, check: Check) -> Status:
    if check.status != "advisory":
        return check.status
    breached = check.measured and not finding.doubt and excess(check.rule, check.measured)[0] > 0
    return "fail" if breached else "inconclusive"
