"""What the attacker has to guess about one sensitive feature, and what they know without the model."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.core.threads import on_all_cores
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.record import Candidates, Mask
from auditor.models.data.features import Rows
from auditor.models.recipes.fitting import RawAnswers, fit_predictor
from auditor.models.recipes.inputs import matrix_encoder
from auditor.models.recipes.recipe import linear_recipe, new_estimator, recipe_for
from auditor.stats.intervals import MIN_SCORED, Floats

MAX_VALUES = 20
"""The commonest values are guessed one by one, and the rest as one."""
TRIES = 5
"""Values that are tried within a band, or among pooled rare values."""
MAX_QUERIES = 500_000
MIN_SAMPLE = 8000
"""Rows that are scored however many values there are to try, unless an endpoint's allowance forbids it."""

PRIOR_FOLDS = 3
PRIOR_RECIPES = (
    recipe_for("lightgbm.LGBM", True, n_estimators=40, num_leaves=12, min_child_samples=40, reg_lambda=5),
    linear_recipe(True),
)
MAX_TAUGHT = 10_000
MIN_PRIOR = 0.002
"""A floor, so that the prior alone cannot rule a value out."""

REPEATS_FROM = 0.98
"""From this balanced accuracy, a decision tree shows that other features only repeat the sensitive one."""
MIN_IMPORTANCE = 0.02
"""A feature with less of that tree's importance only fits its noise."""
TREE_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Question:
    """The people whose value is guessed, the values to try, and the attacker's prior."""

    people: Candidates
    chosen: Codes
    """Where `people` are among all candidates."""
    hidden: list[int]
    """The sensitive feature's column, then those that repeat it."""
    truth: Codes
    """Each row's value or band, as an index into `tries`; -1 where it is too rare to score."""
    tries: list[Floats]
    """For each value or band: what to put in the hidden columns, one line for each try."""
    log_prior: Floats

    def rows_with(self, code: int, at: int) -> Rows:
        """Return everyone's row with one of the tries filled in."""
        rows = self.people.rows.copy()
        rows[:, self.hidden] = self.tries[code][at]
        return rows


def question_about(everyone: Candidates, feature: str, allowance: int) -> Question | None:
    """Set up the guess of a sensitive feature; None if fewer than two of its values can be scored."""
    column = [each.name for each in everyone.features].index(feature)
    truth = _scorable(everyone, next(each.codes for each in everyone.groupings[1:] if each.column == feature))
    if truth.max() < 1:
        return None
    hidden = _hidden_columns(everyone.rows[:TREE_ROWS], truth[:TREE_ROWS], column)
    shares = np.linspace(0.1, 0.9, TRIES) if allowance >= MAX_QUERIES else np.array([0.5])
    values = everyone.rows[:, hidden]
    tries = [_typical(values[truth == code], shares) for code in range(truth.max() + 1)]
    count = sum(map(len, tries))
    limit = min(max(MAX_QUERIES // count, MIN_SAMPLE), allowance // count)
    members = min(int(everyone.member.sum()), max(limit // 2, limit - int((~everyone.member).sum())))
    chosen, weights = everyone.sample(members, limit - members, feature)
    people, truth = everyone.take(chosen, weights), truth[chosen]
    if people.too_few or len(np.unique(truth[truth >= 0])) < len(tries):
        return None
    # Dividing by each value's share makes the guess aim at balanced accuracy.
    prior = _out_of_sample_prior(people, truth, hidden).clip(MIN_PRIOR) / np.bincount(truth[truth >= 0])
    return Question(people, chosen, hidden, truth, tries, np.log(prior))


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


def _hidden_columns(rows: Rows, truth: Codes, column: int) -> list[int]:
    """Return the sensitive column, then those that repeat it, as one-hot columns or a year of birth do.

    An attacker who knew those would need no model, and the attack would find nothing in any.
    """
    from sklearn.tree import DecisionTreeClassifier

    largest = float(np.finfo(np.float32).max) ** 0.5  # the tree adds up values in single precision
    rows, truth = np.nan_to_num(rows[truth >= 0], nan=-largest).clip(-largest, largest), truth[truth >= 0]
    hidden, taught = [column], np.arange(len(rows)) % 2 == 0
    while len(known := np.delete(np.arange(rows.shape[1]), hidden)):
        tree = DecisionTreeClassifier(max_leaf_nodes=2 * MAX_VALUES, random_state=0)
        right = (
            tree.fit(rows[taught][:, known], truth[taught]).predict(rows[~taught][:, known]) == truth[~taught]
        )
        recalls = [right[truth[~taught] == code].mean() for code in np.unique(truth[~taught])]
        telling = known[tree.feature_importances_ >= MIN_IMPORTANCE]
        if np.mean(recalls) < REPEATS_FROM or not len(telling):
            break
        hidden += telling.tolist()
    return hidden


def _typical(values: Rows, shares: Floats) -> Rows:
    """Return the distinct lines at these quantiles of the values, which are sorted by their first column."""
    lines = values[np.lexsort(values.T[::-1])[(shares * (len(values) - 1)).astype(int)]]
    return np.array(list({line.tobytes(): line for line in lines}.values()))  # as bytes, NaN equals NaN


def _out_of_sample_prior(people: Candidates, truth: Codes, hidden: Collection[int]) -> Floats:
    """Predict each row's `truth` from its label and the features that are not hidden, learning from others.

    Returns the mean probabilities of boosted trees and a linear model. A `truth` of -1 teaches nothing.
    """
    labels = people.labels[:, None]
    label = (
        labels == np.arange(people.classes)
        if people.classes
        else (labels - labels.mean()) / (labels.std() or 1)
    )
    inputs = np.column_stack([matrix_encoder(people, without=hidden)(people.rows), label.astype(np.float32)])
    folds, count = people.folds(PRIOR_FOLDS, "prior", *hidden, strata=truth), int(truth.max()) + 1
    predictions = np.zeros((len(people), count))

    def predict(job: tuple[int, Any]) -> RawAnswers:
        fold, estimator = job
        others = np.flatnonzero((folds != fold) & (truth >= 0))[:MAX_TAUGHT]
        return fit_predictor(estimator, inputs[others], truth[others], count)(inputs[folds == fold])

    jobs = [
        (fold, new_estimator(recipe, people.seed)) for fold in range(PRIOR_FOLDS) for recipe in PRIOR_RECIPES
    ]
    for (fold, _), own in zip(jobs, on_all_cores(predict, jobs), strict=True):
        predictions[folds == fold] += own / len(PRIOR_RECIPES)
    return predictions
