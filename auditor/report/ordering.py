"""What the report shows of the findings, and in which order.

The worst status comes first. Then come special categories of data, harm to people before harm to the owner,
the highest severity, and the figure furthest beyond its limit.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from auditor.core.names import fold
from auditor.core.report import CONCERNS, SEVEREST_FIRST, WORST_FIRST, Check, Finding, Report, TargetReport
from auditor.targets import concern_of

MAX_HEADLINES = 3
"""For one attack on one target."""
MAX_ROWS = 40
MAX_HARMS = 5
"""As many as fit on page one."""


@dataclass(frozen=True)
class Section:
    """The findings of one attack on one target, worst first."""

    target: TargetReport
    attack: str
    findings: tuple[Finding, ...]
    number: str

    @property
    def worst(self) -> Finding:
        """The finding that stands for the section."""
        return self.findings[0]

    @property
    def ran(self) -> list[Finding]:
        """The findings for which the attack ran."""
        return [finding for finding in self.findings if not finding.missing]

    @property
    def open(self) -> list[Finding]:
        """The findings with a rule that was not met, whether or not it blocks."""
        return [finding for finding in self.findings if finding.status not in ("pass", "not_tested")]

    @property
    def headlined(self) -> list[Finding]:
        """The findings that get a sentence: the worst open one of each strategy, or else the worst pass."""
        worst_by_strategy: dict[str | None, Finding] = {}
        for finding in self.open:
            if not finding.missing:
                worst_by_strategy.setdefault(finding.strongest, finding)
        return list(worst_by_strategy.values())[:MAX_HEADLINES] or self.ran[:1]

    @property
    def rows(self) -> list[tuple[Finding, Check | None]]:
        """The table's rows: every rule of a single finding, or the worst rule of each of several."""
        most = None if len(self.findings) == 1 else 1
        return [(f, check) for f in self.findings[:MAX_ROWS] for check in f.checks[:most] or [None]]

    @property
    def metric(self) -> str | None:
        """The metric of all rows, if they share one."""
        metrics = {check.rule.metric for _, check in self.rows if check}
        return metrics.pop() if len(metrics) == 1 else None

    @property
    def left_out(self) -> tuple[Finding, ...]:
        """The findings for which the table has no room."""
        return self.findings[MAX_ROWS:]


def sections(report: Report) -> list[Section]:
    """Return a numbered section for each attack on each target, leaving out attacks that do not apply."""
    found = []
    for number, target in enumerate(report.targets, 1):
        relevant = [finding for finding in target.findings if finding.applies or finding.relies_on]
        for place, attack in enumerate(dict.fromkeys(finding.attack for finding in relevant), 1):
            own = sorted((f for f in relevant if f.attack == attack), key=lambda f: _rank(target, f))
            found.append(Section(target, attack, tuple(own), f"{number}.{place}"))
    return found


def worst_first(found: Iterable[Section]) -> list[Section]:
    """Sort sections by their worst finding."""
    return sorted(found, key=lambda section: _rank(section.target, section.worst))


def worst_harms(found: Iterable[Section]) -> list[Section]:
    """Return the open sections for page one: the worst of each target, then the worst of the rest."""
    ranked = [section for section in worst_first(found) if section.open]
    leading = {section.target.name: section.number for section in reversed(ranked)}.values()
    return worst_first(sorted(ranked, key=lambda section: section.number not in leading)[:MAX_HARMS])


def is_special(target: TargetReport, finding: Finding) -> bool:
    """Tell whether a finding is about an attribute that the target calls a special category."""
    return fold(finding.subject or "") in map(fold, target.context.special_categories or ())


def grouped(remarks: Iterable[tuple[str, str | None]]) -> dict[tuple[str | None, ...], list[str]]:
    """Group (sentence, subject) pairs by the subjects that share a sentence."""
    subjects: dict[str, list[str | None]] = {}
    for sentence, subject in dict.fromkeys(remarks):
        subjects.setdefault(sentence, []).append(subject)
    groups: dict[tuple[str | None, ...], list[str]] = {}
    for sentence in filter(None, subjects):
        groups.setdefault(tuple(subjects[sentence]), []).append(sentence)
    return groups


def _rank(target: TargetReport, finding: Finding) -> tuple[int, bool, int, int, float]:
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
