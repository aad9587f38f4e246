"""One measurement for each sensitive attribute."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from auditor.core.kinds import Settings
from auditor.core.measurements import Facts, Measurement, Metric, Point, Strategy
from auditor.core.threads import one_thread, thread_map
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.sampling import integers, sampler_of
from auditor.traces.attacks.sensitive_attribute.ambiguity import with_ambiguity
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels, groupings_of
from auditor.traces.attacks.sensitive_attribute.observations import Observations, observe
from auditor.traces.attacks.sensitive_attribute.scoring import (
    MANY_USERS,
    AttributeGuesser,
    accuracy,
    by_group,
    confusions,
    metrics_of,
    recalls,
)
from auditor.traces.attacks.sensitive_attribute.strategies import guess
from auditor.traces.trace import Trace

NAME = "sensitive_attribute"
EVENTS_SEEN = (1, 2, 5, 10, 20, 50, 100, 200, 500)
NEEDS_ATTRIBUTES = "The target names no sensitive attribute. List their columns under `sensitive`."
NEEDS_USERS = "No event has a user, so guesses cannot be scored. Name the column of user ids under `user`."
TOO_FEW = (
    f"Fewer than {MIN_SCORED} users are in a group that is not the commonest and is large enough to learn. "
    "A trace with more users, or an attribute with fewer groups, would decide it."
)


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    """Return one measurement for each sensitive attribute."""
    if not trace.target.sensitive:
        return [Measurement(attack=NAME, missing=NEEDS_ATTRIBUTES)]
    if not trace.users:
        return [Measurement(attack=NAME, subject=s, missing=NEEDS_USERS) for s in trace.target.sensitive]
    users = sampler_of(trace, settings.seed).cohort()
    units = np.unique(np.concatenate([integers(known["unit"]) for known in users.groups.values()]))
    seen = observe(trace, units, settings)
    tallies = seen.tallies()
    history = seen.history(tallies, settings.rng(NAME, "history"))
    guesser = AttributeGuesser(partial(guess, tallies, history, seen.profile), seen.is_large)
    found, truths = {}, {}
    for name, known in users.groups.items():
        settings.progress(f"Inferring {name}")
        groupings = groupings_of(known, units)
        groupings = [
            grouping for grouping in groupings if grouping.outside_commonest >= MIN_SCORED
        ] or groupings[-1:]
        tried = [
            (_attack(name, grouping, len(groupings), guesser, users.rate, settings), grouping)
            for grouping in groupings
        ]
        measurement, truths[name] = max(tried, key=lambda pair: pair[0].metrics["advantage"].value or 0)
        found[name] = measurement.model_copy(update={"notes": _notes(truths[name], seen, users.rate)})
    if settings.brief:
        return list(found.values())
    for name, curve in _by_events_seen(seen, truths, settings).items():
        found[name] = found[name].model_copy(update={"curves": {"balanced_accuracy": curve}})
    settings.progress("Measuring the ambiguity of rows")
    frames = {name: truth.grouping(trace.engine, trace.groups[name]) for name, truth in truths.items()}
    return with_ambiguity(trace, found, frames, settings.seed)


def _attack(
    name: str, truth: GroupLabels, groupings: int, guesser: AttributeGuesser, rate: float, settings: Settings
) -> Measurement:
    """Guess one grouping of an attribute. Intervals allow for the pick among so many `groupings`."""
    groups, rng = len(truth.names), settings.rng(NAME, name)
    facts: Facts = {"users": len(truth.labels), "groups": groups, "banded": bool(truth.edges)}
    subject = partial(Measurement, attack=NAME, subject=name)
    if groups < 2:
        return subject(
            metrics={"advantage": Metric(), "balanced_accuracy": Metric()}, facts=facts, doubt=TOO_FEW
        )
    chance = {"balanced_accuracy": Metric(value=1 / groups)}
    if not (found := confusions(guesser, truth, rng)):
        return subject(metrics={"advantage": Metric(value=0.0), **chance}, baseline=chance, facts=facts)
    means = {strategy: round(float(recalls(confusion).mean()), 6) for strategy, confusion in found.items()}
    further_gain = _learning_curve_gain(guesser, truth, means, rate, rng)
    strategies = {}
    for strategy, confusion in found.items():
        balanced = accuracy(recalls(confusion), truth.sizes, rng, choices=len(found) * groupings)
        strategies[strategy] = Strategy(metrics=metrics_of(balanced, groups, further_gain.get(strategy, 0)))
    if by_rate := strategies.pop("per_item_by_rate", None):
        if is_better := means["per_item_by_rate"] > means["per_item"]:
            found["per_item"], means["per_item"] = found["per_item_by_rate"], means["per_item_by_rate"]
        better = by_rate if is_better else strategies["per_item"]
        strategies["per_item"] = Strategy(metrics=better.metrics, facts={"by_rate": is_better})
    strongest = max(strategies, key=means.__getitem__)
    exposure = by_group(found[strongest], truth, rng)
    return subject(
        metrics=strategies[strongest].metrics,
        strategies=strategies,
        strongest=strongest,
        baseline=chance,
        facts=facts | {"sampled_share": rate} | {f"worst_{key}": fact for key, fact in exposure[0].items()},
        tables={} if settings.brief else {"groups": tuple(exposure)},
        doubt=TOO_FEW if truth.outside_commonest < MIN_SCORED else None,
    )


def _learning_curve_gain(
    guesser: AttributeGuesser,
    truth: GroupLabels,
    means: Mapping[str, float],
    rate: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Return the accuracy that each strategy might gain from as many labelled users as the trace has.

    Ours learn from half of the sample. Each doubling is taken to gain as much as the last two did on average.
    """
    fewer = confusions(guesser, truth, rng, training_share=0.25, repeats=3)
    gains = {strategy: means[strategy] - recalls(confusion).mean() for strategy, confusion in fewer.items()}
    return {strategy: max(gain, 0) / 2 * math.log2(2 / rate) for strategy, gain in gains.items()}


def _notes(truth: GroupLabels, seen: Observations, rate: float) -> Sequence[str]:
    notes = {
        "The guess from a whole history assumes that the observer can tie a user's queries together, by "
        "their connection or as the re-identification attack does.": bool(seen.reads),
        "A protected table still shows how many rows a user read.": len(seen.reads) > len(seen.tables),
        "The observer sees no table that could tell users apart.": not seen.reads and not seen.profile,
        f"The attribute is a number, and was cut into {len(truth.edges) + 1} bands from its lowest values to "
        "its highest.": bool(truth.edges),
        f"{truth.pooled_groups:,} rare groups were pooled into one.": truth.pooled_groups > 1,
        "A few users in very small groups were left out.": truth.left_out > 0,
        f"The attack ran on a random {rate:.2%} of the users, and on more from small groups. The upper end "
        "of its interval allows for what an attacker could learn from the rest.": rate < 1,
        "The longest histories were thinned at random.": seen.thinned,
    }
    return tuple(note for note, holds in notes.items() if holds)


def _by_events_seen(
    seen: Observations, truths: Mapping[str, GroupLabels], settings: Settings
) -> dict[str, tuple[Point, ...]]:
    """Return the accuracy of `history` when the attacker has seen only each user's first accesses."""
    names = [name for name, truth in truths.items() if len(truth.names) > 1]
    if not names or not seen.reads:
        return {}

    def points(first: int) -> list[Point]:
        history = seen.history(seen.tallies(first), settings.rng(NAME, "events seen", first), first)
        guesser, found = AttributeGuesser(partial(guess, None, history, {}), threaded=False), []
        for name in names:
            rng = settings.rng(NAME, name, first)
            confusion = confusions(guesser, truths[name], rng, repeats=3)["history"]
            found.append(Point(x=first, y=accuracy(recalls(confusion), truths[name].sizes, rng)))
        return found

    longest = max(np.quantile(reads, 0.75) for reads in seen.reads)
    firsts = [n for n in EVENTS_SEEN[:: 1 + (seen.users >= MANY_USERS)] if n <= max(longest, 1)]
    curves = zip(*thread_map(points, firsts, worthwhile=seen.is_large), strict=True)
    return dict(zip(names, curves, strict=True))
