import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.metrics import roc_auc_score, roc_curve

from auditor.core.kinds import Settings
from auditor.models.attacks.membership import MEMBERSHIP
from auditor.models.attacks.parameters import leaf_equations, parameter_scores
from tests.models.builders import export, loaded

MEMBERS = 300
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(3 * MEMBERS, 5))).add_prefix("x").astype("f")
MERIT = ROWS.x0 + ROWS.x1 * ROWS.x2 + RNG.normal(size=len(ROWS))
LABELS = {"two": 1 * (MERIT > 0.5), "three": np.digitize(MERIT, [-0.5, 1]), "value": MERIT.astype(float)}
LABELS["count"] = 1.0 * RNG.poisson(np.exp(MERIT / 3))
MEMBER = np.arange(2 * MEMBERS) < MEMBERS


def exported(path, estimator):
    library = type(estimator).__module__.partition(".")[0]
    if library == "sklearn":
        return export(path, estimator, ROWS.to_numpy())
    if library == "catboost":
        estimator.save_model(str(path), format="onnx")
        return path
    tools = pytest.importorskip("onnxmltools")
    types = [("X", tools.convert.common.data_types.FloatTensorType([None, ROWS.shape[1]]))]
    path.write_bytes(getattr(tools, f"convert_{library}")(estimator, initial_types=types).SerializeToString())
    return path


def trained(
    tmp_path, estimator, labels, *, fitted=slice(MEMBERS), transform=np.asarray, access="file", **fit
):
    """Return a target whose training file holds the first rows."""
    rows = ROWS.assign(y=labels)
    estimator.fit(ROWS[fitted].to_numpy(), transform(rows.y[fitted]), **fit)
    files = {
        "training": rows[:MEMBERS],
        "holdout": rows[MEMBERS : 2 * MEMBERS],
        "label": "y",
        "access": access,
    }
    return loaded(exported(tmp_path / "m.onnx", estimator), ROWS.describe(), **files)


def attacked(*arguments, **options):
    return parameter_scores(trained(*arguments, **options), Settings())


def found(scores):
    false, true, _ = roc_curve(MEMBER, scores.values)
    return np.interp(0.01, false, true)


def lightgbm(kind="Classifier", **params):
    return getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")(
        verbose=-1, n_jobs=1, **{"n_estimators": 60, **params}
    )


def catboost():
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return pytest.importorskip("catboost").CatBoostClassifier(40, depth=4, **quiet)


def xgboost(kind="Classifier", **params):
    return getattr(pytest.importorskip("xgboost"), f"XGB{kind}")(n_jobs=1, n_estimators=50, **params)


@pytest.mark.parametrize(
    ("make", "labels"),
    [
        pytest.param(lightgbm, "two", id="lightgbm"),
        pytest.param(lambda: lightgbm("Regressor"), "value", id="lightgbm regressor"),
        pytest.param(
            lambda: lightgbm(learning_rate=0.0437, reg_lambda=2.7, reg_alpha=0.1, scale_pos_weight=2.5),
            "two",
            id="tuned",
        ),
        pytest.param(lambda: lightgbm(learning_rate=0.02, n_estimators=100), "two", id="low rate"),
        pytest.param(lambda: lightgbm("Regressor", objective="huber"), "value", id="huber"),
        pytest.param(
            lambda: lightgbm("Regressor", objective="tweedie", tweedie_variance_power=1.3),
            "count",
            id="tweedie",
        ),
        pytest.param(
            lambda: xgboost("Regressor", objective="count:poisson", max_delta_step=0), "count", id="poisson"
        ),
        pytest.param(lambda: lightgbm("Regressor", objective="l1"), "value", id="absolute"),
        pytest.param(
            lambda: xgboost("Regressor", objective="reg:pseudohubererror"), "value", id="pseudo-huber"
        ),
        pytest.param(xgboost, "two", id="xgboost"),
        pytest.param(xgboost, "three", id="xgboost, three classes"),
        pytest.param(ensemble.GradientBoostingClassifier, "two", id="scikit-learn"),
        pytest.param(catboost, "two", id="catboost"),
        pytest.param(ensemble.GradientBoostingRegressor, "value", id="scikit-learn regressor"),
    ],
)
def test_leaf_equations_give_away_the_members(tmp_path, make, labels):
    scores = attacked(tmp_path, make(), LABELS[labels])["leaf_equations"]
    assert found(scores) > 0.9
    assert scores.incomplete is None


def test_clipped_leaves_cannot_be_replayed_and_still_give_away_the_members(tmp_path):
    # XGBoost's Poisson loss caps each step by default.
    model = xgboost("Regressor", objective="count:poisson")
    scores = attacked(tmp_path, model, LABELS["count"])["leaf_equations"]
    assert found(scores) > 0.9
    assert "cannot replay" in scores.incomplete


def test_slow_boosting_of_centred_labels_is_not_taken_for_a_forest(tmp_path):
    labels = LABELS["value"] - LABELS["value"][:MEMBERS].mean()
    assert list(attacked(tmp_path, lightgbm("Regressor", learning_rate=0.005), labels)) == ["leaf_equations"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: lightgbm("Regressor", objective="quantile", alpha=0.7),
        lambda: ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.9, max_depth=5, random_state=0),
    ],
    ids=["interpolated", "a member's own residual"],
)
def test_leaves_that_hold_quantiles_give_away_members(tmp_path, make):
    assert found(attacked(tmp_path, make(), LABELS["value"])["leaf_equations"]) > 0.2


def test_leaf_equations_see_through_a_logarithm(tmp_path):
    scores = attacked(tmp_path, lightgbm("Regressor"), np.exp(LABELS["value"]), transform=np.log)
    assert found(scores["leaf_equations"]) > 0.9


@pytest.mark.parametrize(
    ("estimator", "labels", "least"),
    [
        (ensemble.RandomForestClassifier(50, random_state=0), "two", 0.5),
        (ensemble.RandomForestClassifier(50, random_state=0), "three", 0.8),
        (ensemble.RandomForestClassifier(100, min_samples_leaf=5, random_state=0), "two", 0.3),
        (ensemble.ExtraTreesRegressor(10, random_state=0), "value", 0.95),
    ],
)
def test_small_leaves_give_away_a_forests_members(tmp_path, estimator, labels, least):
    assert found(attacked(tmp_path, estimator, LABELS[labels])["small_leaves"]) > least


@pytest.mark.parametrize(
    "make", [lightgbm, xgboost, lambda: ensemble.RandomForestClassifier(30, random_state=0)]
)
def test_a_model_of_other_people_gives_chance(tmp_path, make):
    (scores,) = attacked(tmp_path, make(), LABELS["two"], fitted=slice(2 * MEMBERS, None)).values()
    assert roc_auc_score(MEMBER, scores.values) == pytest.approx(0.5, abs=0.07)
    assert found(scores) < 0.05


def test_says_when_it_had_to_leave_out_trees(tmp_path, monkeypatch):
    monkeypatch.setattr(leaf_equations, "MAX_EQUATIONS", 100)
    assert "fewer leaves" in attacked(tmp_path, lightgbm(), LABELS["two"])["leaf_equations"].incomplete


def test_trees_that_it_cannot_replay_prevent_a_pass_unless_they_saw_random_rows(tmp_path, monkeypatch):
    # Solving equations that do not hold is slow, and plays no part in this.
    monkeypatch.setattr("auditor.models.attacks.parameters.solver.membership_odds", lambda *_: MEMBER * 0.0)

    def incomplete(estimator, labels="two", **options):
        return attacked(tmp_path, estimator, LABELS[labels], **options)["leaf_equations"].incomplete

    assert "DART" in incomplete(lightgbm(boosting_type="dart", n_estimators=20))
    assert "holdout too" in incomplete(lightgbm(n_estimators=5), fitted=slice(2 * MEMBERS))
    small = {"num_leaves": 8, "n_estimators": 40, "learning_rate": 0.02}
    assert "cannot replay" in incomplete(lightgbm(**small, path_smooth=20))
    assert "cannot replay" in incomplete(lightgbm(**small), sample_weight=np.exp(ROWS.x4[:MEMBERS]))
    assert "cannot replay" in incomplete(lightgbm(**small), fitted=np.arange(len(ROWS)) // MEMBERS != 1)
    for labels, rounds in (("two", 1), ("three", 10)):
        assert incomplete(lightgbm(**small, subsample=0.8, subsample_freq=rounds), labels) is None


def test_only_those_who_hold_the_file_can_do_this(tmp_path):
    assert attacked(tmp_path, ensemble.RandomForestClassifier(3), LABELS["two"], access="api") == {}


def test_membership_is_decided_by_the_file_where_others_get_it(tmp_path):
    model = trained(tmp_path, ensemble.GradientBoostingClassifier(), LABELS["two"])
    settings = Settings(brief=True, breached=lambda measured: "leaf_equations" in measured.strategies)
    (measured,) = MEMBERSHIP.run(model, settings)
    rates = {name: each.metrics["tpr_at_1pct_fpr"].value for name, each in measured.strategies.items()}
    assert rates["leaf_equations"] > 0.9 > 5 * rates["loss"]


def test_says_when_the_training_file_is_only_a_sample(tmp_path):
    forest = ensemble.RandomForestClassifier(10, random_state=0)
    assert attacked(tmp_path, forest, LABELS["two"])["small_leaves"].incomplete is None
    sampled = attacked(tmp_path, forest, LABELS["two"], fitted=slice(None))["small_leaves"]
    assert "Give all training rows" in sampled.incomplete
