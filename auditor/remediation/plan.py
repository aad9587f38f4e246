"""The search for the cheapest chain of mitigations that passes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from auditor.core.kinds import Loaded, Mitigation
from auditor.remediation.search import Chain, Link, Search, Topic, open_topics, topic_of

Way = tuple[int, ...]
"""One mitigation, or two in a row, by their places in the list that runs from cheap to costly."""


def cheapest_chain(
    search: Search[Loaded], mitigations: Sequence[Mitigation[Loaded]], closes: Mapping[str, Collection[Topic]]
) -> Chain[Loaded]:
    """Return the chain to recommend. `closes` names the topics that each mitigation closed by itself."""
    chain = _build(search, mitigations, closes)
    while not search.confirm(chain):
        chain = _build(search, mitigations, closes)
    return chain


def _build(
    search: Search[Loaded], mitigations: Sequence[Mitigation[Loaded]], closes: Mapping[str, Collection[Topic]]
) -> Chain[Loaded]:
    """Build a chain greedily. The costliest unavoidable step goes first, as it may make others needless."""
    chain: Chain[Loaded] = ()
    tried: set[tuple[Way, Topic]] = set()
    while True:
        hopeless = [topic_of(f) for f in search.findings_after(chain) if f.doubt]
        untried = {
            topic: next(
                (way for way in _ways(search, topic, mitigations, closes) if (way, topic) not in tried), ()
            )
            for topic in open_topics(search.findings_after(chain))
            if topic not in hopeless
        }
        way = max(untried.values(), key=lambda way: way[-1:], default=())
        if not way:
            return chain
        wanted = [topic for topic, own in untried.items() if own == way]
        tried.update((way, topic) for topic in wanted)
        chain = _extended(search, chain, [mitigations[at] for at in way], wanted)


def _ways(
    search: Search[Loaded],
    topic: Topic,
    mitigations: Sequence[Mitigation[Loaded]],
    closes: Mapping[str, Collection[Topic]],
) -> Iterator[Way]:
    """Yield the mitigations that closed the topic alone, cheapest first, then pairs with the strongest."""
    fitting = [at for at, mitigation in enumerate(mitigations) if topic.attack in mitigation.attacks]
    was_open = topic in open_topics(search.findings)
    yield from ((at,) for at in fitting if not was_open or topic in closes.get(mitigations[at].name, ()))
    yield from ((at, fitting[-1]) for at in fitting[:-1])


def _extended(
    search: Search[Loaded], chain: Chain[Loaded], way: Sequence[Mitigation[Loaded]], wanted: Sequence[Topic]
) -> Chain[Loaded]:
    """Return the chain with the cheapest setting that closes the most topics, if any closes one."""
    *helpers, last = way
    helped = chain + tuple(
        Link(m, first) for m in helpers for first in islice(search.candidates(m, chain, wanted), 1)
    )
    if len(helped) < len(chain) + len(helpers):
        return chain
    best, most = chain, 0
    for candidate, closed in search.attempts(last, helped, wanted):
        if len(closed) > most and not candidate.reference:
            best, most = (*helped, Link(last, candidate)), len(closed)
        if most == len(wanted):
            break
    return best
