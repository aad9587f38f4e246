"""The group that is easiest to recognise, and the people who are named with near certainty.

Each group is told apart from all other users by its log likelihood ratio against their mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from auditor.core.measurements import Metric
from auditor.stats.intervals import Floats, share_draws
from auditor.stats.roc import roc_estimates
from auditor.stats.worst_group import Estimate, Group, groups_of, worst_group
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE
from auditor.traces.attacks.sensitive_attribute.groups import GroupLabels
from auditor.traces.attacks.sensitive_attribute.scoring import CrossValidated, mean_recall
from auditor.traces.segments import Flags

_OF_GROUPS = "worst_group_advantage", "tpr_at_1pct_fpr"
NO_LEAK = {
    spec.name: float(spec.no_leak or 0) for spec in SENSITIVE_ATTRIBUTE.metrics if spec.name in _OF_GROUPS
}
FALSE_POSITIVE_RATE = NO_LEAK["tpr_at_1pct_fpr"]
RARE_GROUPS = "the rare groups together"


@dataclass(frozen=True)
class GroupExposure:
    """One group's estimate of each metric of `NO_LEAK`."""

    group: Group
    estimates: dict[str, Estimate]


def exposures(
    result: CrossValidated, truth: GroupLabels, rng: np.random.Generator, *, is_significant: bool
) -> list[GroupExposure]:
    """Return the figures of each group, and of the small ones pooled.

    An attacker whose training users showed no signal claims no certainty about anyone. Without that, the top
    1% of mere noise would keep sound traces of ordinary size from passing. Where the test users or the
    search show a signal that `is_significant`, the scores count in any case.
    """
    assert result.log_likelihoods is not None
    groups = groups_of(truth.labels, [RARE_GROUPS if name is None else name for name in truth.names])
    found, shares = [], truth.sizes / truth.sizes.sum()
    for label, group in enumerate(groups[: len(shares)]):
        others = np.where(np.arange(len(shares)) == label, 0, shares / (1 - shares[label]))
        ratios = result.log_likelihoods[..., label] - logsumexp(result.log_likelihoods, axis=-1, b=others)
        member = truth.labels == label
        certain = _true_positive_rate(ratios * (result.convinced | is_significant), member, rng)
        estimates = _advantage(ratios > 0, member, rng), certain
        found.append(GroupExposure(group, dict(zip(NO_LEAK, estimates, strict=True))))
    small = [each for each in found if not each.group.can_pass]
    return found + [GroupExposure(pool, _pooled(small)) for pool in groups[len(shares) :]]


def worst(found: Sequence[GroupExposure], metric: str, further_gain: float) -> tuple[Metric, Group]:
    """Return the worst group's figure, with an upper bound raised by what more labelled users might gain."""
    figure, group = worst_group([(each.group, each.estimates[metric]) for each in found])
    # A small group need not show that it is within the limit, unless it is seen to leak.
    small = [e.estimates[metric].metric(choices=len(found)) for e in found if not e.group.can_pass]
    high = max(m.high or 0 for m in (figure, *(m for m in small if (m.low or 0) > NO_LEAK[metric])))
    value, low = (max(bound or 0.0, 0.0) for bound in (figure.value, figure.low))
    return Metric(value=value, low=low, high=min(max(high, value) + further_gain, 1.0)), group


def _advantage(flagged: Flags, member: Flags, rng: np.random.Generator) -> Estimate:
    """Return the true-positive rate less the false-positive rate. `flagged` is repeats by users."""
    recalls = np.column_stack([flagged[:, member].mean(axis=1), 1 - flagged[:, ~member].mean(axis=1)])
    balanced = mean_recall(recalls, np.array([member.sum(), (~member).sum()]), rng)
    return Estimate(2 * balanced.value - 1, 2 * balanced.draws - 1)


def _true_positive_rate(scores: Floats, member: Flags, rng: np.random.Generator) -> Estimate:
    """Return the share of members above the score that 1% of the others reach, over all repeats."""
    repeats, members = len(scores), int(member.sum())
    # Rounding makes ties of scores that differ only in the order of a sum.
    rates = np.array([FALSE_POSITIVE_RATE])
    pooled = roc_estimates(np.round(scores, 4).ravel(), np.tile(member, repeats), rates, rng)[1]
    # Each user counts once, however many repeats scored them; and ties leave the draw of users as uncertain.
    bootstrap = np.clip(pooled.value + (pooled.draws - pooled.value) * repeats**0.5, 0, 1)
    binomial = share_draws(min(pooled.value, 1) * members, members, rng)
    return Estimate(pooled.value, max(bootstrap, binomial, key=lambda draws: float(draws.std())))


def _pooled(small: Sequence[GroupExposure]) -> dict[str, Estimate]:
    people = [each.group.people for each in small]
    return {
        metric: Estimate(
            float(np.average([each.estimates[metric].value for each in small], weights=people)),
            np.average([each.estimates[metric].draws for each in small], axis=0, weights=people),
        )
        for metric in NO_LEAK
    }
