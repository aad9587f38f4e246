"""The margins that the victim, its stand-ins and its shadows show for the candidates, behind the same API."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.membership.surroundings import STEPS, altered_copies, nearest_candidates
from auditor.models.attacks.reference_models import (
    exposed_answers,
    round_size,
    shadow_models,
    stand_in_folds,
    stand_ins,
)
from auditor.models.candidates.margins import margins, quantile_ranks
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.pool import Candidates, Mask, answers_of, candidates_of
from auditor.models.model import Model
from auditor.models.recipes.fitting import FittedModels, RawAnswers
from auditor.stats.intervals import Floats

MAX_QUERIES = 200_000
"""Rows and copies together. In larger pools, fellow candidates lie close enough to serve as copies."""
NEIGHBOURHOODS = (3, 10, 32)


@dataclass(frozen=True, eq=False)
class Observations:
    """For each model, figures by candidates: the margins, then summaries of each candidate's surroundings."""

    people: Candidates
    victim: Floats
    stand_ins: Floats
    shadows: Floats
    seen: Mask
    """Shadows by candidates: who was in each one's training rows."""
    raw: Floats
    """The victim's and then each stand-in's margins as they were answered, for the rows and for each copy."""

    @property
    def round_size(self) -> int:
        """The number of shadows in a round."""
        return round_size(self.people)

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
    victim = np.array([margins(people, answers, api.decimals) for answers in replies])
    raw = np.concatenate(
        [victim[None], reference_margins(model, settings, stand_ins(model, settings), pairs)]
    )
    theirs = reference_margins(model, settings, shadows, pairs)
    summarise = _summariser(people, theirs, settings.cache.call(nearest_candidates, shadows))
    calibrated = np.array([summarise(own, api.output != "label") for own in raw])
    references = np.array([summarise(own, False) for own in theirs])
    return Observations(people, calibrated[0], calibrated[1:], references, shadows.trained_on, raw)


def reference_margins(model: Model, settings: Settings, models: FittedModels, pairs: int) -> Floats:
    """Return models by (the rows, then each copy) by candidates. Their raw answers serve every exposure."""
    people, decimals = models.people, model.victim.api.decimals
    asked = [(people.rows, models.answers)]
    for pair in range(pairs):
        copies = settings.cache.call(altered_copies, people, pair)
        answers = settings.cache.call(_answers_for_copies, models, pair)
        asked += zip(np.split(copies, 2), np.split(answers, 2, axis=1), strict=True)
    return np.array(
        [
            [
                margins(people, exposed_answers(model, settings, raw[at], own, rows), decimals)
                for rows, raw in asked
            ]
            for at, own in enumerate(models.answers)
        ]
    )


def _answers_for_copies(models: FittedModels, pair: int) -> RawAnswers:
    return models.ask(altered_copies(models.people, pair))


def _summariser(people: Candidates, shadows: Floats, nearest: Codes) -> Callable[[Floats, bool], Floats]:
    """Return what turns one model's margins into its figures, if asked to on the scale of the shadows'."""
    from scipy.sparse import csr_array

    usual = shadows[:, 0].mean(axis=0)
    # A higher figure is to mean a pull towards the person's label, which for a regressor lies to one side.
    pull = np.ones(len(people)) if people.classes else np.where(usual > 0, -1.0, 1.0)
    if people.classes:
        agreement = np.where(people.labels[nearest] == people.labels[:, None], 1, -1 / (people.classes - 1))
    else:
        agreement = pull[nearest] * pull[:, None]
    averages = []
    for size in NEIGHBOURHOODS:
        weights = agreement[:, :size] / np.sqrt(np.arange(1, size + 1) * size)
        averages.append(
            csr_array(
                (weights.ravel(), nearest[:, :size].ravel(), np.arange(len(people) + 1) * size),
                shape=(len(people),) * 2,
            )
        )
    classes = [people.labels == label for label in np.unique(people.labels)] if people.classes else []
    targets = [np.sort(shadows[:, 0, rows], axis=None) for rows in classes]

    def summarise(own: Floats, calibrate: bool) -> Floats:
        own = own.copy()
        # Matching quantiles undoes class weights, calibration and small errors in the recipe.
        for rows, target in zip(classes, targets, strict=True) if calibrate else ():
            own[:, rows] = target[(quantile_ranks(own[:, rows], own[0, rows]) * len(target)).astype(int)]
        deviation = (own[0] - usual) * pull
        around = [average @ deviation for average in averages]
        return np.array([own[0] * pull, *around, *([own[1:].mean(axis=0) * pull] if len(own) > 1 else [])])

    return summarise
