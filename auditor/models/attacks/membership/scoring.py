"""From one strategy's scores to its figures: by person, for everyone and for each group, net of drift."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.membership.drift import control_auc, corrected_estimates
from auditor.models.attacks.membership.strategies import Scores
from auditor.models.candidates.record import Candidates
from auditor.stats.intervals import Floats
from auditor.stats.roc import roc_estimates
from auditor.stats.worst_group import Estimate, Group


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
    _, first, person, counts = np.unique(
        people.persons[group.rows], return_index=True, return_inverse=True, return_counts=True
    )
    member, weights = people.member[group.rows[first]], people.weights[group.rows[first]]

    def by_person(values: Floats) -> Floats:
        # Dividing by the root keeps a person with many rows from standing out by that alone.
        own = values[group.rows]
        return np.asarray(np.bincount(person, own - own.mean()) / np.sqrt(counts))

    values, control = by_person(scores.values), None if scores.control is None else by_person(scores.control)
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
