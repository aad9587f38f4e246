"""Turns the links of one group of matchers into a measurement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from auditor.core.measurements import Curves, Facts, Measurement, Metric, Strategy
from auditor.core.names import some_names
from auditor.stats.intervals import MIN_SCORED, total_draws
from auditor.traces.attacks.reidentification import scores
from auditor.traces.attacks.reidentification.chains import longest_chains
from auditor.traces.attacks.reidentification.crowd import TOLERANCE, Contest
from auditor.traces.attacks.reidentification.matchers import TIMING, Matcher
from auditor.traces.attacks.unattributed import doubt_about_times

if TYPE_CHECKING:
    from auditor.core.kinds import Settings
    from auditor.traces.trace import Trace

NAME = "reidentification"
PERFECT_TIMING = 0.99
"""Above this F1 of timing alone, too few errors are left to measure what random rows remove of them."""
CLEAR_LEAK = 0.5
"""An advantage that is surely this high, over twice the default limit, need not be measured more closely."""


def measure(
    contest: Contest, matchers: Sequence[Matcher], subject: str | None, settings: Settings
) -> Measurement:
    """Score the best matcher of each strategy, and describe the strongest."""
    trace, timing = contest.scored.view.trace, contest.bounds[TIMING]
    weights = total_draws(np.eye(scores.BLOCKS + 2), settings.rng(NAME, subject))
    baseline, users = scores.baseline(timing, weights), round(timing.best.repeats.sum())
    chosen = _best_of_each_strategy(contest, matchers)
    strategies = {}
    for matcher in chosen:
        metrics = scores.metrics(contest.bounds[matcher], timing, weights, len(matchers))
        if contest.share < 1 and contest.known(matchers) >= CLEAR_LEAK:
            # The bounds may be far apart, and waivers and baselines go by the value. So it is the higher one.
            seen = scores.Bounds(contest.bounds[matcher].best, contest.bounds[matcher].best)
            highest = scores.metrics(seen, timing, weights, len(matchers))
            metrics = {n: m.model_copy(update={"value": highest[n].value}) for n, m in metrics.items()}
        if users < MIN_SCORED:  # so few can keep a rule from passing, but not breach it
            metrics = {name: Metric(value=m.value, low=0.0, high=m.high) for name, m in metrics.items()}
        strategies[matcher.strategy] = Strategy(metrics=metrics, facts=_strategy_facts(contest, matcher))
    strongest = max(chosen, key=lambda matcher: _merit(contest, matcher))
    facts, curves = strategies[strongest.strategy].facts, Curves()
    if users and not settings.brief:
        followed, curves = _followed(contest, strongest)
        facts = facts | followed | {"followed_estimate": contest.share < 1}
        if contest.share == 1:
            curves |= scores.curves(contest.bounds[strongest].best, timing.best, weights)
    return Measurement(
        attack=NAME,
        subject=subject,
        metrics=strategies[strongest.strategy].metrics,
        strategies=strategies,
        strongest=strongest.strategy,
        baseline={"f1": baseline},
        curves=curves,
        facts=facts | {"linkable_users": users, "sampled_share": contest.scored.view.share},
        notes=tuple(_notes(trace, contest, matchers)),
        incomplete=_incomplete(users, baseline) or doubt_about_times(trace),
    )


def worth_scoring(contest: Contest, matchers: Sequence[Matcher]) -> list[Matcher]:
    """Leave out what was skipped, and the verified tables where timing alone links all."""
    matchers = [matcher for matcher in matchers if matcher in contest.bounds]
    trace, timing = contest.scored.view.trace, contest.bounds[TIMING].worst
    if timing.total.f1.max() < PERFECT_TIMING:
        return list(matchers)
    return [m for m in matchers if not all(trace.tables[name].verified for name in m.tables)]


def _merit(contest: Contest, matcher: Matcher) -> tuple[float, float]:
    return round(sum(contest.advantages(matcher)), 9), round(contest.bounds[matcher].f1[1], 9)


def _best_of_each_strategy(contest: Contest, matchers: Sequence[Matcher]) -> list[Matcher]:
    """Leave out those that stopped early with wide bounds, because another is surely about as strong."""
    known = contest.known(matchers)
    best: dict[str, Matcher] = {}
    for matcher in matchers:
        low, high = contest.advantages(matcher)
        rival = best.get(matcher.strategy)
        outdone = low < known and low + TOLERANCE < high <= known + TOLERANCE
        if not outdone and (rival is None or _merit(contest, matcher) > _merit(contest, rival)):
            best[matcher.strategy] = matcher
    return list(best.values())


def _strategy_facts(contest: Contest, matcher: Matcher) -> Facts:
    timed, _, gap = np.unravel_index(contest.bounds[matcher].best.best, scores.SETTINGS)
    return {
        "tables": some_names(matcher.tables),
        "key_length": matcher.key_length,
        "assumes_history": matcher.assumes_history,
        "threshold_seconds": scores.GAP_SECONDS[gap],
        "with_timing": bool(timed),
    }


def _followed(contest: Contest, matcher: Matcher) -> tuple[Facts, Curves]:
    """Count the queries that the key itself links rightly, and the chains that they form."""
    scored, links = contest.scored, contest.links[matcher]
    kept = scores.kept_links(links, scored, contest.bounds[matcher].best.best)
    right = kept & links.right
    facts, curves = longest_chains(scored, right & (links.time == np.roll(scored.time, 1)))
    counts = {"repeat_queries": scored.repeat, "links": kept, "right_links": right}
    return facts | {name: int(marked.sum()) for name, marked in counts.items()}, curves


def _incomplete(users: int, baseline: Metric) -> str | None:
    if users < MIN_SCORED:
        return (
            f"Only {users} users make a second query, and {MIN_SCORED} are needed. "
            "Record a longer trace, in which users come back."
        )
    if baseline.value == 1:
        return (
            "Timing alone links every query, so what the tables add cannot be measured. "
            "Record a trace in which the visits of different users overlap."
        )
    return None


def _notes(trace: Trace, contest: Contest, matchers: Sequence[Matcher]) -> Iterator[str]:
    if any(matcher.assumes_history for matcher in matchers):
        yield (
            "The trace holds single events. The audit assumes that every query reads the user's earlier "
            "rows again. If no query does, write `history: none` in the target."
        )
    if any(trace.tables[name].periods > 1 for matcher in matchers for name in matcher.tables):
        yield "The figures hold within the lifetime of one hash key. A rotation may break a chain of links."
    if (share := contest.scored.view.share) < 1:
        rivals = (
            "all users" if contest.share == 1 else f"{contest.share:.1%}; the intervals allow for the rest"
        )
        yield f"The queries of {share:.1%} of the users were scored, against those of {rivals}."
    if trace.target.sample:
        yield "The trace holds only some of the users. Among all, both keys and timing would link less well."
