"""Models to compare the victim with: shadows, and stand-ins as the control for drift."""

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.pool import answers_of, candidates_of
from auditor.models.candidates.record import Candidates
from auditor.models.data.features import Rows
from auditor.models.exposure import expose
from auditor.models.model import Model
from auditor.models.oracle import Answers, Victim
from auditor.models.recipes.cost import affordable, budget_for, fit_seconds
from auditor.models.recipes.fitting import (
    FittedModels,
    RawAnswers,
    as_answers,
    fit_models,
)
from auditor.models.recipes.imitation import recipe_of
from auditor.models.recipes.recipe import Recipe

SHADOWS = 24
"""In trials, 32 found about 2% more members than 20."""
MIN_ROUNDS = 3
"""With one round left out to learn from, two remain to show each person's spread."""
MAX_ANSWERS = 30_000_000
"""Of all shadows together, counting each class. With those for altered copies, they fill up to 1 GB."""
MAX_ROUND_SIZE = 4
STAND_INS = 4


def shadow_models(model: Model, settings: Settings) -> FittedModels:
    """Return models of the victim's recipe, each trained on a random subset of about the victim's size.

    They come in rounds of `round_size` models. In each round, every person is either in or out exactly once.
    """
    return settings.cache.call(_shadows, candidates_of(model, settings), recipe_of(model, settings))


def round_size(people: Candidates) -> int:
    """Return the number of folds of which one, or all but one, come nearest to the victim's training size."""
    share = people.member.mean()
    return int(np.clip(round(1 / min(share, 1 - share)), 2, MAX_ROUND_SIZE))


def stand_ins(model: Model, settings: Settings) -> FittedModels:
    """Return models of the victim's recipe, each trained on the training file without one fold of people.

    A person's own stand-in (`stand_in_folds`) is the victim as it would be had it never seen them. Whatever
    an attack finds through it comes from a difference between the two files, and is no leak.
    """
    return settings.cache.call(_stand_ins, candidates_of(model, settings), recipe_of(model, settings))


def stand_in_folds(people: Candidates) -> Codes:
    """Return for each candidate the stand-in that has not seen them."""
    return people.folds(STAND_INS, "stand-ins")


def exposed_answers(
    model: Model, settings: Settings, raw: RawAnswers, own: RawAnswers, rows: Rows
) -> Answers:
    """Return a reference model's `raw` answers for `rows` as the victim's API would show them.

    `own` is what that model answers for the candidates.
    """
    victims = settings.cache.call(answers_of, model.bare, candidates_of(model, settings))
    answers = as_answers(raw, own, victims)
    return expose(Victim(model.bare.api, lambda _rows: answers), model.exposure).answer(rows)


def _shadows(people: Candidates, recipe: Recipe) -> FittedModels:
    cheap, size = affordable(recipe, people) or recipe, round_size(people)
    kept = MAX_ANSWERS / (len(people) * max(people.classes, 1))
    count = min(SHADOWS, budget_for(people).shadows / fit_seconds(cheap, people), kept)
    rounds = [people.folds(size, "shadows", turn) for turn in range(max(int(count / size), MIN_ROUNDS))]
    in_fold = np.array([folds == fold for folds in rounds for fold in range(size)])
    return fit_models(
        cheap, people, ~in_fold if people.member.mean() > 0.5 else in_fold, "shadows", informed=False
    )


def _stand_ins(people: Candidates, recipe: Recipe) -> FittedModels:
    trained_on = people.member & (stand_in_folds(people) != np.arange(STAND_INS)[:, None])
    return fit_models(affordable(recipe, people) or recipe, people, trained_on, "stand-ins")
