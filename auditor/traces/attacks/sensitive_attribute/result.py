"""Make the measurement of one attribute from what the strategies achieved."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric, Metrics
from auditor.stats.intervals import MIN_SCORED
from auditor.stats.worst_group import MIN_TO_NAME, MIN_TO_PASS, Group
from auditor.traces.attacks.sensitive_attribute.families import MAX_PAIRED
from auditor.traces.attacks.sensitive_attribute.grouping import GroupingResult
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.scoring import by_group
from auditor.traces.attacks.sensitive_attribute.worst_off import NO_LEAK, GroupExposure, worst
from auditor.traces.segments import Flags

NAME = "sensitive_attribute"
FEW_THINNED = 0.02
"""So small a share of a group, or two people, cannot take it past a built-in limit."""
TOO_FEW = (
    f"Fewer than {MIN_SCORED} users are in a group that is not the commonest and is large enough to learn. "
    "A trace with more users, or an attribute with fewer groups, would decide it."
)
TOO_MANY_PAIRS = (
    "Queries hold too many pairs of rows to try them all. A trace of a shorter period, or fewer open tables, "
    "would decide it."
)
STOPPED_EARLY = (
    "The leak was clear from a share of the trace, so the rest was not searched and it may be larger. "
    "A trace of a shorter period would be searched in full."
)
ROTATED_ROWS = (
    "An observer may match the rows of one secret with those of the next, and only raw values show what that "
    "reveals. Record the raw ids (`values: raw`), or protect the table."
)
MATCHED_PERIODS = "The interval allows for an observer who matches the rows of one secret with the next's."


def attribute_measurement(
    name: str,
    results: Sequence[GroupingResult],
    rare: Sequence[GroupExposure],
    pairs: Sequence[str],
    rate: float,
    rng: np.random.Generator,
    *,
    brief: bool,
) -> Measurement:
    """Report the first grouping, which is the most exposed, with the worst group of any grouping."""
    first, *others = results
    elsewhere = [*rare, *(each for other in others for found in other.exposures.values() for each in found)]
    strategies, figures = dict(first.strategies), dict[str, tuple[Metric, Group]]()
    for strategy, found in first.exposures.items():
        gains = {metric: max(result.further_gains[metric] for result in results) for metric in NO_LEAK}
        own = {metric: worst([*found, *elsewhere], metric, gain) for metric, gain in gains.items()}
        metrics = strategies[strategy].metrics | {metric: figure for metric, (figure, _) in own.items()}
        strategies[strategy] = strategies[strategy].model_copy(update={"metrics": metrics})
        figures = {m: max(figures.get(m, own[m]), own[m], key=lambda pair: pair[0].value or 0) for m in own}
        elsewhere = []  # they belong to the strategy that uses everything, which comes first
    groups = by_group(first.guesses, first.truth, rng)
    facts = _facts(first.truth) | {f"worst_{key}": fact for key, fact in groups[0].items()}
    facts |= {"sampled_share": rate, "source": first.main_source}
    facts |= {"pair": pairs[0] if pairs and not first.main_source else None}
    for metric, (_, group) in figures.items():
        facts |= {f"{metric}_of": group.name if group.people >= MIN_TO_NAME else None}
        facts |= {f"{metric}_people": group.people}
    worst_off = _no_leak() | {metric: figure for metric, (figure, _) in figures.items()}
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=first.strategies[first.strongest].metrics | worst_off,
        strategies=strategies,
        strongest=first.strongest,
        baseline=_chance(first.truth),
        facts=facts,
        tables={} if brief else {"groups": tuple(groups)},
        doubt=TOO_FEW if first.truth.outside_commonest < MIN_SCORED else None,
    )


def nothing_to_go_on(
    name: str, truth: GroupLabels, basis: Literal["measured", "by_construction", "verified"]
) -> Measurement:
    """Return the figures of chance, for an observer to whom no two users have anything telling in common."""
    metrics = {"advantage": Metric(value=0.0), **_chance(truth), **_no_leak()}
    return Measurement(
        attack=NAME, subject=name, metrics=metrics, baseline=_chance(truth), facts=_facts(truth), basis=basis
    )


def too_few_users(name: str, truth: GroupLabels) -> Measurement:
    """Return undefined figures, for an attribute with fewer than two groups to tell apart."""
    metrics = dict.fromkeys(("advantage", "balanced_accuracy", *NO_LEAK), Metric())
    return Measurement(attack=NAME, subject=name, metrics=metrics, facts=_facts(truth), doubt=TOO_FEW)


def with_notes(
    measurement: Measurement, truth: GroupLabels, seen: ObservedUsers, rate: float, unsearched: str | None
) -> Measurement:
    """Add what was assumed or sampled, and what was not seen. `unsearched` says what the search left out."""
    small = int(np.sum(truth.sizes < MIN_TO_PASS))
    notes = {
        "The observer is assumed to tie a user's queries together, by their connection or as the "
        "re-identification attack does.": bool(measurement.strategies.keys() - {"profile"}),
        "A protected table still shows how many rows each query read, and when.": seen.has_hidden_rows,
        f"The attribute is a number, and was cut into {len(truth.edges) + 1} bands from its lowest values to "
        "its highest.": bool(truth.edges),
        f"{truth.pooled_groups:,} rare groups were pooled into one.": truth.pooled_groups > 1,
        "A few users in very small groups were left out of the average.": truth.left_out > 0,
        f"A group under {MIN_TO_PASS} people can breach a rule, but is too small to pass alone. Such groups "
        "were also judged together.": small > 1 and bool(measurement.strategies),
        f"The attack ran on a random {rate:.2%} of the users, and on more from small groups. The upper end "
        "of its interval allows for what an attacker could learn from the rest.": rate < 1,
    }
    update = {
        "notes": tuple(n for n, holds in notes.items() if holds),
        "incomplete": _incomplete(truth, seen) or unsearched,
    }
    return measurement.model_copy(update=update)


def with_ceiling(own: Measurement, ceiling: Measurement) -> Measurement:
    """Raise the upper ends of the figures to those of the same attack on rows that never rotate."""
    metrics, strategies = dict(own.metrics), dict(own.strategies)
    for name in ("advantage", "balanced_accuracy", *NO_LEAK):
        figure, high = metrics[name], ceiling.metrics[name].high or 0
        if figure.value is not None and high > (figure.high or figure.value):
            metrics[name] = figure.model_copy(update={"low": figure.low or 0.0, "high": high})
    if own.strongest:
        judged = {name: metrics[name] for name in (*strategies[own.strongest].metrics, *NO_LEAK)}
        strategies[own.strongest] = strategies[own.strongest].model_copy(update={"metrics": judged})
    update = {"metrics": metrics, "strategies": strategies, "notes": (*own.notes, MATCHED_PERIODS)}
    return own.model_copy(update=update | {"incomplete": own.incomplete or ceiling.incomplete})


def _incomplete(truth: GroupLabels, seen: ObservedUsers) -> str | None:
    # The full search reads the whole histories of every other table.
    if uncounted := [name for name in seen.uncounted if name not in seen.queries.accesses]:
        return (
            f"Users read too many distinct rows of “{uncounted[0]}” to count them all, so a single "
            "telling read could have been missed. A trace of a shorter period would decide it."
        )
    if max(len(seen.queries.accesses), len(seen.profile_rows), len(seen.activity.sizes)) > MAX_PAIRED:
        return (
            f"Only the first {MAX_PAIRED} open tables of each role, and as many that vary in their reads, "
            "were tried in pairs. Protecting and padding the others would decide it."
        )
    if _affects_a_group(seen.has_more_profiles, truth):
        return (
            "Users' static rows change too often to try all their combinations. Giving the tables that "
            "change the role `dynamic` would decide it."
        )
    if _affects_a_group(seen.oversized, truth):
        return (
            "Some users' histories are too long to hold even one of them in memory. A trace of a shorter "
            "period would decide it."
        )
    return None


def _affects_a_group(flagged: Flags, truth: GroupLabels) -> bool:
    """Tell whether enough of some group's users are flagged to take it past a limit."""
    counts = np.bincount(truth.labels, flagged[truth.users], len(truth.names))
    return bool(np.any(counts > np.maximum(FEW_THINNED * truth.sizes, 2)))


def _facts(truth: GroupLabels) -> Facts:
    return {"users": len(truth.labels), "groups": len(truth.names), "banded": bool(truth.edges)}


def _chance(truth: GroupLabels) -> Metrics:
    return {"balanced_accuracy": Metric(value=1 / max(len(truth.names), 1))}


def _no_leak() -> Metrics:
    return {metric: Metric(value=figure) for metric, figure in NO_LEAK.items()}
