"""The attack: try each value of the sensitive feature, and weigh the model's answers against what is usual.

The attacker knows a person's other features and their label (Fredrikson et al., CCS 2015). The weights are
those of a conditional logit (McFadden, 1974), fitted on other members. It learns to discount what a value
does to everyone's answer, which would otherwise drown what the model has memorised of one person.
"""

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.attribute_inference.question import MAX_TAUGHT, Question
from auditor.models.attacks.reference_models import exposed_answers, stand_in_folds, stand_ins
from auditor.models.candidates.margins import likelihood, margins
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.record import Mask
from auditor.models.model import Model
from auditor.models.recipes.fitting import FittedModels, RawAnswers
from auditor.stats.intervals import Floats

FOLDS = 5
MIN_LIKELIHOOD = 0.01
"""A floor, so that the model alone cannot rule a value out."""
SHARPNESS = 0.1
"""Scales the log-odds, which still differ where the model is all but certain, to the other clues' size."""
BAYES_RULE = (1.0, 1.0, 0.0, 0.0)
"""The weights of the clues that a fit starts from, and is shrunk towards: prior times likelihood."""
RIDGE = 1.0


def right_guesses(model: Model, question: Question, settings: Settings) -> tuple[Mask, Mask]:
    """Return the rows that are guessed right through the victim, and through each person's stand-in."""
    people, truth = question.people, question.truth
    fit = _best_fits(model, question, settings).clip(1e-6, 1 - 1e-6)
    prior = np.broadcast_to(question.log_prior, fit.shape)
    clues = np.stack([prior, np.log(fit.clip(MIN_LIKELIHOOD)), fit, SHARPNESS * np.log(fit / (1 - fit))], -1)
    folds, labels = people.folds(FOLDS, "weights", strata=truth), people.groupings[0].codes
    teaches = people.member & (truth >= 0)
    # Each value counts equally, and each person once.
    counts = 1 / np.bincount(truth + 1)[truth + 1] / np.bincount(people.persons)[people.persons]
    counts *= counts[teaches].sum() / (counts[teaches] ** 2).sum()  # they add up to Kish's effective size

    def weights_from(teachers: Mask, start: Floats) -> Floats:
        rows = np.flatnonzero(teaches & teachers)[:MAX_TAUGHT]
        return _conditional_logit(clues[0, rows], truth[rows], counts[rows], start)

    scores = np.empty(fit.shape)
    for fold in range(FOLDS):
        shared = weights_from(folds != fold, np.append(BAYES_RULE, np.zeros(len(question.tries))))
        for label in np.unique(labels[folds == fold]):
            rows = (folds == fold) & (labels == label)
            scores[:, rows] = _scores(
                clues[:, rows], weights_from((folds != fold) & (labels == label), shared)
            )
    victim, control = (_pooled_by_person(question, each).argmax(axis=1) == truth for each in scores)
    return victim, control


def _best_fits(model: Model, question: Question, settings: Settings) -> Floats:
    """Return how well each value's best try fits the label: (victim, stand-in) by rows by values."""
    people, models = question.people, stand_ins(model, settings)
    folds = stand_in_folds(models.people)[question.chosen]

    def fits(code: int, at: int) -> Floats:
        raw = settings.cache.call(_stand_in_answers, models, question, code, at)
        rows, control = question.rows_with(code, at), np.empty(len(people))
        for fold, own in enumerate(models.answers):
            answers = exposed_answers(model, settings, raw, own, rows)
            control[folds == fold] = margins(people, answers)[folds == fold]
        return likelihood(people, np.array([margins(people, model.victim.answer(rows)), control]))

    best = [
        np.max([fits(code, at) for at in range(len(own))], axis=0) for code, own in enumerate(question.tries)
    ]
    return np.stack(best, axis=-1)


def _stand_in_answers(models: FittedModels, question: Question, code: int, at: int) -> RawAnswers:
    inputs = models.encode(question.rows_with(code, at))
    folds = stand_in_folds(models.people)[question.chosen]
    raw = np.empty((len(folds), models.answers.shape[-1]), np.float32)
    for fold in np.unique(folds):
        raw[folds == fold] = models.predictors[fold](inputs.take(np.flatnonzero(folds == fold), axis=0))
    return raw


def _scores(clues: Floats, weights: Floats) -> Floats:
    """Return each value's log odds. `weights` holds one for each clue, then an intercept for each value."""
    return np.asarray(clues @ weights[: clues.shape[-1]] + weights[clues.shape[-1] :])


def _conditional_logit(clues: Floats, truth: Codes, counts: Floats, start: Floats) -> Floats:
    """Return the likeliest weights under a normal prior at `start`. `clues` is rows by values by clues."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    wanted = counts[:, None] * (truth[:, None] == np.arange(clues.shape[1]))

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        log_chances, shift = log_softmax(_scores(clues, weights), axis=1), weights - start
        errors = counts[:, None] * np.exp(log_chances) - wanted
        gradient = np.append(np.tensordot(errors, clues, 2), errors.sum(axis=0)) + RIDGE * shift
        return RIDGE * shift @ shift / 2 - np.vdot(wanted, log_chances), gradient

    return (
        np.asarray(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6).x)
        if len(truth)
        else start
    )


def _pooled_by_person(question: Question, scores: Floats) -> Floats:
    """Add up the scores of each person's rows, if the feature never changes within a person."""
    people = question.people
    if (question.truth != question.truth[people.first_rows][people.persons]).any():
        return scores
    return np.array([np.bincount(people.persons, column) for column in scores.T], float).T[people.persons]
