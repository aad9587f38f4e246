"""Search for the cheapest chain of mitigations that passes, within the policy's constraints."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic

from auditor.core.kinds import Loaded, Mitigation
from auditor.core.report import CONCERNS, Concern
from auditor.remediation.search import Chain, Link, Search
from auditor.remediation.topics import Topic, TopicState

Way = tuple[int, ...]
"""One mitigation, or two in a row, by their places in the list that runs from cheap to costly."""


@dataclass(frozen=True)
class Planner(Generic[Loaded]):
    """Builds chains greedily from the results of a `Search`."""

    search: Search[Loaded]
    mitigations: Sequence[Mitigation[Loaded]]
    closes: Mapping[str, Collection[Topic]]
    """The topics that each mitigation closed by itself."""
    concern_of: Mapping[str, Concern]

    def cheapest_chain(self) -> Chain[Loaded]:
        """Return the chain to recommend. People come first, so their steps stand even if copying goes on."""
        while True:
            chain: Chain[Loaded] = ()
            for concern in CONCERNS:
                chain = self._with_topics_closed(chain, concern)
                if concern == "people":
                    chain = self._with_breaches_ended(chain)
            chain = self._without_needless_steps(chain)
            if self.search.confirm(chain):
                return chain

    def _with_topics_closed(self, chain: Chain[Loaded], concern: Concern) -> Chain[Loaded]:
        """Add steps that close topics. The costliest unavoidable one goes first, as it may spare others."""
        attacks = [attack for attack, own in self.concern_of.items() if own == concern]
        tried: set[tuple[Way, Topic]] = set()
        while True:
            untried = {
                topic: next((way for way in self._ways(topic) if (way, topic) not in tried), ())
                for topic in self.search.curable_topics(chain, attacks)
            }
            way = max(untried.values(), key=lambda way: way[-1:], default=())
            if not way:
                return chain
            wanted = [topic for topic, own in untried.items() if own == way]
            tried.update((way, topic) for topic in wanted)
            chain = self._extended(chain, [self.mitigations[at] for at in way], wanted)

    def _ways(self, topic: Topic) -> Iterator[Way]:
        """Yield the mitigations that closed the topic alone, cheapest first, then pairs.

        A pair is a lesser mitigation with a retraining, or with the strongest where none retrains.
        """
        fitting = {at: each for at, each in enumerate(self.mitigations) if topic.attack in each.attacks}
        open_today = topic in self.search.open_topics(())
        yield from ((at,) for at in fitting if not open_today or topic in self.closes[fitting[at].name])
        mains = [at for at in fitting if fitting[at].retrains] or list(fitting)[-1:]
        yield from ((at, main) for main in mains for at in fitting if at not in mains)

    def _extended(
        self, chain: Chain[Loaded], way: Sequence[Mitigation[Loaded]], wanted: Sequence[Topic]
    ) -> Chain[Loaded]:
        """Return the chain with the cheapest setting that closes the most topics, if any closes one.

        A retraining takes the place of an earlier one, and must then close that one's topics too.
        """
        *lesser, last = way
        base = tuple(link for link in chain if not (last.retrains and link.mitigation.retrains))
        attacks = last.attacks if base != chain else [topic.attack for topic in wanted]
        still_open = set(self.search.open_topics(chain, attacks))
        reopened = [topic for topic in self.search.open_topics(base, attacks) if topic not in still_open]
        wanted = [*wanted, *reopened]
        helpers = tuple(
            Link(m, first) for m in lesser for first in islice(self.search.candidates(m, base, wanted), 1)
        )
        if len(helpers) < len(lesser):
            return chain
        best, most = chain, len(reopened)
        for candidate, closed in self.search.attempts(last, base, wanted, helpers=helpers):
            if len(closed) > most:
                best, most = (*base, *helpers, Link(last, candidate)), len(closed)
        return best

    def _with_breaches_ended(self, chain: Chain[Loaded]) -> Chain[Loaded]:
        """Add steps that end a breach though they give no pass, as where too few rows can prove one."""
        for mitigation in self.mitigations:
            attacks = [attack for attack in mitigation.attacks if self.concern_of.get(attack) == "people"]
            states = self.search.states(chain, attacks)
            breached = [topic for topic, state in states.items() if state == TopicState.BREACHED]
            for candidate, _ in self.search.attempts(mitigation, chain, breached):
                longer = (*chain, Link(mitigation, candidate))
                if self._no_worse(longer, chain, attacks) and not self._no_worse(chain, longer, attacks):
                    chain = longer
                    break
        return chain

    def _without_needless_steps(self, chain: Chain[Loaded]) -> Chain[Loaded]:
        """Drop each step without which no finding is worse, costliest first."""
        for link in sorted(chain, key=lambda link: -self.mitigations.index(link.mitigation)):
            shorter = tuple(other for other in chain if other is not link)
            attacks = (*link.mitigation.attacks, *link.mitigation.side_effects)
            if self.search.is_deployable(shorter) and self._no_worse(shorter, chain, attacks):
                chain = shorter
        return chain

    def _no_worse(self, chain: Chain[Loaded], other: Chain[Loaded], attacks: Sequence[str]) -> bool:
        """Tell whether no topic stands worse than after the other chain. It stops at the first that does."""
        return all(
            state <= self.search.states(other, [attack]).get(topic, TopicState.CLOSED)
            for attack in attacks
            for topic, state in self.search.states(chain, [attack]).items()
        )
