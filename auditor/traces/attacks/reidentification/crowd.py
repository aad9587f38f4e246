"""Lets ever more users compete for the links, until the rest could not change the result.

Linking within a sample of users would overstate it, as everyone looks rarer there. So the scored queries
are matched against batch after batch of the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from auditor.traces.attacks.reidentification.links import Links, Scored, extend, no_links, timeline_of
from auditor.traces.attacks.reidentification.matchers import TIMING, Matcher
from auditor.traces.attacks.reidentification.scores import Bounds, extrapolated, kept_links, tally
from auditor.traces.attacks.signals import BatchView

TOLERANCE = 0.03
"""How far apart the bounds on an advantage may be for it to count as known: about its sampling error."""
ALL_LINKED = 0.999
"""An advantage that leaves nothing for another matcher to add."""
FEW_BATCHES = 0.25
"""Where the first two batches hold this share of the users, all of them compete."""


@dataclass(frozen=True)
class Contest:
    """The result after some share of the users has competed."""

    scored: Scored
    links: Mapping[Matcher, Links]
    bounds: Mapping[Matcher, Bounds]
    share: float

    def advantages(self, matcher: Matcher) -> tuple[float, float]:
        """Return the least and the most that a matcher's advantage can be among all users."""
        if matcher not in self.bounds:  # a spare one that was skipped
            return 0, 0
        return self.bounds[matcher].advantages(self.bounds[TIMING])

    def known(self, matchers: Sequence[Matcher]) -> float:
        """Return the advantage that one of these matchers surely has."""
        return max((self.advantages(matcher)[0] for matcher in matchers), default=0)

    def undecided(self, matchers: Sequence[Matcher]) -> list[Matcher]:
        """List the matchers that could still turn out clearly stronger than any of these is known to be."""
        known = self.known(matchers)
        return [matcher for matcher in matchers if self.advantages(matcher)[1] > known + TOLERANCE]


def contests(
    scored: Scored, later: Iterator[BatchView], groups: Mapping[str | None, Sequence[Matcher]]
) -> Iterator[Contest]:
    """Yield the result after each batch at which it can be bounded, until each group's best is known.

    The caller removes from `groups` those that it knows enough about, and they then compete no further.
    """
    links: dict[Matcher, Links] = {}
    bounds: dict[Matcher, Bounds] = {}
    running, earlier_share = dict(groups), 0.0
    for view in chain([scored.view], later):
        timeline, by_timing = timeline_of(view, scored), None
        steps = (1 - view.share) / (view.share - earlier_share)
        for group in ([TIMING], *running.values()):
            best = 0.0
            for matcher in group:
                if matcher.spare and scored.view.share == 1 and best >= ALL_LINKED:
                    continue
                extend(links.setdefault(matcher, no_links(scored)), matcher, scored, timeline)
                now = tally(links[matcher], scored, by_timing)
                bounds[matcher] = (
                    extrapolated(bounds[matcher].best, now, steps)
                    if earlier_share and steps
                    else Bounds(now, now)
                )
                best = max(best, bounds[matcher].advantages(bounds[TIMING])[0])
            if by_timing is None:
                made = kept_links(links[TIMING], scored, now.best)
                by_timing = made, made & links[TIMING].right
        if view.share == 1 or (earlier_share and 2 * scored.view.share < FEW_BATCHES):
            contest = Contest(scored, links, dict(bounds), view.share)
            yield contest
            running = {
                name: [matcher for matcher in contest.undecided(group) if matcher in running[name]]
                for name, group in groups.items()
            }
            if not any(running.values()):
                return
        earlier_share = view.share
