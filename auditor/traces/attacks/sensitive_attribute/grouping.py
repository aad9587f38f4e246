"""Run all strategies against one way of grouping an attribute's values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from auditor.core.measurements import Metric, Strategy
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels
from auditor.traces.attacks.sensitive_attribute.scoring import (
    FEWER_REPEATS,
    CrossValidated,
    cross_validate,
    mean_recall,
    metrics_of,
)
from auditor.traces.attacks.sensitive_attribute.strategies import FeatureSource, Sources, Variant
from auditor.traces.attacks.sensitive_attribute.worst_off import NO_LEAK, GroupExposure, exposures, worst

MAIN_SHARE = 0.75
"""The report names one source of a leak if it gives this share of the advantage alone."""
GIVEN_AWAY = 0.9
"""From this advantage on, no further search or extrapolation can change what a reader concludes."""


class LearntShares(NamedTuple):
    """The shares of the trace that the attacker learnt from."""

    users: float
    features: float
    """Of the family of patterns that was cut most."""


@dataclass(frozen=True)
class GroupingResult:
    """What the strategies achieved against one grouping."""

    truth: GroupLabels
    strategies: dict[str, Strategy]
    strongest: str
    guesses: CrossValidated
    """Those of the strongest strategy."""
    exposures: dict[str, list[GroupExposure]]
    """For the strategy that uses everything, and for the strongest one if it beats chance."""
    further_gains: Mapping[str, float]
    """What more labelled users might add to each figure of the worst group."""

    @property
    def advantage(self) -> Metric:
        """That of the strongest strategy."""
        return self.strategies[self.strongest].metrics["advantage"]

    @property
    def main_source(self) -> str | None:
        """The best strategy with a single source, unless it takes several together to get most of the way."""
        gains = {name: each.metrics["advantage"].value or 0 for name, each in self.strategies.items()}
        best = max(
            gains.keys() & {*get_args(FeatureSource), "per_item"},
            key=lambda name: (gains[name], name),
            default=None,
        )
        return best if best and gains[best] >= MAIN_SHARE * gains[self.strongest] else None


def is_given_away(sources: Sources, truth: GroupLabels, rng: np.random.Generator) -> bool:
    """Tell whether the static rows alone name the group, as the attribute's own table does."""
    results = cross_validate(None, {"profile": sources["profile"]}, truth, rng, repeats=1).values()
    return any(_is_certain(result, truth) for result in results)


def attack_grouping(
    counts: Matrix | None,
    sources: Sources,
    truth: GroupLabels,
    learnt: LearntShares,
    choices: int,
    rng: np.random.Generator,
) -> GroupingResult | None:
    """Return the strategies' figures, or None if they have nothing to go on.

    `choices` counts the groupings of which the worst is reported.
    """
    if not (found := cross_validate(counts, sources, truth, rng)):
        return None
    best: dict[str, Variant] = {}
    for variant in found:
        rivals = best.get(variant.strategy, variant), variant
        best[variant.strategy] = max(rivals, key=lambda each: found[each].balanced_accuracy)
    strongest = max(best.values(), key=lambda each: found[each].balanced_accuracy)
    # An attacker may learn from as many users as the trace has, and ours from half of the sample. Each
    # doubling on the way is taken to gain as much as the last two did on average.
    fewer, extrapolation = found, math.log2(2 / learnt.users) / 2
    # Features that were left out may each tell as much as those learnt. Only a sure gain is multiplied.
    unlearnt = 1 / learnt.features - 1
    if not _is_certain(found[strongest], truth):
        fewer = cross_validate(counts, sources, truth, rng, training_share=0.25, repeats=FEWER_REPEATS)
    strategies = {}
    for name, variant in best.items():
        balanced = mean_recall(found[variant].recalls, truth.sizes, rng).metric(choices=len(found) * choices)
        gain = max(found[variant].balanced_accuracy - fewer[variant].balanced_accuracy, 0) * extrapolation
        gain += max((balanced.low or 0) - 1 / len(truth.names), 0) * unlearnt
        facts = {} if variant.by_rate is None else {"by_rate": variant.by_rate}
        strategies[name] = Strategy(metrics=metrics_of(balanced, len(truth.names), gain), facts={**facts})
    beats_chance = (strategies[strongest.strategy].metrics["advantage"].low or 0) > 0
    is_significant = beats_chance or bool(sources.get("patterns"))
    fullest = list(found)[-1]
    exposed = {
        variant.strategy: exposures(found[variant], truth, rng, is_significant=is_significant)
        for variant in dict.fromkeys([fullest, strongest] if beats_chance else [fullest])
        if found[variant].log_likelihoods is not None
    }
    gains = dict.fromkeys(NO_LEAK, 0.0)
    if fullest.strategy in exposed and fewer is not found:
        both = exposed[fullest.strategy], exposures(fewer[fullest], truth, rng, is_significant=is_significant)
        for metric, chance in NO_LEAK.items():
            now, before = (worst(each, metric, 0)[0] for each in both)
            gains[metric] = max((now.value or 0) - (before.value or 0), 0) * extrapolation
            gains[metric] += max((now.low or 0) - chance, 0) * unlearnt
    return GroupingResult(truth, strategies, strongest.strategy, found[strongest], exposed, gains)


def _is_certain(result: CrossValidated, truth: GroupLabels) -> bool:
    return 1 - result.balanced_accuracy <= (1 - GIVEN_AWAY) * (1 - 1 / len(truth.names))
