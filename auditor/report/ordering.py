"""What comes first: the worst status, then the highest severity, then the furthest beyond its limit."""

from collections.abc import Iterable
from dataclasses import dataclass

from auditor.core.report import Effect, Finding, Report, Rule, TargetReport

STATUSES = ("fail", "inconclusive", "known", "waived", "pass", "not_tested")
SEVERITIES = ("critical", "high", "medium", "low")


@dataclass(frozen=True)
class Section:
    """The findings of one attack on one target, worst first."""

    target: TargetReport
    attack: str
    findings: tuple[Finding, ...]
    number: str


def sections(report: Report) -> list[Section]:
    """In the order of the report."""
    return [
        Section(
            target,
            attack,
            tuple(sorted((f for f in target.findings if f.attack == attack), key=_rank)),
            f"{t}.{a}",
        )
        for t, target in enumerate(report.targets, 1)
        for a, attack in enumerate(dict.fromkeys(f.attack for f in target.findings), 1)
    ]


def worst_first(found: Iterable[Section]) -> list[Section]:
    return sorted(found, key=lambda section: _rank(section.findings[0]))


def by_status(effects: Iterable[Effect]) -> list[Effect]:
    """What a mitigation leaves open, then what it closes."""
    return sorted(effects, key=lambda e: (STATUSES.index(e.status_after), STATUSES.index(e.status_before)))


def limit(rule: Rule) -> float:
    return (rule.min if rule.max is None else rule.max) or 0


def _rank(finding: Finding) -> tuple[int, int, float]:
    status = STATUSES.index(finding.status)
    if not finding.checks:
        return status, len(SEVERITIES), 0
    rule, measured = finding.checks[0].rule, finding.checks[0].measured
    excess = 0.0
    if measured and measured.value is not None:
        excess = (measured.value - limit(rule)) / (abs(limit(rule)) or 1) * (-1 if rule.max is None else 1)
    return status, SEVERITIES.index(rule.severity), -excess
