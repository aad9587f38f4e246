"""Rerun attacks on a target with a chain of mitigations applied, and remember each result."""

import json
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import tee
from typing import Generic, NamedTuple

from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import WORST_FIRST, Finding
from auditor.remediation.topics import Topic, TopicState, passes_narrowly, state_of, topic_of

Rerun = Callable[[Loaded, str, Settings], list[Finding]]
"""Runs the named attack on a changed target, and judges it by the policy."""
NARROW = (1, 0.25, 0.25, 0.25)
"""For each further seed, the margin that calls for it, as a share of an interval's width.

A quarter is about one standard error. Two seeds often agree on such a pass by chance.
"""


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
    unprovable: Collection[Topic] = ()
    """Undecided for want of rows. A mitigation could make them pass only by luck, so none is sought."""
    try_incomplete: bool = False
    """Seek a mitigation even where the audit could not see something, as a refit's trees may show it."""
    _results: dict[Hashable, list[Finding]] = field(default_factory=dict)
    _confirmed: set[Hashable] = field(default_factory=set)
    _offers: dict[Hashable, Iterator[Candidate[Loaded]]] = field(default_factory=dict)

    def findings_after(self, chain: Chain[Loaded], attacks: Collection[str] | None = None) -> list[Finding]:
        """Return the findings of these attacks, or of all, once the chain is applied."""
        names = dict.fromkeys(f.attack for f in self.findings if attacks is None or f.attack in attacks)
        return [finding for attack in names for finding in self._result(chain, attack)]

    def states(self, chain: Chain[Loaded], attacks: Collection[str] | None = None) -> dict[Topic, TopicState]:
        """Return how each topic of these attacks stands once the chain is applied."""
        # What the audit could not see before, such as an unlisted column, no mitigation shows to it.
        incurable = {f.incomplete for f in self.findings if f.incomplete and not self.try_incomplete}
        return {topic_of(f): state_of(f, incurable) for f in self.findings_after(chain, attacks)}

    def open_topics(self, chain: Chain[Loaded], attacks: Collection[str] | None = None) -> list[Topic]:
        """Return the topics that are not closed once the chain is applied."""
        return [topic for topic, own in self.states(chain, attacks).items() if own > TopicState.CLOSED]

    def curable_topics(self, chain: Chain[Loaded], attacks: Collection[str] | None = None) -> list[Topic]:
        """Return the open topics, but for those whose input needs mending before a mitigation can help."""
        return [
            topic
            for topic, own in self.states(chain, attacks).items()
            if own == TopicState.BREACHED or (own == TopicState.UNDECIDED and topic not in self.unprovable)
        ]

    def is_deployable(self, chain: Chain[Loaded]) -> bool:
        """Tell whether a plan may hold these steps together."""
        return (
            not any(link.candidate.reference for link in chain)
            and sum(link.mitigation.retrains for link in chain) <= 1
            and sum(link.candidate.quality_loss for link in chain)
            <= self.settings.constraints.max_quality_loss
        )

    def confirm(self, chain: Chain[Loaded]) -> bool:
        """Rerun the chain's narrow passes with other seeds, and tell whether all of them held.

        The user's next audit may draw other samples. The worst result is the one remembered.
        """
        before = self.states(chain)
        for attack in dict.fromkeys(finding.attack for finding in self.findings):
            key, first = _result_key(chain, attack), self._result(chain, attack)
            if key in self._results and key not in self._confirmed:
                self._confirmed.add(key)
                self._results[key] = self._worst_of_seeds(chain, attack, first)
        return self.states(chain) == before

    def attempts(
        self,
        mitigation: Mitigation[Loaded],
        chain: Chain[Loaded],
        wanted: Sequence[Topic],
        *,
        helpers: Chain[Loaded] = (),
        deployable_only: bool = True,
    ) -> Iterator[tuple[Candidate[Loaded], set[Topic]]]:
        """Try a mitigation's settings after the chain, cheapest first, and yield each with what it closes.

        It stops at the first that closes all of `wanted`, or that costs more than the constraints allow.
        `helpers` are applied between the chain and the mitigation, and are not attacked by themselves.
        """

        def closed(candidate: Candidate[Loaded]) -> set[Topic]:
            attacks = [topic.attack for topic in wanted]
            after = set(self.open_topics((*chain, *helpers, Link(mitigation, candidate)), attacks))
            # The attacker may have turned to another table.
            moved = {topic.attack for topic in after - set(self.open_topics(chain, attacks))}
            return {topic for topic in wanted if topic not in after and topic.attack not in moved}

        offered: Iterable[Candidate[Loaded]] = self.candidates(mitigation, chain, wanted, helpers)
        if mitigation.search == "bisect" and (ladder := list(offered)):
            # The strongest goes first: if it does not pass, none does.
            first = len(ladder) - 1
            if closed(ladder[first]):
                first = bisect_left(ladder, True, hi=first, key=lambda rung: bool(closed(rung)))
                offered = ladder[max(first - 1, 0) : first + 1]
            else:
                offered = ladder[first:]
        for candidate in offered:
            deployable = self.is_deployable((*chain, *helpers, Link(mitigation, candidate)))
            if deployable or not deployable_only:
                yield candidate, closed(candidate)
            if not candidate.reference and (not deployable or len(closed(candidate)) == len(wanted)):
                return

    def candidates(
        self,
        mitigation: Mitigation[Loaded],
        chain: Chain[Loaded],
        wanted: Sequence[Topic],
        helpers: Chain[Loaded] = (),
    ) -> Iterator[Candidate[Loaded]]:
        """Return the settings that a mitigation offers after the chain. Each is built only once."""
        if not wanted or mitigation.unmeasurable(self.loaded):
            return iter(())
        if mitigation.retrains:
            chain, helpers, wanted = (), (), self.open_topics((), mitigation.attacks)
        key = (mitigation.name, *wanted, *_keys(chain + helpers))
        if key not in self._offers:
            findings = [
                f for f in self.findings_after(chain, [t.attack for t in wanted]) if topic_of(f) in wanted
            ]
            if helpers:  # the curves were measured without them
                findings = [finding.model_copy(update={"curves": {}}) for finding in findings]
            self._offers[key] = iter(
                mitigation.candidates(self.target(chain + helpers), findings, self.settings)
            )
        self._offers[key], offer = tee(self._offers[key])
        return offer

    def target(self, chain: Chain[Loaded]) -> Loaded:
        """Return the target with the chain applied."""
        return reduce(lambda loaded, link: link.candidate.apply(loaded), chain, self.loaded)

    def _result(self, chain: Chain[Loaded], attack: str) -> list[Finding]:
        before = [finding for finding in self.findings if finding.attack == attack]
        if not _affecting(chain, attack) or all(finding.missing or not finding.checks for finding in before):
            return before
        key = _result_key(chain, attack)
        if key not in self._results:
            self._results[key] = self._attack(chain, attack, self.settings)
        return self._results[key]

    def _worst_of_seeds(self, chain: Chain[Loaded], attack: str, first: list[Finding]) -> list[Finding]:
        """Return each finding's worst result, from as many more seeds as its margin calls for."""
        runs = [first]
        for extra, share in enumerate(NARROW, 1):
            passing = (own for own in zip(*runs, strict=True) if all(f.status == "pass" for f in own))
            if not any(passes_narrowly(finding, share) for own in passing for finding in own):
                break
            runs.append(self._attack(chain, attack, replace(self.settings, seed=self.settings.seed + extra)))
        return [min(own, key=lambda f: WORST_FIRST.index(f.status)) for own in zip(*runs, strict=True)]

    def _attack(self, chain: Chain[Loaded], attack: str, settings: Settings) -> list[Finding]:
        links = _affecting(chain, attack)
        settings.progress(f"{attack.replace('_', ' ')} again: {links[-1].candidate.label}")
        return self.rerun(self.target(links), attack, replace(settings, progress=lambda _step: None))


def _affecting(chain: Chain[Loaded], attack: str) -> Chain[Loaded]:
    """Return the links that can change the attack's result."""
    return tuple(link for link in chain if attack in link.mitigation.attacks + link.mitigation.side_effects)


def _keys(chain: Chain[Loaded]) -> list[Hashable]:
    return [link.key for link in chain]


def _result_key(chain: Chain[Loaded], attack: str) -> Hashable:
    return attack, *_keys(_affecting(chain, attack))
