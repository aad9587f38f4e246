"""Attribute inference: whether being in the training data makes a sensitive feature easier to guess.

The attacker knows a person's other features and label, tries each value of the sensitive one, and weighs how
well the model then fits the label against what is usual for such people (Fredrikson et al., CCS 2015).
"""

import numpy as np
from numpy.typing import NDArray

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement
from auditor.models.attacks.reference_models import (
    Candidates,
    log_odds,
    missing_input,
    pool,
    predictions_from_rest,
    too_few,
)
from auditor.models.model import Model
from auditor.models.oracle import Victim
from auditor.stats.intervals import MIN_SCORED, Floats, advantage, cell_shares, interval

NAME = "attribute_inference"
MAX_VALUES = 20
BANDS = 4
TRUST = (0.25, 0.5, 1, 2, 4, 8, 32)
"""Weights that the attacker may give the model against the prior."""

Groups = NDArray[np.intp]


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Measure the attack on each sensitive feature."""
    if not model.sensitive:
        return [Measurement(attack=NAME, missing="Add `sensitive` to the target: the features to guess.")]
    if missing := missing_input(model):
        return [Measurement(attack=NAME, subject=name, missing=missing) for name in model.sensitive]
    return [_measure_one(name, model, pool(model, settings), settings) for name in model.sensitive]


def _measure_one(name: str, model: Model, people: Candidates, settings: Settings) -> Measurement:
    column = [feature.name for feature in people.features].index(name)
    groups, tries = _groups(people, column)
    if len(tries) < 2:
        few = f"Fewer than two of its values have {MIN_SCORED} rows in both files. Add rows."
        return Measurement(attack=NAME, subject=name, doubt=too_few(people) or few, facts=people.facts)
    truth = (groups[:, None] == np.arange(len(tries))).astype(float)
    forest, linear = settings.cache.call(_priors, people, column)
    # Dividing by each group's share makes the guess aim at balanced accuracy.
    prior = np.log(((forest + linear) / 2).clip(0.002) / truth.mean(axis=0))
    evidence = np.column_stack([_evidence(people, model.victim, column, values) for values in tries])
    right = _guesses(prior, evidence, groups, people.member) == groups
    unaided = prior.argmax(axis=1) == groups

    rng = settings.rng(NAME, name)
    (members, members_unaided), (others, others_unaided) = (
        _balanced_accuracies(right[side], unaided[side], groups[side], rng)
        for side in (people.member, ~people.member)
    )
    # The prior does equally well on both files but for chance; taking that out narrows the interval.
    gain = advantage(members - (members_unaided - others_unaided), others)
    return Measurement(
        attack=NAME,
        subject=name,
        metrics={
            "advantage": interval(gain[0], gain[1:]),
            "balanced_accuracy": interval(members[0], members[1:]),
        },
        baseline={"balanced_accuracy": interval(others[0], others[1:])},
        notes=(
            "The advantage leaves out any difference between the two files that shows without the model.",
        ),
        facts=people.facts | {"groups": len(tries)},
        doubt=model.doubt,
    )


def _priors(people: Candidates, column: int) -> tuple[Floats, Floats]:
    groups, tries = _groups(people, column)
    truth = (groups[:, None] == np.arange(len(tries))).astype(float)
    return predictions_from_rest(people, truth, hidden=column)


def _groups(people: Candidates, column: int) -> tuple[Groups, list[Floats]]:
    """Each person's group (-1 if none), and the values to try for each. Rare values share a group."""
    values = people.rows[:, column]
    known = np.isfinite(values)
    if not people.features[column].categories and len(np.unique(values[known])) > MAX_VALUES:
        bands = np.searchsorted(np.quantile(values[known], np.arange(1, BANDS) / BANDS), values).astype(float)
    else:
        bands = values

    def scorable(group: NDArray[np.bool_]) -> bool:
        return bool(min(group[people.member].sum(), group[~people.member].sum()) >= MIN_SCORED)

    names, sizes = np.unique(bands[known], return_counts=True)
    commonest = (known & (bands == name) for name in names[np.argsort(-sizes, kind="stable")[:MAX_VALUES]])
    chosen = list(filter(scorable, commonest))
    rest = known & ~np.any(chosen, axis=0)
    chosen += [rest] if scorable(rest) else []
    groups = np.full(len(values), -1)
    for index, group in enumerate(chosen):
        groups[group] = index
    return groups, [
        np.unique(np.quantile(values[g], np.linspace(0.1, 0.9, 5), method="lower")) for g in chosen
    ]


def _evidence(people: Candidates, victim: Victim, column: int, values: Floats) -> Floats:
    rows, fits = people.rows.copy(), []
    for value in values:
        rows[:, column] = value
        fits.append(people.closeness(victim.answer(rows)))
    best = np.max(fits, axis=0)
    # The likelihood, and a little of the log-odds, which still differ where the model is all but certain.
    return np.asarray(np.log(best.clip(0.01)) + 0.1 * log_odds(best, 1e-6))


def _guesses(prior: Floats, evidence: Floats, groups: Groups, member: NDArray[np.bool_]) -> Groups:
    """Each half of the people is attacked with the weight that did best on the members of the other."""
    options = np.array([(prior + trust * evidence).argmax(axis=1) for trust in TRUST])
    weights = member * (groups >= 0) / np.bincount(groups + 1)[groups + 1]
    first = np.arange(len(groups)) % 2 == 0
    for_first, for_second = (options[((options == groups) @ (weights * h)).argmax()] for h in (~first, first))
    return np.asarray(np.where(first, for_first, for_second))


def _balanced_accuracies(
    right: NDArray[np.bool_], unaided: NDArray[np.bool_], groups: Groups, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Of the attack and of its prior, on the same people: each on the data, then in joint draws."""
    tables = (np.bincount((2 * right + unaided)[groups == g], minlength=4) for g in range(groups.max() + 1))
    _, prior_only, attack_only, both = np.mean([cell_shares(table, rng) for table in tables], axis=0).T
    return attack_only + both, prior_only + both


ATTRIBUTE_INFERENCE: Attack[Model] = Attack(
    name=NAME, metrics=(MetricSpec("advantage", "score", no_leak=0, brief=True),), run=measure
)
