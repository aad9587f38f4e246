"""From findings to one verdict and an exit code."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from auditor.core.report import WORST_FIRST, Coverage, Finding, Verdict
from auditor.policy.policy import Policy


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
