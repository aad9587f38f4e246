"""What a chain of mitigations does to the findings, each worked out once."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import tee
from typing import Generic

from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import OPEN, WORST_FIRST, Check, Finding
from auditor.policy.rules import excess

Chain = tuple[tuple[Mitigation[Loaded], Candidate[Loaded]], ...]
"""Mitigations in the order in which they are applied."""
Topic = tuple[str, str | None]
"""A finding's attack and subject."""


@dataclass(frozen=True)
class Search(Generic[Loaded]):
    loaded: Loaded
    findings: Sequence[Finding]
    rerun: Callable[[Loaded, str, Settings], list[Finding]]
    settings: Settings
    results: dict[tuple[str, ...], list[Finding]] = field(default_factory=dict)
    confirmed: set[tuple[str, ...]] = field(default_factory=set)
    offers: dict[tuple[object, ...], Iterator[Candidate[Loaded]]] = field(default_factory=dict)

    def after(self, chain: Chain[Loaded], attacks: Iterable[str] | None = None) -> list[Finding]:
        names = dict.fromkeys(attacks or (finding.attack for finding in self.findings))
        return [finding for attack in names for finding in self._result(chain, attack)]

    def holds_again(self, chain: Chain[Loaded]) -> bool:
        """A narrow pass must survive a second seed, as it must when the user next runs the audit."""
        held = True
        for attack in dict.fromkeys(finding.attack for finding in self.findings):
            key, first = _key(chain, attack), self._result(chain, attack)
            if key in self.results and key not in self.confirmed and any(map(_narrow, first)):
                self.confirmed.add(key)
                second = self._attack(chain, attack, replace(self.settings, seed=self.settings.seed + 1))
                pairs = zip(first, second, strict=True)
                self.results[key] = [min(pair, key=lambda f: WORST_FIRST.index(f.status)) for pair in pairs]
                held &= open_topics(self.results[key]) == open_topics(first)
        return held

    def attempts(
        self, mitigation: Mitigation[Loaded], chain: Chain[Loaded], wanted: Sequence[Topic]
    ) -> Iterator[tuple[Candidate[Loaded], set[Topic]]]:
        """The settings worth trying after the chain, cheapest first, each with what it closes of `wanted`."""

        def closed(candidate: Candidate[Loaded]) -> set[Topic]:
            attacks = [attack for attack, _ in wanted]
            before, after = (
                set(open_topics(self.after(c, attacks))) for c in (chain, (*chain, (mitigation, candidate)))
            )
            moved = {attack for attack, _ in after - before}  # the attacker turned to another table
            return {topic for topic in wanted if topic not in after and topic[0] not in moved}

        offered: Iterable[Candidate[Loaded]] = self.candidates(mitigation, chain, wanted)
        if mitigation.search == "bisect" and (ladder := list(offered)):
            # The strongest goes first: if it does not pass, none does.
            first = len(ladder) - 1
            if closed(ladder[first]):
                first = bisect_left(ladder, True, hi=first, key=lambda rung: bool(closed(rung)))
                offered = ladder[max(first - 1, 0) : first + 1]
            else:
                offered = ladder[first:]
        for candidate in offered:
            yield candidate, closed(candidate)
            if len(closed(candidate)) == len(wanted) and mitigation.search != "all":
                return

    def candidates(
        self, mitigation: Mitigation[Loaded], chain: Chain[Loaded], wanted: Sequence[Topic]
    ) -> Iterator[Candidate[Loaded]]:
        if not wanted or mitigation.unmeasurable(self.loaded):
            return iter(())
        key = (mitigation.name,) if mitigation.search == "all" else (mitigation.name, *wanted, *_names(chain))
        if key not in self.offers:
            findings = [f for f in self.after(chain, mitigation.attacks) if (f.attack, f.subject) in wanted]
            self.offers[key] = iter(mitigation.candidates(self._target(chain), findings, self.settings))
        self.offers[key], offer = tee(self.offers[key])
        return offer

    def _result(self, chain: Chain[Loaded], attack: str) -> list[Finding]:
        before = [finding for finding in self.findings if finding.attack == attack]
        if not _bearing(chain, attack) or all(finding.missing or not finding.checks for finding in before):
            return before
        key = _key(chain, attack)
        if key not in self.results:
            self.results[key] = self._attack(chain, attack, self.settings)
        return self.results[key]

    def _attack(self, chain: Chain[Loaded], attack: str, settings: Settings) -> list[Finding]:
        steps = _bearing(chain, attack)
        settings.progress(f"{attack.replace('_', ' ')} again: {steps[-1][1].label}")
        return self.rerun(self._target(steps), attack, replace(settings, progress=lambda _step: None))

    def _target(self, chain: Chain[Loaded]) -> Loaded:
        return reduce(lambda loaded, step: step[1].apply(loaded), chain, self.loaded)


def open_topics(findings: Iterable[Finding]) -> list[Topic]:
    """What was measured, and neither passes nor is waived."""
    return [(f.attack, f.subject) for f in findings if f.status in OPEN and not f.missing]


def _bearing(chain: Chain[Loaded], attack: str) -> Chain[Loaded]:
    return tuple(step for step in chain if attack in step[0].attacks + step[0].side_effects)


def _names(chain: Chain[Loaded]) -> list[str]:
    return [f"{candidate.label} {candidate.lines}" for _, candidate in chain]


def _key(chain: Chain[Loaded], attack: str) -> tuple[str, ...]:
    return (attack, *_names(_bearing(chain, attack)))


def _narrow(finding: Finding) -> bool:
    """It passes, by less than the width of its interval."""

    def near(check: Check) -> bool:
        least, most = excess(check.rule, check.measured) if check.measured else (0, 0)
        return -most < most - least

    return finding.status == "pass" and any(map(near, finding.checks))
