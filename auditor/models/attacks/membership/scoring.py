"""From one strategy's scores to its figures: by person, for everyone and for each group, net of drift."""

from dataclasses import dataclass

import numpy as np

from auditor.core.measurements import Metric
from auditor.models.attacks.membership.drift import control_auc, corrected_estimates
from auditor.models.attacks.membership.strategies import Scores
from auditor.models.candidates.record import Candidates, Mask
from auditor.stats.intervals import TAIL, Floats
from auditor.stats.roc import roc_estimates
from auditor.stats.worst_group import Estimate, Group

CONFIDENT_ODDS = 4
"""With equally many members and others to choose from, four in five of those named are then members."""
ALARMS = (0, 2, 10, 50)
"""The thresholds that are tried, as the number of non-members above them."""


@dataclass(frozen=True)
class GroupRoc:
    """How well a strategy tells one group's members from its non-members."""

    group: Group
    auc: Estimate
    hit_rates: list[Estimate]
    drift: float
    """The AUC that the files' difference alone gives, or NaN where none shows."""


def group_roc(
    people: Candidates, group: Group, scores: Scores, rates: Floats, rng: np.random.Generator
) -> GroupRoc:
    """Score each person of the group once, on all the rows that they have in it."""
    values, control, member, weights = _by_person(people, group, scores)
    drift = np.nan if control is None else control_auc(control, member, weights)
    if control is None or np.isnan(drift):
        estimates = roc_estimates(values, member, rates, rng, weights=weights)
    else:
        estimates = corrected_estimates(values, control, member, weights, rates, rng)
    # Where people both teach and are scored, each pair of them counts twice. That can double the variance
    # for everyone, and adds less for a group, whose people are a smaller part of the teachers.
    spread = np.sqrt(1 + len(group.rows) / len(people)) if scores.cross_fitted else 1
    auc, *hit_rates = (
        Estimate(e.value, (e.value + spread * (e.draws - e.value)).clip(0, 1)) for e in estimates
    )
    return GroupRoc(group, auc, hit_rates, drift)


def confident_finds(people: Candidates, scores: Scores, choices: int) -> Metric:
    """Return how many members stand out so clearly that they can be named with confidence, or 0.

    Above some threshold, members must be `CONFIDENT_ODDS` times as common as non-members, by an exact
    binomial test that allows for trying several thresholds and `choices` strategies.

    A small holdout cannot show such odds for a few dozen people. Members who score above all of it, in
    numbers that chance does not explain, then make an upper bound.
    People with several rows are also scored by their highest row, which the others would drown.
    """
    from scipy.stats import binom

    poolings = {False, len(np.unique(people.persons)) < len(people)}
    pooled = {highest: _by_person(people, people.groups[0], scores, highest=highest) for highest in poolings}

    def found(highest: bool, alarms: int, *, proven: bool) -> int:
        values, control, member, weights = pooled[highest]
        if alarms >= (~member).sum():
            return 0
        hits, by_drift = (
            member & (own is not None and own > np.sort(own[~member])[-1 - alarms])
            for own in (values, control)
        )
        # Each further row is another chance of a high score.
        ratio = max(side.sum() / (~side).sum() for side in (member, people.member if highest else member))
        odds = CONFIDENT_ODDS * ratio if proven else max(ratio, CONFIDENT_ODDS)
        chance = binom.sf(hits.sum() - 1, hits.sum() + alarms, odds / (1 + odds))
        clear = chance < TAIL / (choices * len(ALARMS) * len(pooled))
        return round(weights[hits].sum()) if clear and hits.sum() > CONFIDENT_ODDS * by_drift.sum() else 0

    count = max(found(highest, alarms, proven=True) for highest in pooled for alarms in ALARMS)
    unproven = 0 if count else max(found(highest, 0, proven=False) for highest in pooled)
    return Metric(value=0, low=0, high=unproven) if unproven else Metric(value=count)


def _by_person(
    people: Candidates, group: Group, scores: Scores, *, highest: bool = False
) -> tuple[Floats, Floats | None, Mask, Floats]:
    """Return for each person of the group: their score, their control's, their side and their weight."""
    rows = group.rows
    _, first, person, counts = np.unique(
        people.persons[rows], return_index=True, return_inverse=True, return_counts=True
    )

    def total(values: Floats) -> Floats:
        if highest:
            return np.asarray(values[rows][np.lexsort((values[rows], person))][counts.cumsum() - 1])
        # Dividing by the root keeps a person with many rows from standing out by that alone.
        return np.asarray(np.bincount(person, values[rows] - values[rows].mean()) / np.sqrt(counts))

    control = None if scores.control is None else total(scores.control)
    return total(scores.values), control, people.member[rows[first]], people.weights[rows[first]]
