"""The margins that the victim, its stand-ins and its shadows show for the candidates, behind the same API."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.membership.surroundings import STEPS, Neighbours, altered_copies, find_neighbours
from auditor.models.attacks.reference_models import (
    exposed_answers,
    shadow_models,
    stand_in_folds,
    stand_ins,
)
from auditor.models.candidates.margins import margins, quantile_ranks
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.pool import answers_of, candidates_of
from auditor.models.candidates.record import Candidates, Mask
from auditor.models.model import Model
from auditor.models.recipes.fitting import FittedModels, RawAnswers
from auditor.stats.intervals import Floats

MAX_QUERIES = 200_000
"""Rows and copies together. In larger pools, fellow candidates lie close enough to serve as copies."""


@dataclass(frozen=True, eq=False)
class Observations:
    """For each model, figures by candidates: the margins, then summaries of each candidate's surroundings."""

    people: Candidates
    victim: Floats
    stand_ins: Floats
    shadows: Floats
    seen: Mask
    """Shadows by candidates: who was in each one's training rows."""
    traits: Floats
    """Candidates by figures that are the same for all models: their label, and how isolated they are."""
    raw: Floats
    """The victim's and then each stand-in's margins as they were answered, for the rows and for each copy."""

    def through_stand_ins(self, figure: Callable[[int, Codes], Floats]) -> Floats:
        """Join `figure(stand_in, rows)` over the stand-ins, each for the candidates that it has not seen."""
        folds = stand_in_folds(self.people)
        parts = [figure(fold, np.flatnonzero(folds == fold)) for fold in range(len(self.stand_ins))]
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def observe(model: Model, settings: Settings) -> Observations:
    """Ask all models about the candidates and their copies. Only the victim's answers cost queries."""
    people, shadows = candidates_of(model, settings), shadow_models(model, settings)
    api, allowed = model.victim.api, min(MAX_QUERIES, model.allowance.membership) // len(people)
    # Coarse answers need more copies to show how firmly the model holds to them.
    pairs = min(
        len(STEPS) if api.output == "label" or api.decimals is not None else 1, max(allowed - 1, 0) // 2
    )
    copies = [settings.cache.call(altered_copies, people, pair) for pair in range(pairs)]
    replies = [settings.cache.call(answers_of, model.victim, people)]
    replies += [model.victim.answer(rows) for each in copies for rows in np.split(each, 2)]
    victim = np.array([margins(people, answers) for answers in replies])
    raw = np.concatenate(
        [victim[None], reference_margins(model, settings, stand_ins(model, settings), pairs)]
    )
    theirs = reference_margins(model, settings, shadows, pairs)
    own = _calibrated(people, raw, theirs) if api.output == "probabilities" else raw
    neighbours, usual = settings.cache.call(find_neighbours, shadows), theirs[:, 0].mean(axis=0)
    figures = np.array([_figures(each, usual, neighbours) for each in (*own, *theirs)])
    traits = np.column_stack([people.groupings[0].codes, neighbours.isolation])
    return Observations(
        people, figures[0], figures[1 : len(own)], figures[len(own) :], shadows.trained_on, traits, raw
    )


def reference_margins(model: Model, settings: Settings, models: FittedModels, pairs: int) -> Floats:
    """Return models by (the rows, then each copy) by candidates. Their raw answers serve every exposure."""
    people = models.people
    asked = [(people.rows, models.answers)]
    for pair in range(pairs):
        copies = settings.cache.call(altered_copies, people, pair)
        answers = settings.cache.call(_answers_for_copies, models, pair)
        asked += zip(np.split(copies, 2), np.split(answers, 2, axis=1), strict=True)
    return np.array(
        [
            [margins(people, exposed_answers(model, settings, raw[at], own, rows)) for rows, raw in asked]
            for at, own in enumerate(models.answers)
        ]
    )


def _answers_for_copies(models: FittedModels, pair: int) -> RawAnswers:
    return models.ask(altered_copies(models.people, pair))


def _calibrated(people: Candidates, own: Floats, shadows: Floats) -> Floats:
    """Put a classifier's margins on the scale of the shadows', by matching quantiles within each class.

    That undoes class weights, recalibration and small errors in the recipe.
    """
    own = own.copy()
    for label in np.unique(people.labels):
        rows = people.labels == label
        target = np.sort(shadows[:, 0, rows], axis=None)
        for each in own:
            each[:, rows] = target[(quantile_ranks(each[:, rows], each[0, rows]) * len(target)).astype(int)]
    return own


def _figures(own: Floats, usual: Floats, neighbours: Neighbours) -> Floats:
    """Return one model's margins, then its averages over the neighbours and over the copies."""
    copies = [own[1:].mean(axis=0)] if len(own) > 1 else []
    figures = np.array([own[0], *neighbours.averages(own[0] - usual), *copies])
    # A higher figure is to mean a pull towards the person's label, which for a regressor lies to one side.
    return figures if neighbours.people.classes else np.where(usual > 0, -figures, figures)
