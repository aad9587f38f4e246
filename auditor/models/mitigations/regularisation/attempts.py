"""Decide which few of the ranked recipes are fitted in full and attacked, and in which order."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from auditor.core.report import Finding
from auditor.models.mitigations.regularisation.selection import Rung, TrainingSet, label_groups

USUAL_LIMITS = {"auc": 0.6, "worst_group_auc": 0.65}
"""The default policy's. They are aimed at where no rule on membership says otherwise."""
AIMS = (0.75, 0.4, 0.1)
"""The leak that each attempt aims at, as a share of what would pass. They are few: each costs an attack."""
MARGIN_WORTH = 0.02
"""The quality that is given for a leak of nothing in place of one at the limit: what `default` lets go.

A pass then has a margin wherever one is cheap, for other seeds and for groups that the search does not see.
The leak is squared, as a margin is worth most near the limit.
"""
MAX_TOO_COSTLY = 5
"""A rung that loses too much costs a fit and no attack. This is enough to try each family, and one again."""
INTERVAL_ERRORS = 2.5
"""The audit's intervals reach about this many standard errors, to allow for the best of its strategies."""
MIN_ROOM = 0.3
"""Of a rule's range above chance. Where the interval leaves less, aiming lower would only cost quality."""


def allowed_excess_auc(
    findings: Sequence[Finding], data: TrainingSet, *, holdout_rows: int
) -> dict[str, float]:
    """Return how far above 0.5 each AUC may lie, if its whole interval is to be within the rule's limit."""
    rules = [check.rule for finding in findings for check in finding.checks]
    limits = {rule.metric: rule.limit for rule in rules if rule.metric in USUAL_LIMITS} or USUAL_LIMITS
    members = len(data.labels)
    variance = (1 / members + 1 / holdout_rows) / 12  # of an AUC near 0.5
    shares = {"auc": 1, "worst_group_auc": np.bincount(label_groups(data)).min() / members}
    return {
        metric: max(
            limit - 0.5 - INTERVAL_ERRORS * (variance / shares[metric]) ** 0.5, MIN_ROOM * (limit - 0.5), 1e-3
        )
        for metric, limit in limits.items()
    }


def order_of_attempts(
    own: Sequence[Rung],
    others: Callable[[], Sequence[Rung]],
    room: Mapping[str, float],
    spare_quality: Callable[[Rung], float],
) -> Iterator[Rung]:
    """Yield a rung for each of `AIMS`, on the premise that those before it did not pass.

    The rungs of `others` than the model's `own` family are ranked only once that has none left to offer.
    `spare_quality` fits a rung, and is negative if it loses more than the policy allows. The first of
    those comes last.
    """

    def leak(rung: Rung) -> float:
        """Return the rung's greatest leak, as a share of what would pass."""
        aucs = {"auc": rung.auc, "worst_group_auc": rung.worst_group_auc}
        return max((aucs[metric] - 0.5) / own for metric, own in room.items())

    failed: list[Rung] = []
    too_costly: list[Rung] = []
    lowest_quality: dict[str, float] = {}  # by estimator: estimates for two are too rough to compare

    def promising(rungs: Sequence[Rung], most_leak: float) -> list[Rung]:
        """Return those that seem affordable, and safer than their family's failures."""
        return [
            rung
            for rung in rungs
            if leak(rung) <= most_leak
            and rung.quality >= lowest_quality.get(rung.recipe.estimator, -np.inf)
            # Of two that seem to leak alike, the one that has learnt less is the safer.
            and all(
                (leak(rung), rung.quality) < (leak(each), each.quality)
                for each in failed
                if each.recipe.estimator == rung.recipe.estimator
            )
            and rung not in too_costly
        ]

    while len(failed) < len(AIMS) and len(too_costly) < MAX_TOO_COSTLY:
        # Where nothing affordable is likely to pass, the attack gets to say how near the safest comes.
        pool = promising(own, 1) or promising(others(), 1) or promising([*own, *others()], np.inf)
        if not pool:
            break
        bound = max(AIMS[len(failed)], min(map(leak, pool)))
        within = (rung for rung in pool if leak(rung) <= bound)
        chosen = max(within, key=lambda rung: rung.quality - MARGIN_WORTH * max(leak(rung), 0) ** 2)
        lowest_quality[chosen.recipe.estimator] = chosen.quality - spare_quality(chosen)
        if spare_quality(chosen) < 0:
            too_costly.append(chosen)
        else:
            yield chosen
            failed.append(chosen)
    yield from too_costly[:1]
