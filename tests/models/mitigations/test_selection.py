"""The search for a recipe, which sees the training rows alone."""

import numpy as np
import pytest

from auditor.models.mitigations.regularisation.attempts import order_of_attempts
from auditor.models.mitigations.regularisation.fitting import new_refit, with_decisions_kept
from auditor.models.mitigations.regularisation.selection import Rung, TrainingSet, rank
from auditor.models.recipes.recipe import linear_recipe, recipe_for

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 8)).astype("f")
RARE = (RNG.random(3000) < 1 / (1 + np.exp(3.3 - 1.5 * X[:, 0]))).astype(float)


def test_the_estimate_sees_a_rare_class_leak_and_regularising_end_it():
    rungs = rank(recipe_for("sklearn.tree.DecisionTree", True), TrainingSet(X, RARE, np.arange(3000), 2))
    assert rungs[0].worst_group_auc > max(rungs[0].auc + 0.05, 0.6)
    assert rungs[-1].worst_group_auc < 0.55


def test_rows_of_one_person_stay_in_one_half():
    person = np.arange(3000) % 300
    tree = recipe_for("sklearn.tree.DecisionTree", True)
    labels = (RNG.random(300) < 0.5)[person].astype(float)
    by_person, by_row = (
        rank(tree, TrainingSet(X[person], labels, own, 2))[0] for own in (person, np.arange(3000))
    )
    assert by_person.quality == pytest.approx(0.5, abs=0.07)
    assert by_row.quality > 0.8


def test_a_class_that_the_original_often_answered_does_not_vanish():
    refit, original = new_refit(linear_recipe(True), X, RARE, 2), X[:, 0] > 1
    assert refit.predict(X).argmax(axis=1).mean() < 0.03
    kept = with_decisions_kept(refit, X, original, 0.5)
    assert (kept.predict(X).argmax(axis=1) == original).mean() > 0.95
    assert with_decisions_kept(refit, X, original, 0.1) is refit


def ladder(stem, *merits):
    return [Rung(recipe_for(stem, True, max_depth=at), q, auc, 0.5) for at, (q, auc) in enumerate(merits)]


def test_a_margin_is_taken_where_it_is_cheap_and_only_there():
    def first(*merits):
        own = ladder("xgboost.XGB", *merits)
        return own.index(next(order_of_attempts(own, list, {"auc": 0.1}, lambda _rung: 0.01)))

    assert first((0.9, 0.57), (0.897, 0.53), (0.894, 0.5)) == 1
    assert first((0.9, 0.57), (0.885, 0.53)) == 0


def test_attempts_grow_safer_and_leave_the_family_only_where_it_costs_too_much():
    own = ladder("xgboost.XGB", (0.9, 0.7), (0.89, 0.57), (0.885, 0.55), (0.8, 0.51))
    others = ladder("lightgbm.LGBM", (0.95, 0.56))
    attempts = order_of_attempts(own, lambda: others, {"auc": 0.1}, lambda rung: rung.quality - 0.88)
    assert list(attempts) == [own[1], own[2], others[0]]
