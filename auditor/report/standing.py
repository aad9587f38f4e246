"""Where each target stands: its verdicts, what they rest on, and the risks that someone has to sign for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from auditor.core.policy_terms import Attestation
from auditor.core.report import Concerns, Finding, Overview, Report, TargetReport
from auditor.policy.verdict import concerns
from auditor.report.remedies import Advice, Task, advice, tasks
from auditor.report.sections import Section, sections, worst_first
from auditor.targets import concern_of

EXCUSED = ("known", "waived")
OLD_TRACE_DAYS = 90
"""A quarter, in which a recommender and its users' habits usually change. The figure is this tool's own."""


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One target, as page one, its own section and its sign-off show it."""

    target: TargetReport
    number: int
    sections: tuple[Section, ...]
    concerns: Concerns
    can_be_copied: bool
    """Copying is a question for this target at all."""
    copying_is_advisory: bool
    excused: int
    """Findings about people that do not block only because they are known, or waived."""
    untested: tuple[str, ...]
    """Attacks that the policy has a rule for, and that lacked their input."""
    verified: tuple[str, ...]
    """Subjects whose protection was tested on a physical trace."""
    attested: tuple[Attestation, ...]
    declared: tuple[str, ...]
    """Controls that a result relies on, and that nobody has vouched for."""
    period: tuple[date, date] | None
    days_old: int | None
    """Set where the trace ended more than `OLD_TRACE_DAYS` before the audit."""
    residual: tuple[Section, ...]
    """The sections that hold anything but passes, worst first."""
    is_measured_pass: bool
    """The verdict for people is a pass, and rests on no protection or control."""
    unstated: tuple[str, ...]
    """The keys of `context` that the target file leaves out."""
    tasks: list[Task]
    advice: list[Advice]

    @property
    def first_tasks(self) -> list[Task]:
        """The tasks that page one has room for."""
        return self.tasks[:2]

    @property
    def plan_number(self) -> str | None:
        """The number of the section on what to do, if there is a plan or advice to put in it."""
        return f"{self.number}.{len(self.sections) + 1}" if self.target.plan or self.advice else None


def standings(report: Report) -> list[Standing]:
    """Return the standing of each target, in the order of the report."""
    found, today = sections(report), report.provenance.created.date()
    return [
        _standing(target, number, [section for section in found if section.chapter == number], today)
        for number, target in enumerate(report.targets, 1)
    ]


def _standing(target: TargetReport, number: int, own: Sequence[Section], today: date) -> Standing:
    concern, findings = concern_of(), target.findings
    copying = [f for f in findings if concern[f.attack] == "model"]
    attested = tuple(dict.fromkeys(each for f in findings for each in f.attestations))
    declared = [name for f in findings for name in f.relies_on]
    declared += ["access"] * any(f.advisory and f.status == "advisory" for f in findings)
    verdicts = concerns(findings, concern)  # worked out again, since reports of version 1 lack them
    about_people = [f for f in findings if concern[f.attack] == "people"]
    is_unaided = not any(f.relies_on or _is_verified(f) or f.status in EXCUSED for f in about_people)
    period = _period(target.overview)
    days = (today - period[1]).days if period else 0
    return Standing(
        target=target,
        number=number,
        sections=tuple(own),
        concerns=verdicts,
        can_be_copied=any(f.applies for f in copying),
        copying_is_advisory=any(f.status == "advisory" for f in copying),
        excused=sum(f.status in EXCUSED for f in about_people),
        untested=tuple(section.attack for section in own if _lacks_input(section.findings)),
        verified=tuple(dict.fromkeys(f.subject for f in findings if _is_verified(f) and f.subject)),
        attested=attested,
        declared=tuple(n for n in dict.fromkeys(declared) if all(n != each.control for each in attested)),
        period=period,
        days_old=days if days > OLD_TRACE_DAYS else None,
        residual=tuple(section for section in worst_first(own) if section.open),
        is_measured_pass=verdicts["people"] == "pass" and is_unaided,
        unstated=tuple(key for key, given in target.context if given is None),
        tasks=tasks(worst_first(own)),
        advice=advice(own),
    )


def _lacks_input(findings: Sequence[Finding]) -> bool:
    return all(f.missing for f in findings) and any(f.applies and f.checks for f in findings)


def _is_verified(finding: Finding) -> bool:
    return finding.basis == "verified" and finding.status == "pass"


def _period(overview: Overview) -> tuple[date, date] | None:
    """Return a trace's first and last day. Reports of version 1 have them only among the facts."""
    try:
        first, last = (date.fromisoformat(str(overview.facts.get(key))) for key in ("first_day", "last_day"))
    except ValueError:
        return overview.period
    return overview.period or (first, last)
