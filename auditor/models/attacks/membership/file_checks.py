"""Signs that the two files are not what the attack takes them for, so that no leak would show."""

from collections.abc import Sequence

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.membership.scoring import GroupRoc
from auditor.models.attacks.membership.surroundings import altered_copies, find_neighbours
from auditor.models.attacks.reference_models import shadow_models
from auditor.models.candidates.margins import likelihood, margins
from auditor.models.candidates.persons import clumped
from auditor.models.candidates.pool import answers_of, candidates_of
from auditor.models.candidates.record import Candidates
from auditor.models.model import Model
from auditor.models.oracle import Answers
from auditor.models.recipes.fitting import FittedModels, RawAnswers, fit_models
from auditor.models.recipes.recipe import linear_recipe, recipe_for
from auditor.stats.intervals import Floats

MAX_DRIFT = 0.3
"""Where drift alone moves an AUC further than this from 0.5, the files overlap too little to show a leak."""
LARGE_DRIFT = 0.08
"""A smaller correction could hardly turn a breach of the built-in limits into a pass."""
MIN_LEAD = 0.1
"""The share of a plain model's error on the holdout that the victim must avoid to be suspected."""
MIN_LEAD_LOST = 0.2
"""The share of that lead which it must lose on slightly altered rows."""
SIGNIFICANT = 4
MAX_TAUGHT = 10_000


def memorised_holdout(model: Model, settings: Settings) -> str | None:
    """Say so if the model seems to have been trained on the holdout too, as after a final fit on all rows.

    It then beats a plain model on the holdout, but only at those rows. A better model also leads nearby.
    """
    people = candidates_of(model, settings)
    others, reference = ~people.member, settings.cache.call(_plain_model, people)
    own = _errors(people, settings.cache.call(answers_of, model.bare, people))[others]
    usual = _plain_errors(people, reference.answers[0])[others]
    if (lead := usual - own).mean() <= MIN_LEAD * usual.mean():
        return None
    copies = np.split(settings.cache.call(altered_copies, people, 0), 2)
    nearby = np.mean([_errors(people, model.bare.answer(rows)) for rows in copies], axis=0)[others]
    rise = np.mean([_plain_errors(people, reference.ask(rows)[0]) for rows in copies], axis=0)[others] - usual
    lost = nearby - own - rise
    # Where altering a row costs any model more than that lead, the comparison says nothing.
    least = max(MIN_LEAD_LOST * lead.mean(), SIGNIFICANT * lost.std() / np.sqrt(len(lost)))
    if rise.mean() > lead.mean() / 2 or lost.mean() <= least:
        return None
    return (
        "The model fits the holdout rows far better than rows next to them, as if it had been trained on "
        "them too, which hides any leak. Give a holdout of people that this very model never saw."
    )


def _plain_model(people: Candidates) -> FittedModels:
    """Fit a linear model and small boosted trees on members, and return the better on the holdout."""
    trees = recipe_for("lightgbm.LGBM", people.classes > 0, n_estimators=60, num_leaves=16)
    taught = people.member & (people.member.cumsum() <= MAX_TAUGHT)
    models = (
        fit_models(recipe, people, taught[None], "plain")
        for recipe in (linear_recipe(people.classes > 0), trees)
    )
    return min(models, key=lambda each: _plain_errors(people, each.answers[0])[~people.member].mean())


def _plain_errors(people: Candidates, raw: RawAnswers) -> Floats:
    return _errors(people, Answers(raw.argmax(axis=1) if people.classes else raw[:, 0].astype(float)))


def _errors(people: Candidates, answers: Answers) -> Floats:
    """Return whether each label is wrong, or for a regressor the error, held below 1."""
    return (
        np.asarray(answers.predictions != people.labels, float)
        if people.classes
        else 1 - likelihood(people, margins(people, answers))
    )


def uncorrectable_drift(model: Model, rocs: Sequence[GroupRoc], settings: Settings) -> str | None:
    """Say why the correction for drift may hide a leak, if it may."""
    if any(abs(roc.drift - 0.5) > MAX_DRIFT for roc in rocs if roc.group.can_pass):
        return (
            "The training and holdout rows differ so much that even a model that saw neither tells them "
            "apart, which can hide a leak. Give a holdout of other people from the same source and period, "
            "and the training rows as they were before any oversampling."
        )
    # A stand-in that saw a near-copy of a person remembers them, and that would pass for drift.
    for group in dict.fromkeys(roc.group for roc in rocs if roc.drift - 0.5 > LARGE_DRIFT):
        neighbours = settings.cache.call(find_neighbours, shadow_models(model, settings))
        if clumped(neighbours.people.member, neighbours.people.persons, neighbours.nearest, group.rows):
            return (
                "Training rows come in clumps of near-copies, which can hide a leak. Give them as they were "
                "before any oversampling, and `person` if people have several."
            )
    return None
