"""What comes first: the worst status, then the highest severity, then the furthest beyond its limit."""

from collections.abc import Iterable
from dataclasses import dataclass

from auditor.core.report import (
    SEVEREST_FIRST,
    WORST_FIRST,
    Effect,
    Finding,
    Report,
    TargetReport,
    Trial,
)


@dataclass(frozen=True)
class Section:
    """The findings of one attack on one target, worst first."""

    target: TargetReport
    attack: str
    findings: tuple[Finding, ...]
    number: str


@dataclass(frozen=True)
class Remedy:
    """What one setting of a mitigation did to one finding."""

    mitigation: str
    trial: Trial
    effect: Effect


def sections(report: Report) -> list[Section]:
    """Return a numbered section for each attack on each target, in the order of the report."""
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
    """Sort sections by their worst finding."""
    return sorted(found, key=lambda section: _rank(section.findings[0]))


def by_status(effects: Iterable[Effect]) -> list[Effect]:
    """Sort effects: first what a mitigation leaves open, then what it closes."""
    return sorted(
        effects,
        key=lambda e: (
            WORST_FIRST.index(e.status_after),
            WORST_FIRST.index(e.status_before),
            -(e.after.value or 0),
        ),
    )


def changed(effects: Iterable[Effect]) -> list[Effect]:
    """Return the effects whose figure moved."""
    return [effect for effect in effects if effect.after != effect.before]


def remedies_for(target: TargetReport, finding: Finding) -> list[Remedy]:
    """Return, for each mitigation of this attack, its cheapest setting that passes, or else its last."""
    remedies = []
    for result in target.mitigations:
        tried = [
            Remedy(result.name, trial, effect)
            for trial in result.trials
            if finding.attack in result.attacks and not trial.reference
            for effect in by_status(
                e for e in trial.effects if (e.attack, e.subject) == (finding.attack, finding.subject)
            )[:1]
            if changed([effect])
        ]
        remedies += [r for r in tried if r.effect.status_after == "pass"][:1] or tried[-1:]
    return remedies


def grouped(remarks: Iterable[tuple[str, str | None]]) -> dict[tuple[str | None, ...], list[str]]:
    """Group (sentence, subject) pairs by the subjects that share a sentence."""
    subjects: dict[str, list[str | None]] = {}
    for sentence, subject in dict.fromkeys(remarks):
        subjects.setdefault(sentence, []).append(subject)
    groups: dict[tuple[str | None, ...], list[str]] = {}
    for sentence in filter(None, subjects):
        groups.setdefault(tuple(subjects[sentence]), []).append(sentence)
    return groups


def _rank(finding: Finding) -> tuple[int, int, float]:
    status = WORST_FIRST.index(finding.status)
    if not finding.checks:
        return status, len(SEVEREST_FIRST), 0
    rule, measured = finding.checks[0].rule, finding.checks[0].measured
    excess = 0.0
    if measured and measured.value is not None:
        excess = rule.worse_by(measured.value, rule.limit) / (abs(rule.limit) or 1)
    return status, SEVEREST_FIRST.index(rule.severity), -excess
