import numpy as np
import pytest
from lightgbm import LGBMRegressor
from pydantic import ValidationError
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.models.candidates.pool import candidates_of
from auditor.models.recipes.cost import affordable, budget_for, fit_seconds
from auditor.models.recipes.from_graph import recipes_in
from auditor.models.recipes.imitation import recipe_of
from auditor.models.recipes.recipe import ESTIMATORS, Recipe, new_estimator
from auditor.models.sources.onnx.graph import read_graph
from tests.models.builders import NUMBERS, loaded, people

MEMBERS, OTHERS = people(400, 0), people(400, 1)
FILES = {"training": MEMBERS, "holdout": OTHERS}


def model_of(predict, label="y", **keys):
    files = {name: rows.assign(z=np.sin(rows.income) + rows.age / 9) for name, rows in FILES.items()}
    return loaded(predict, **files, label=label, **keys)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "family", "params"),
    [
        (ensemble.RandomForestClassifier(7, max_depth=4), "forest", {"n_estimators": 7, "max_depth": 4}),
        (ensemble.RandomForestRegressor(6, max_depth=3), "forest", {"n_estimators": 6, "max_depth": 3}),
        (
            ensemble.GradientBoostingClassifier(n_estimators=9),
            "lightgbm",
            {"n_estimators": 9, "num_leaves": 8},
        ),
        (ensemble.GradientBoostingRegressor(n_estimators=5), "lightgbm", {"n_estimators": 5, "max_depth": 3}),
        (neural_network.MLPClassifier((5, 4), max_iter=1), "network", {"hidden_layer_sizes": (5, 4)}),
        (neighbors.KNeighborsClassifier(3), "neighbours", {"n_neighbors": 3}),
        (svm.SVC(), "svm", {}),
        (linear_model.Ridge(), "linear", {}),
    ],
)
def test_a_graph_shows_its_family_and_size(estimator, family, params):
    rows, classifies = (
        MEMBERS[NUMBERS].to_numpy("f"),
        not type(estimator).__name__.endswith(("Regressor", "Ridge")),
    )
    np.random.seed(0)
    estimator.fit(rows, np.arange(400) % 2 if classifies else rows[:, 0])
    graph = read_graph(to_onnx(estimator, rows[:1], target_opset=18).SerializeToString())
    recipe = recipes_in(graph, 2 * classifies)[0]
    assert recipe.family == family
    assert params.items() <= recipe.params.items()


def test_a_black_box_is_imitated_though_the_stated_recipe_is_wrong():
    victim = LGBMRegressor(learning_rate=0.2, verbose=-1, n_jobs=1)
    victim.fit(MEMBERS[NUMBERS], np.sin(MEMBERS.income) + MEMBERS.age / 9)
    model = model_of(victim.predict, "z", recipe={"estimator": "sklearn.linear_model.Ridge"})
    recipe = recipe_of(model, Settings())
    assert (recipe.family, recipe.params["learning_rate"]) == ("lightgbm", 0.2)


def test_a_pipeline_from_python_gets_the_raw_features_by_name():
    scaling = make_column_transformer((StandardScaler(), ["age", "ratio"]))
    pipeline = make_pipeline(scaling, neighbors.KNeighborsClassifier(3)).fit(MEMBERS[NUMBERS], MEMBERS.y)
    assert recipe_of(model_of(pipeline.predict_proba, recipe=pipeline), Settings()).takes_raw_features


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"estimator": "os.system"}, "not an estimator that the audit can train"),
        ({"estimator": "xgboost.XGBClassifier", "params": {"max_dept": 3}}, "did you mean 'max_depth'"),
        ({"estimator": "lightgbm.LGBMClassifier", "params": {"forcedsplits_filename": "x"}}, "no parameter"),
    ],
)
def test_a_target_file_names_only_listed_estimators_and_parameters(recipe, message):
    with pytest.raises(ValidationError, match=message):
        Recipe(**recipe)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"estimator": "sklearn.linear_model.Ridge"}, "recipe: the model is a classifier"),
        ({"estimator": "sklearn.svm.SVC", "params": {"C": -1}}, "recipe: it cannot be fitted.*'C'"),
    ],
)
def test_a_recipe_that_cannot_be_fitted_is_an_input_error(recipe, message):
    with pytest.raises(InputError, match=message):
        recipe_of(model_of(lambda rows: np.where(rows.age > 40, "yes", "no"), recipe=recipe), Settings())


def test_more_neighbours_than_a_stand_in_has_rows_are_not_tried():
    pool = candidates_of(model_of(lambda rows: np.where(rows.age > 40, "yes", "no")), Settings())
    recipe = Recipe(estimator="sklearn.neighbors.KNeighborsClassifier", params={"n_neighbors": 350})
    assert affordable(recipe, pool) is None


def test_every_listed_estimator_can_be_made_with_a_seed():
    for name in ESTIMATORS:
        assert new_estimator(Recipe(estimator=name), 7).get_params().get("random_state", 7) == 7


@pytest.mark.parametrize("name", ["lightgbm.LGBMClassifier", "sklearn.ensemble.RandomForestClassifier"])
def test_a_costly_recipe_is_shortened(name):
    pool = candidates_of(model_of(lambda rows: np.where(rows.age > 40, "yes", "no")), Settings())
    cheap = affordable(Recipe(estimator=name, params={"n_estimators": 10**7}), pool)
    assert fit_seconds(cheap, pool) <= budget_for(pool).fit
