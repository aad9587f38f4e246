"""The findings of one attack on one target, and what the report shows of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from auditor.core.report import Check, Finding, Report, TargetReport
from auditor.report.findings import judged
from auditor.report.ordering import is_special, rank
from auditor.report.text import sentence

MAX_HEADLINES = 3
MAX_ROWS = 40


@dataclass(frozen=True)
class Remark:
    """Sentences that hold for some subjects of a section, or for all if `subjects` is empty."""

    subjects: tuple[str | None, ...]
    sentences: list[str]


@dataclass(frozen=True)
class Section:
    """The findings of one attack on one target, worst first."""

    target: TargetReport
    attack: str
    findings: tuple[Finding, ...]
    chapter: int
    """The number of the target."""
    earlier: tuple["Section", ...]
    """The target's sections before this one."""

    @property
    def number(self) -> str:
        """The number in the contents, such as "2.1"."""
        return f"{self.chapter}.{len(self.earlier) + 1}"

    @property
    def worst(self) -> Finding:
        """The finding that stands for the section."""
        return self.findings[0]

    @property
    def check(self) -> Check | None:
        """The check that stands for the section."""
        return judged(self.worst)

    @property
    def is_special(self) -> bool:
        """The worst finding is about a special category of data."""
        return is_special(self.target, self.worst)

    @property
    def is_single(self) -> bool:
        """There is one finding, and so the table has a row for each of its rules."""
        return len(self.findings) == 1

    @property
    def ran(self) -> list[Finding]:
        """The findings for which the attack ran."""
        return [finding for finding in self.findings if not finding.missing]

    @property
    def open(self) -> list[Finding]:
        """The findings with a rule that was not met, whether or not it blocks."""
        return [finding for finding in self.findings if finding.status not in ("pass", "not_tested")]

    @property
    def unjudged(self) -> list[Finding]:
        """The findings that were measured, and that no rule covers."""
        return [finding for finding in self.ran if not finding.checks]

    @property
    def open_subjects(self) -> list[str]:
        """The tables or attributes of the open findings."""
        return _subjects(self.open)

    @property
    def also_affected(self) -> list[str]:
        """The tables or attributes of the other open findings with the status of the worst."""
        return _subjects([finding for finding in self.open[1:] if finding.status == self.worst.status])

    @property
    def headlined(self) -> list[Finding]:
        """The findings that get a sentence: the worst open one of each strategy, or else the worst pass."""
        worst_by_cause: dict[str | None, Finding] = {}
        for finding in self.open:
            if not finding.missing:
                worst_by_cause.setdefault(_gap(finding) or finding.strongest, finding)
        return list(worst_by_cause.values())[:MAX_HEADLINES] or self.ran[:1]

    @property
    def detailed(self) -> Finding | None:
        """The finding that gets details and a chart, unless its figures wait for a control's attestation."""
        first = next(iter(self.headlined), None)
        return None if first and first.relies_on and _gap(first) else first

    @property
    def rows(self) -> list[tuple[Finding, Check | None]]:
        """The table's rows: every rule of a single finding, or the worst rule of each of several."""
        most = None if self.is_single else 1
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

    @property
    def notes(self) -> list[Remark]:
        """The findings' notes, but for those that an earlier section has for all of its subjects."""
        said = {note for each in self.earlier for note in each.worst.notes if each._all_have(note)}
        return self._grouped((sentence(n), f) for f in self.findings for n in f.notes if n not in said)

    @property
    def obstacles(self) -> list[Remark]:
        """Why findings cannot be decided or cannot pass, where no headline says so."""
        said = {_gap(finding) for finding in self.headlined}
        said |= {text for each in self.earlier for f in each.ran for text in (f.doubt, f.incomplete)}
        reasons = ((text, f) for f in self.ran for text in (f.doubt, f.incomplete) if text)
        return self._grouped((sentence(text), f) for text, f in reasons if text not in said)

    def further_rules(self, word: Callable[[Check], str]) -> list[Remark]:
        """Return what `word` says of the rules that are not met, and that the table has no row for."""
        hidden = ((check, f) for f in self.open for check in f.checks[1:] if not self.is_single)
        return self._grouped((word(check).strip(), f) for check, f in hidden if check.status != "pass")

    def remarks(self, word: Callable[[Finding, Check], str]) -> list[Remark]:
        """Return what `word` says of each check, with what several subjects have in common said once."""
        return self._grouped((word(f, check).strip(), f) for f in self.findings for check in f.checks)

    def explained_in(self, finding: Finding) -> "Section | None":
        """Return the earlier section whose headline gives the reason why this finding is undecided too."""
        gap = _gap(finding)
        return next((each for each in self.earlier if gap and gap in map(_gap, each.headlined)), None)

    def _all_have(self, note: str) -> bool:
        return all(note in finding.notes for finding in self.findings)

    def _grouped(self, remarks: Iterable[tuple[str, Finding]]) -> list[Remark]:
        about: dict[str, dict[str | None, None]] = {}
        for text, finding in remarks:
            about.setdefault(text, {})[finding.subject] = None
        groups: dict[tuple[str | None, ...], list[str]] = {}
        for text in filter(None, about):
            some = about[text] if len(about[text]) < len(self.findings) else ()
            groups.setdefault(tuple(some), []).append(text)
        return [Remark(*group) for group in groups.items()]


def sections(report: Report) -> list[Section]:
    """Return a numbered section for each attack on each target, leaving out attacks that do not apply."""
    found = []
    for chapter, target in enumerate(report.targets, 1):
        own: list[Section] = []
        relevant = [finding for finding in target.findings if finding.applies or finding.relies_on]
        for attack in dict.fromkeys(finding.attack for finding in relevant):
            findings = sorted((f for f in relevant if f.attack == attack), key=lambda f: rank(target, f))
            own.append(Section(target, attack, tuple(findings), chapter, tuple(own)))
        found += own
    return found


def worst_first(found: Iterable[Section]) -> list[Section]:
    """Sort sections by their worst finding."""
    return sorted(found, key=lambda section: rank(section.target, section.worst))


def _gap(finding: Finding) -> str | None:
    """Return what keeps an inconclusive finding from a verdict, where that is not its interval."""
    return (finding.doubt or finding.incomplete) if finding.status == "inconclusive" else None


def _subjects(findings: Sequence[Finding]) -> list[str]:
    return [finding.subject for finding in findings if finding.subject]
