"""What the report shows of mitigations and plans, and what is left to do after a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from auditor.core.report import OPEN, WORST_FIRST, Effect, Finding, MitigationResult, Plan, Status
from auditor.report.declarations import mitigations_by_attack
from auditor.report.findings import lacks_data
from auditor.report.sections import Section

Need = Literal["input", "more_data", "decision", "trial"]


@dataclass(frozen=True)
class AttackEffect:
    """What a mitigation, or a plan, did to all findings of one attack."""

    worst: Effect
    """The rule that is worst off afterwards; among equals, the one that was worst off before."""
    subjects: int
    passing: int


@dataclass(frozen=True)
class Task:
    """What it takes to close findings that no step of a plan closes."""

    need: Need
    """Other `input`; `more_data` to narrow an interval; a `decision`, as no mitigation was enough; or a
    `trial` of mitigations, as none was measured."""
    reason: str | None
    """For `input`: what is lacking, unless only the plan can tell."""
    findings: list[Finding]
    """The worst of each attack that has this need."""


@dataclass(frozen=True)
class Remedy:
    """What was measured against the worst finding of a section."""

    by_plan: bool
    """The plan closes it."""
    cures: list[str]
    """Mitigations that close it by themselves. Where the plan closes it, only those outside the plan."""


@dataclass(frozen=True)
class Advice:
    """A mitigation that might close findings, and was not measured."""

    mitigation: str
    sections: list[Section]
    obstacle: str | None
    """Why it could not be measured."""


def by_attack(effects: Iterable[Effect]) -> list[AttackEffect]:
    """Sum up effects for each attack, in the order in which the attacks first occur."""
    listed, found = list(effects), []
    for attack in dict.fromkeys(effect.attack for effect in listed):
        own = [effect for effect in listed if effect.attack == attack]
        subjects = {effect.subject for effect in own}
        still_open = {effect.subject for effect in own if effect.status_after != "pass"}
        found.append(AttackEffect(min(own, key=_rank), len(subjects), len(subjects - still_open)))
    return found


def protects_people(plan: Plan) -> bool:
    """Tell whether a plan has steps, with which the rules about people are met."""
    return bool(plan.steps) and plan.concerns.get("people") == "pass"


def still_open(plan: Plan) -> list[str]:
    """Return the attacks that have an open finding once the plan is deployed."""
    return list(dict.fromkeys(effect.attack for effect in plan.effects if effect.status_after in OPEN))


def remedy(section: Section) -> Remedy | None:
    """Return what was measured against a section, if it needs mending and anything was."""
    worst, plan = section.worst, section.target.plan
    results = [r for r in _results(section) if any(_status_after(trial.effects, worst) for trial in r.trials)]
    by_plan = _status_with(plan, worst) == "pass"
    if not (results or by_plan) or not _is_mendable(worst):
        return None
    planned = {step.mitigation for step in plan.steps} if plan and by_plan else set()
    cures = [
        result.name
        for result in results
        if any(_status_after(t.effects, worst) == "pass" for t in result.trials if not t.reference)
    ]
    return Remedy(by_plan, [name for name in cures if name not in planned])


def advice(sections: Sequence[Section]) -> list[Advice]:
    """Return each mitigation once that fits an open section of a target and was not measured against it."""
    found: dict[str, Advice] = {}
    for section in sections:
        worst, results = section.worst, _results(section)
        if not _is_mendable(worst) or (worst.incomplete and worst.status == "inconclusive"):
            continue
        obstacles: dict[str, str | None] = {each.name: each.advice for each in results if each.advice}
        if not obstacles and not any(result.trials for result in results):
            obstacles = dict.fromkeys(mitigations_by_attack().get(section.attack, ()))
        for name, obstacle in obstacles.items():
            found.setdefault(name, Advice(name, [], obstacle)).sections.append(section)
    return list(found.values())


def tasks(sections: Sequence[Section]) -> list[Task]:
    """Return what a target's plan leaves to do, in the order of the sections, with equal needs merged."""
    found: dict[tuple[Need, str | None, str | None], Task] = {}
    for section in sections:
        plan = section.target.plan
        left = (f for f in section.findings if f.status in OPEN and _status_with(plan, f) in OPEN)
        if finding := next(left, None):
            need, reason = _need(finding, plan)
            own = finding.attack if need == "decision" else None
            found.setdefault((need, reason, own), Task(need, reason, [])).findings.append(finding)
    return list(found.values())


def _need(finding: Finding, plan: Plan | None) -> tuple[Need, str | None]:
    is_undecided, stays_so = finding.status == "inconclusive", _status_with(plan, finding) == "inconclusive"
    if (is_undecided or stays_so) and (reason := finding.missing or finding.doubt or finding.incomplete):
        return "input", reason
    if not stays_so:
        return "decision" if plan else "trial", None
    effects = plan.effects if plan and plan.steps else ()
    after = {e.metric: e.after for e in effects if (e.attack, e.subject) == (finding.attack, finding.subject)}
    checks = [c.model_copy(update={"measured": after.get(c.rule.metric, c.measured)}) for c in finding.checks]
    if any(map(lacks_data, checks)):
        return "more_data", None
    return "input", None if after else finding.checks[0].reason


def _results(section: Section) -> list[MitigationResult]:
    return [result for result in section.target.mitigations if section.attack in result.attacks]


def _is_mendable(finding: Finding) -> bool:
    return finding.status in OPEN and not finding.missing and not finding.doubt


def _status_with(plan: Plan | None, finding: Finding) -> Status:
    if not plan or not plan.steps:
        return finding.status
    return _status_after(plan.effects, finding) or ("pass" if plan.passes else finding.status)


def _status_after(effects: Iterable[Effect], finding: Finding) -> Status | None:
    own = [e.status_after for e in effects if (e.attack, e.subject) == (finding.attack, finding.subject)]
    return min(own, key=WORST_FIRST.index, default=None)


def _rank(effect: Effect) -> tuple[int, int]:
    return WORST_FIRST.index(effect.status_after), WORST_FIRST.index(effect.status_before)
