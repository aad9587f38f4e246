"""The attack: try each value of the sensitive feature, and weigh the model's answers against what is usual.

The attacker knows a person's other features and their label (Fredrikson et al., CCS 2015).
"""

from dataclasses import dataclass

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.reference_models import (
    exposed_answers,
    out_of_sample_predictions,
    stand_in_folds,
    stand_ins,
)
from auditor.models.candidates.margins import likelihood, margins
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.record import Candidates, Mask
from auditor.models.data.features import Rows
from auditor.models.model import Model
from auditor.models.recipes.fitting import FittedModels, RawAnswers
from auditor.stats.intervals import MIN_SCORED, Floats

MAX_VALUES = 20
"""The commonest values are guessed one by one, and the rest as one."""
TRIES = 5
"""Values that are tried within a band, or among pooled rare values."""
MAX_QUERIES = 500_000
MIN_SAMPLE = 8000
"""Rows that are scored however many values there are to try, unless an endpoint's allowance forbids it."""
TRUST = (0.25, 0.5, 1, 2, 4, 8, 32, -2, -32)
"""Weights that the attacker may give the model against the prior. A model can also leak by fitting worse."""
MIN_PRIOR, MIN_LIKELIHOOD = 0.002, 0.01
"""Floors, so that neither the prior nor the model alone can rule a value out."""
SHARPNESS = 0.1
"""The weight of the log-odds, which still differ where the model is all but certain."""


@dataclass(frozen=True, eq=False)
class Question:
    """What the attacker has to guess about one feature, and knows without the model."""

    people: Candidates
    chosen: Codes
    """Where `people` are among all candidates."""
    column: int
    truth: Codes
    """Each row's value or band, as an index into `tries`; -1 where it is too rare to score."""
    tries: list[Floats]
    log_prior: Floats


def question_about(everyone: Candidates, feature: str, allowance: int) -> Question | None:
    """Set up the guess of a sensitive feature; None if fewer than two of its values can be scored."""
    column = [each.name for each in everyone.features].index(feature)
    truth = _scorable(everyone, next(each.codes for each in everyone.groupings[1:] if each.column == feature))
    if truth.max() < 1:
        return None
    shares = np.linspace(0.1, 0.9, TRIES) if allowance >= MAX_QUERIES else np.array([0.5])
    values = (np.sort(everyone.rows[truth == code, column]) for code in range(truth.max() + 1))
    tries = [np.unique(own[(shares * (len(own) - 1)).astype(int)]) for own in values]
    count = sum(map(len, tries))
    limit = min(max(MAX_QUERIES // count, MIN_SAMPLE), allowance // count)
    members = min(int(everyone.member.sum()), max(limit // 2, limit - int((~everyone.member).sum())))
    chosen, weights = everyone.sample(members, limit - members, feature)
    people, truth = everyone.take(chosen, weights), truth[chosen]
    if people.too_few or len(np.unique(truth[truth >= 0])) < len(tries):
        return None
    # Dividing by each value's share makes the guess aim at balanced accuracy.
    prior = out_of_sample_predictions(people, truth, column).clip(MIN_PRIOR) / np.bincount(truth[truth >= 0])
    return Question(people, chosen, column, truth, tries, np.log(prior))


def right_guesses(model: Model, question: Question, settings: Settings) -> tuple[Mask, Mask]:
    """Return the rows that are guessed right through the victim, and through each person's stand-in."""
    people, models = question.people, stand_ins(model, settings)
    folds = stand_in_folds(models.people)[question.chosen]

    def fits(code: int, at: int) -> Floats:
        raw = settings.cache.call(_stand_in_answers, models, question, code, at)
        rows, control = _with_value(question, code, at), np.empty(len(people))
        for fold, own in enumerate(models.answers):
            answers = exposed_answers(model, settings, raw, own, rows)
            control[folds == fold] = margins(people, answers)[folds == fold]
        return likelihood(people, np.array([margins(people, model.victim.answer(rows)), control]))

    best = [
        np.max([fits(code, at) for at in range(len(own))], axis=0) for code, own in enumerate(question.tries)
    ]
    fit = np.stack(best, axis=-1).clip(1e-6, 1 - 1e-6)
    evidence = np.log(fit.clip(MIN_LIKELIHOOD)) + SHARPNESS * np.log(fit / (1 - fit))
    prior, victim, control = (_pooled_by_person(question, each) for each in (question.log_prior, *evidence))
    trust = _learnt_trust(question, prior, victim)[:, None]
    return tuple((prior + trust * each).argmax(axis=1) == question.truth for each in (victim, control))


def _scorable(people: Candidates, codes: Codes) -> Codes:
    """Renumber the values that have enough people in both files, and pool the rest."""

    def enough(rows: Mask) -> bool:
        sides = (people.member, ~people.member)
        return min(len(np.unique(people.persons[rows & side])) for side in sides) >= MIN_SCORED

    commonest = (codes == code for code in np.argsort(-np.bincount(codes), kind="stable")[:MAX_VALUES])
    chosen, truth = list(filter(enough, commonest)), np.full(len(codes), -1)
    for index, rows in enumerate(chosen):
        truth[rows] = index
    return np.where(truth < 0, len(chosen), truth) if enough(truth < 0) else truth


def _with_value(question: Question, code: int, at: int) -> Rows:
    rows = question.people.rows.copy()
    rows[:, question.column] = question.tries[code][at]
    return rows


def _stand_in_answers(models: FittedModels, question: Question, code: int, at: int) -> RawAnswers:
    inputs, folds = (
        models.encode(_with_value(question, code, at)),
        stand_in_folds(models.people)[question.chosen],
    )
    raw = np.empty((len(folds), models.answers.shape[-1]), np.float32)
    for fold in np.unique(folds):
        raw[folds == fold] = models.predictors[fold](inputs.take(np.flatnonzero(folds == fold), axis=0))
    return raw


def _pooled_by_person(question: Question, figures: Floats) -> Floats:
    """Average over each person's rows, if the feature never changes within a person."""
    people = question.people
    if (question.truth != question.truth[people.first_rows][people.persons]).any():
        return figures
    totals = np.column_stack([np.bincount(people.persons, column) for column in figures.T])
    return np.asarray(totals / np.bincount(people.persons)[:, None])[people.persons]


def _learnt_trust(question: Question, prior: Floats, evidence: Floats) -> Floats:
    """Give each half of the people a weight that is learnt on the other half's members with their label.

    It is the largest weight within one standard error of the best. Accuracy is nearly flat in the weight,
    while the gap to non-members grows with it, so the best alone would understate the leak at random.
    """
    people, truth = question.people, question.truth
    right = np.array([(prior + trust * evidence).argmax(axis=1) == truth for trust in TRUST])
    weights = people.member / np.bincount(truth + 1)[truth + 1] / np.bincount(people.persons)[people.persons]
    half, labels = people.folds(2, "trust"), people.groupings[0].codes
    cells = 2 * labels + half

    def totals(figures: Floats) -> Floats:
        return np.array([np.bincount(cells, own, 2 * labels.max() + 2) for own in figures])

    scores = totals(right * weights)
    best = scores.argmax(axis=0)
    errors = np.sqrt(totals((right != right[best[cells], np.arange(len(cells))]) * weights**2))
    trusts = np.array(TRUST)[:, None]
    eligible = (scores >= scores.max(axis=0) - errors) & (trusts * trusts[best, 0] > 0)
    chosen = (eligible * abs(trusts)).argmax(axis=0)
    return np.asarray(trusts[chosen[2 * labels + 1 - half], 0])
