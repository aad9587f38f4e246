"""The search for the cheapest chain of mitigations that passes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from auditor.core.kinds import Loaded, Mitigation
from auditor.remediation.search import Chain, Search, Topic, open_topics

Way = tuple[int, ...]
"""One mitigation, or two in a row, by their places in the list that runs from cheap to costly."""


def cheapest_chain(
    search: Search[Loaded], mitigations: Sequence[Mitigation[Loaded]], closes: Mapping[str, Collection[Topic]]
) -> Chain[Loaded]:
    """`closes` holds what each mitigation that was measured alone could close."""
    chain = _build(search, mitigations, closes)
    while not search.holds_again(chain):
        chain = _build(search, mitigations, closes)
    return chain


def _build(
    search: Search[Loaded], mitigations: Sequence[Mitigation[Loaded]], closes: Mapping[str, Collection[Topic]]
) -> Chain[Loaded]:
    """The costliest step that cannot be avoided goes first, as it may well make cheaper ones needless."""
    chain: Chain[Loaded] = ()
    tried: set[tuple[Way, Topic]] = set()
    while True:
        hopeless = [(f.attack, f.subject) for f in search.after(chain) if f.doubt]
        untried = {
            topic: next(
                (way for way in _ways(search, topic, mitigations, closes) if (way, topic) not in tried), ()
            )
            for topic in open_topics(search.after(chain))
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
    """Those that worked alone, cheapest first; then each of the others as a help to the strongest."""
    fitting = [at for at, mitigation in enumerate(mitigations) if topic[0] in mitigation.attacks]
    was_open = topic in open_topics(search.findings)
    yield from ((at,) for at in fitting if not was_open or topic in closes.get(mitigations[at].name, ()))
    yield from ((at, fitting[-1]) for at in fitting[:-1])


def _extended(
    search: Search[Loaded], chain: Chain[Loaded], way: Sequence[Mitigation[Loaded]], wanted: Sequence[Topic]
) -> Chain[Loaded]:
    """Adds the cheapest setting that closes most of what is wanted, if any closes some."""
    *helpers, last = way
    helped = chain + tuple(
        (m, first) for m in helpers for first in islice(search.candidates(m, chain, wanted), 1)
    )
    if len(helped) < len(chain) + len(helpers):
        return chain
    best, most = chain, 0
    for candidate, closed in search.attempts(last, helped, wanted):
        if len(closed) > most and not candidate.reference:
            best, most = (*helped, (last, candidate)), len(closed)
        if most == len(wanted):
            break
    return best
