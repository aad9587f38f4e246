"""Rerun attacks on a target with a chain of mitigations applied, and remember each result."""

import json
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import tee
from typing import Generic, NamedTuple

from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import OPEN, WORST_FIRST, Check, Finding
from auditor.policy.rules import excess

Rerun = Callable[[Loaded, str, Settings], list[Finding]]
"""Runs the named attack on a changed target, and judges it by the policy."""


class Topic(NamedTuple):
    """What a finding is about, which identifies it across reruns."""

    attack: str
    subject: str | None


class Link(NamedTuple, Generic[Loaded]):
    """One mitigation at one setting."""

    mitigation: Mitigation[Loaded]
    candidate: Candidate[Loaded]

    @property
    def key(self) -> Hashable:
        """What two links share if they change a target in the same way."""
        return self.mitigation.name, self.candidate.setting, json.dumps(self.candidate.lines, default=str)


Chain = tuple[Link[Loaded], ...]
"""Mitigations in the order in which they are applied."""


@dataclass(frozen=True)
class Search(Generic[Loaded]):
    """One target, its findings, and the reruns made so far."""

    loaded: Loaded
    findings: Sequence[Finding]
    rerun: Rerun[Loaded]
    settings: Settings
    _results: dict[Hashable, list[Finding]] = field(default_factory=dict)
    _confirmed: set[Hashable] = field(default_factory=set)
    _offers: dict[Hashable, Iterator[Candidate[Loaded]]] = field(default_factory=dict)

    def findings_after(self, chain: Chain[Loaded], attacks: Iterable[str] | None = None) -> list[Finding]:
        """Return the findings of these attacks, or of all, once the chain is applied."""
        names = dict.fromkeys(attacks or (finding.attack for finding in self.findings))
        return [finding for attack in names for finding in self._result(chain, attack)]

    def confirm(self, chain: Chain[Loaded]) -> bool:
        """Rerun the chain's narrow passes with a second seed, and tell whether all of them held.

        The user's next audit may draw other samples. The worse of the two results is the one remembered.
        """
        held = True
        for attack in dict.fromkeys(finding.attack for finding in self.findings):
            key, first = _result_key(chain, attack), self._result(chain, attack)
            if key in self._results and key not in self._confirmed and any(map(_passes_narrowly, first)):
                self._confirmed.add(key)
                second = self._attack(chain, attack, replace(self.settings, seed=self.settings.seed + 1))
                pairs = zip(first, second, strict=True)
                self._results[key] = [min(pair, key=lambda f: WORST_FIRST.index(f.status)) for pair in pairs]
                held &= open_topics(self._results[key]) == open_topics(first)
        return held

    def attempts(
        self, mitigation: Mitigation[Loaded], chain: Chain[Loaded], wanted: Sequence[Topic]
    ) -> Iterator[tuple[Candidate[Loaded], set[Topic]]]:
        """Try a mitigation's settings after the chain, cheapest first; yield each with what it closes."""

        def closed(candidate: Candidate[Loaded]) -> set[Topic]:
            attacks = [topic.attack for topic in wanted]
            before = set(open_topics(self.findings_after(chain, attacks)))
            after = set(open_topics(self.findings_after((*chain, Link(mitigation, candidate)), attacks)))
            moved = {topic.attack for topic in after - before}  # the attacker turned to another table
            return {topic for topic in wanted if topic not in after and topic.attack not in moved}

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
        """Return the settings that a mitigation offers after the chain. Each is built only once."""
        if not wanted or mitigation.unmeasurable(self.loaded):
            return iter(())
        key = (mitigation.name,) if mitigation.search == "all" else (mitigation.name, *wanted, *_keys(chain))
        if key not in self._offers:
            findings = [f for f in self.findings_after(chain, mitigation.attacks) if topic_of(f) in wanted]
            self._offers[key] = iter(mitigation.candidates(self._target(chain), findings, self.settings))
        self._offers[key], offer = tee(self._offers[key])
        return offer

    def _result(self, chain: Chain[Loaded], attack: str) -> list[Finding]:
        before = [finding for finding in self.findings if finding.attack == attack]
        if not _affecting(chain, attack) or all(finding.missing or not finding.checks for finding in before):
            return before
        key = _result_key(chain, attack)
        if key not in self._results:
            self._results[key] = self._attack(chain, attack, self.settings)
        return self._results[key]

    def _attack(self, chain: Chain[Loaded], attack: str, settings: Settings) -> list[Finding]:
        links = _affecting(chain, attack)
        settings.progress(f"{attack.replace('_', ' ')} again: {links[-1].candidate.label}")
        return self.rerun(self._target(links), attack, replace(settings, progress=lambda _step: None))

    def _target(self, chain: Chain[Loaded]) -> Loaded:
        return reduce(lambda loaded, link: link.candidate.apply(loaded), chain, self.loaded)


def topic_of(finding: Finding) -> Topic:
    """Return the finding's attack and subject."""
    return Topic(finding.attack, finding.subject)


def open_topics(findings: Iterable[Finding]) -> list[Topic]:
    """Return the topics that were measured, and neither pass nor are waived."""
    return [topic_of(finding) for finding in findings if finding.status in OPEN and not finding.missing]


def _affecting(chain: Chain[Loaded], attack: str) -> Chain[Loaded]:
    """Return the links that can change the attack's result."""
    return tuple(link for link in chain if attack in link.mitigation.attacks + link.mitigation.side_effects)


def _keys(chain: Chain[Loaded]) -> list[Hashable]:
    return [link.key for link in chain]


def _result_key(chain: Chain[Loaded], attack: str) -> Hashable:
    return attack, *_keys(_affecting(chain, attack))


def _passes_narrowly(finding: Finding) -> bool:
    """Tell whether a finding passes by less than the width of one of its intervals."""

    def near(check: Check) -> bool:
        least, most = excess(check.rule, check.measured) if check.measured else (0, 0)
        return -most < most - least

    return finding.status == "pass" and any(map(near, finding.checks))
