"""What the report shows of the effects of mitigations and plans."""

from collections.abc import Iterable
from dataclasses import dataclass

from auditor.core.report import OPEN, WORST_FIRST, Effect
from auditor.report.ordering import Section


@dataclass(frozen=True)
class AttackEffect:
    """What a mitigation, or a plan, did to all findings of one attack."""

    worst: Effect
    """The rule that is worst off afterwards; among equals, the one that was worst off before."""
    subjects: int
    passing: int


def by_attack(effects: Iterable[Effect]) -> list[AttackEffect]:
    """Sum up effects for each attack, in the order in which the attacks first occur."""
    listed, found = list(effects), []
    for attack in dict.fromkeys(effect.attack for effect in listed):
        own = [effect for effect in listed if effect.attack == attack]
        subjects = {effect.subject for effect in own}
        still_open = {effect.subject for effect in own if effect.status_after != "pass"}
        found.append(AttackEffect(min(own, key=_rank), len(subjects), len(subjects - still_open)))
    return found


def cures(section: Section) -> list[str]:
    """Return the mitigations that, each by itself, made the section's worst finding pass."""
    worst = section.worst
    if worst.status not in OPEN or worst.doubt:
        return []

    def closes(effects: Iterable[Effect]) -> bool:
        own = [e.status_after for e in effects if (e.attack, e.subject) == (worst.attack, worst.subject)]
        return set(own) == {"pass"}

    return [
        result.name
        for result in section.target.mitigations
        if worst.attack in result.attacks and any(closes(t.effects) for t in result.trials if not t.reference)
    ]


def _rank(effect: Effect) -> tuple[int, int]:
    return WORST_FIRST.index(effect.status_after), WORST_FIRST.index(effect.status_before)
