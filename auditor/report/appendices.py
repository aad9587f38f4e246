"""What the appendices list: the rules, the changes since the baseline, and the mitigations tried."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from auditor.core.policy_terms import Rule
from auditor.core.report import Check, Finding, MitigationResult, Report, TargetReport, Trial
from auditor.report.sections import Section
from auditor.report.standing import Standing

CHANGES = ("new", "worsened", "unchanged", "fixed")
MIN_FOOTNOTE_USES = 3
LAST_TRIALS = 3


@dataclass(frozen=True)
class Rationale:
    """Why a rule has its limit."""

    rule: Rule
    text: str
    footnote: int | None
    """The number of the closing sentence that it shares with other rules."""


@dataclass(frozen=True)
class Tried:
    """One mitigation, as measured on one target."""

    result: MitigationResult
    shown: tuple[Trial, ...]
    is_introduced: bool
    """A plan, or an earlier target, has already said what the mitigation leaves open."""


def checks(report: Report) -> Iterator[tuple[TargetReport, Finding, Check]]:
    """Yield every check of a report, with its target and its finding."""
    return ((t, f, check) for t in report.targets for f in t.findings for check in f.checks)


def rationales(report: Report) -> tuple[list[Rationale], list[str]]:
    """Return the rules that bore on the audit, and as footnotes the closing sentences that many share."""
    rules = dict.fromkeys(check.rule for _, finding, check in checks(report) if finding.applies)
    split = {rule: (rule.rationale or "").rpartition(". ") for rule in rules}
    endings = Counter(ending for start, _, ending in split.values() if start)
    footnotes = [ending for ending, uses in endings.items() if uses >= MIN_FOOTNOTE_USES]
    listed = [
        Rationale(rule, f"{start}.", footnotes.index(ending) + 1)
        if start and ending in footnotes
        else Rationale(rule, rule.rationale or "", None)
        for rule, (start, _, ending) in split.items()
    ]
    return listed, footnotes


def changes(report: Report) -> dict[str, list[tuple[TargetReport, Finding, Check]]]:
    """Return the checks that differ from the baseline report or were breached in it, by kind of change."""
    found = {change: [each for each in checks(report) if each[2].change == change] for change in CHANGES}
    return {change: listed for change, listed in found.items() if listed}


def evidence(standings: Sequence[Standing], attacks: Collection[str]) -> list[tuple[Standing, list[Section]]]:
    """Return each target with its sections on these attacks, so that a target without any shows as such."""
    return [(stands, [each for each in stands.sections if each.attack in attacks]) for stands in standings]


def tried(report: Report) -> list[tuple[TargetReport, list[Tried]]]:
    """Return each target with the mitigations that were measured on it."""
    introduced = {step.mitigation for target in report.targets if target.plan for step in target.plan.steps}
    found = []
    for target in report.targets:
        results = [result for result in target.mitigations if result.trials]
        found.append((target, [Tried(r, _shown(r.trials), r.name in introduced) for r in results]))
        introduced |= {result.name for result in results}
    return found


def _shown(trials: Sequence[Trial]) -> tuple[Trial, ...]:
    """Return the cheapest trial and the last few, at which the search ended."""
    return (trials[0], *trials[1:][-LAST_TRIALS:])
