"""Attribute inference: whether being in the training data makes a sensitive feature easier to guess."""

import numpy as np

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement
from auditor.models.attacks.attribute_inference.guessing import right_guesses
from auditor.models.attacks.attribute_inference.question import Question, question_about
from auditor.models.attacks.membership.file_checks import memorised_holdout
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.pool import candidates_of, missing_input
from auditor.models.candidates.record import Candidates
from auditor.models.candidates.summary import group_facts, notes_on, size_facts, unmatched_group
from auditor.models.model import Model
from auditor.stats.intervals import JEFFREYS, MIN_SCORED, Floats, advantage, interval
from auditor.stats.roc import cell_draws
from auditor.stats.worst_group import Estimate, worst_group

NAME = "attribute_inference"
MIN_ERRORS = 0.25
"""A group's gain is a share of at least this error rate, since noise swamps a share of very few errors."""


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Measure the attack on each sensitive feature."""
    if not model.sensitive:
        return [Measurement(attack=NAME, missing="Add `sensitive` to the target: the features to guess.")]
    if missing := missing_input(model):
        return [Measurement(attack=NAME, subject=name, missing=missing) for name in model.sensitive]
    return [_measure_one(name, model, settings) for name in model.sensitive]


def _measure_one(name: str, model: Model, settings: Settings) -> Measurement:
    everyone, allowance = (
        candidates_of(model, settings),
        model.allowance.attribute_inference // len(model.sensitive),
    )
    question = None if everyone.too_few else settings.cache.call(question_about, everyone, name, allowance)
    if question is None:
        few = f"Fewer than two of its values have {MIN_SCORED} people to score in both files. Add rows."
        return Measurement(
            attack=NAME, subject=name, doubt=everyone.too_few or few, facts=size_facts(everyone)
        )
    people, truth, rng = question.people, question.truth, settings.rng(NAME, name)
    right, control = right_guesses(model, question, settings)
    outcomes, weights = 2 * right + control, people.weights / np.bincount(people.persons)[people.persons]

    value = 2 * (truth + 1) + people.member
    balanced = weights / np.bincount(value, weights)[value]
    members, others, gain = _accuracies(people, np.flatnonzero(truth >= 0), outcomes, balanced, rng)
    overall = advantage(others + gain, others)
    estimates = [(people.groups[0], Estimate(float(np.nan_to_num(overall[0])), overall[1:]))]
    for group in people.groups[1:]:
        if 0 < people.member[rows := group.rows[truth[group.rows] >= 0]].sum() < len(rows):
            _, usual, gain = _accuracies(people, rows, outcomes, weights, rng)
            own = (gain / np.maximum(1 - usual, MIN_ERRORS)).clip(0, 1)
            estimates.append((group, Estimate(own[0], own[1:])))
    worst, group = worst_group(estimates, no_leak=0)
    return Measurement(
        attack=NAME,
        subject=name,
        metrics={
            "advantage": interval(overall[0], overall[1:]),
            "worst_group_advantage": worst,
            "balanced_accuracy": interval(members[0], members[1:]),
        },
        baseline={"balanced_accuracy": interval(others[0], others[1:])},
        notes=(*notes_on(people), *_repeats_note(question)),
        facts=size_facts(people) | {"groups": len(question.tries)} | group_facts(people, group),
        doubt=model.doubt,
        incomplete=people.incomplete or unmatched_group(people) or memorised_holdout(model, settings),
    )


def _repeats_note(question: Question) -> list[str]:
    names = ", ".join(f"'{question.people.features[at].name}'" for at in question.hidden[1:])
    return [f"Features that all but repeat this one were hidden from the attacker too: {names}."] * bool(
        names
    )


def _accuracies(
    people: Candidates, rows: Codes, outcomes: Codes, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return the share of right guesses for members and for others, and the gap that the model makes.

    The gap is a difference in differences: any gap that the stand-ins show, by drift or chance, is taken out.
    Each figure is on the data first, then in draws. An outcome is 2 for a right guess through the victim,
    plus 1 for one through the stand-in.
    """
    sides = []
    for side in (rows[people.member[rows]], rows[~people.member[rows]]):
        units, unit = np.unique(4 * people.persons[side] + outcomes[side], return_inverse=True)
        cells, totals = units % 4, np.bincount(unit, weights[side]).astype(float)
        counts = np.vstack(
            [np.bincount(cells, totals, 4), cell_draws(cells, totals, np.full(4, JEFFREYS), rng)]
        )
        _, control_only, attack_only, both = (counts / counts.sum(axis=1, keepdims=True)).T
        sides.append((attack_only + both, attack_only - control_only))
    (members, members_lead), (others, others_lead) = sides
    return members, others, members_lead - others_lead


ATTRIBUTE_INFERENCE: Attack[Model] = Attack(
    name=NAME,
    metrics=(
        MetricSpec("advantage", "score", no_leak=0, brief=True),
        MetricSpec("worst_group_advantage", "score", no_leak=0, brief=True),
    ),
    run=measure,
)
