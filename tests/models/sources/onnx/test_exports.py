"""The oracle's answers equal those of the model that was exported."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from auditor.models.data.rows import plausible_rows
from tests.models.builders import NUMBERS, answers, export, labels, loaded, people

TRAINING, HOLDOUT = people(300), people(200, 1)
X, NEW = (frame[NUMBERS].to_numpy(np.float32) for frame in (TRAINING, HOLDOUT))
Y = TRAINING.y.to_numpy(str)
BANDS = np.array(["low", "mid", "high", "top"])[pd.qcut(TRAINING.ratio, 4, labels=False)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("truth", [Y, BANDS, (Y == "yes") * 7 - 2], ids=["text", "four", "integers"])
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (SVC(), None),
        (SVC(decision_function_shape="ovo"), None),
        (LinearSVC(), {"nocl": False}),
        (LogisticRegression(), None),
        (KNeighborsClassifier(1), {"zipmap": False}),
        (RandomForestClassifier(5, max_depth=4, random_state=0), {"zipmap": False}),
    ],
)
def test_scikit_learn_classifiers(tmp_path, estimator, options, truth):
    original = make_pipeline(StandardScaler(), estimator).fit(X, truth)
    model = loaded(export(tmp_path / "m.onnx", original, X, options))
    assert labels(model, HOLDOUT) == original.predict(NEW).astype(str).tolist()
    given = answers(model, HOLDOUT)
    assert np.mean(given.probabilities.argmax(axis=1) == given.predictions) > 0.8
    assert np.allclose(given.probabilities.sum(axis=1), 1, atol=1e-5)
    assert model.doubt is None


def test_a_regressor_with_whole_values_stays_one(tmp_path):
    original = RandomForestRegressor(1, max_depth=8, random_state=0).fit(X, (Y == "yes") * 3)
    model = loaded(export(tmp_path / "m.onnx", original, X))
    assert model.victim.api.output == "value"
    assert np.allclose(answers(model, HOLDOUT).predictions, original.predict(NEW))


def test_mixed_pipeline_gets_categories_in_its_own_spelling(tmp_path):
    def typed(frame):
        return (
            frame.drop(columns="y")
            .astype({"age": int, "income": "f", "ratio": "f"})
            .assign(city=" " + frame.city)
        )

    columns = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), NUMBERS))
    truth = np.where(TRAINING.city == "Wien", "yes", Y)
    original = make_pipeline(columns, LogisticRegression()).fit(typed(TRAINING), truth)
    holdout = HOLDOUT.assign(city=["Paris", *HOLDOUT.city[1:]], age=[30, None, *HOLDOUT.age[2:]])
    model = loaded(export(tmp_path / "m.onnx", original, typed(TRAINING)), holdout=holdout)
    assert labels(model, HOLDOUT) == original.predict(typed(HOLDOUT)).tolist()
    assert [feature.integer for feature in model.statistics.features] == [True, False, False, False]
    assert len(model.holdout.rows) == 198
    assert "(age, city)" in model.warnings[-1]


def test_a_map_of_named_features(tmp_path):
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType

    records, new = (f[["age", "city", "ratio"]].to_dict("records") for f in (TRAINING, HOLDOUT))
    forest = RandomForestClassifier(3, max_depth=5, random_state=0)
    original = make_pipeline(DictVectorizer(sparse=False), forest).fit(records, Y)
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    (tmp_path / "m.onnx").write_bytes(
        convert_sklearn(original, "m", types, target_opset=18).SerializeToString()
    )
    model = loaded(tmp_path / "m.onnx")
    assert labels(model, HOLDOUT) == original.predict(new).tolist()
    assert "income" in model.notes[0]


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_boosting_libraries(tmp_path, library):
    module, tools = pytest.importorskip(library), pytest.importorskip("onnxmltools")
    path, truth = tmp_path / "m.onnx", (Y == "yes").astype(int)
    types = [("x", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    if library == "catboost":
        original = module.CatBoostClassifier(9, verbose=0, thread_count=1, allow_writing_files=False).fit(
            X, truth
        )
        original.save_model(str(path), format="onnx")
    else:
        make = module.XGBClassifier if library == "xgboost" else module.LGBMClassifier
        original = make(n_estimators=9, n_jobs=1, verbosity=0).fit(X, truth)
        path.write_bytes(
            getattr(tools, f"convert_{library}")(original, initial_types=types).SerializeToString()
        )
    model = loaded(path, holdout=HOLDOUT, label="y")
    assert model.victim.api.classes == ("no", "yes")
    assert answers(model, HOLDOUT).predictions.tolist() == original.predict(NEW).tolist()
    assert np.median(abs(answers(model, HOLDOUT).probabilities - original.predict_proba(NEW))) < 1e-5
    assert model.doubt is None


@pytest.mark.filterwarnings("ignore")
def test_torch_logits_with_a_fixed_batch(tmp_path):
    import torch

    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(3, momentum=1), torch.nn.Linear(3, 4))
    network(torch.tensor(X))
    torch.onnx.export(network.eval(), (torch.tensor(X[:7]),), tmp_path / "m.onnx", dynamo=False)
    given = answers(loaded(tmp_path / "m.onnx"), HOLDOUT)
    expected = network(torch.tensor(NEW)).softmax(1).detach().numpy()
    assert given.predictions.tolist() == expected.argmax(1).tolist()
    assert np.allclose(given.probabilities, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "width", "classes"),
    [
        ("dictvectorizer_regressor", 12, 0),
        ("keras_churn_sigmoid", 11, 2),
        ("logreg_iris_ort", 2, 3),
        ("mlnet_multiclass", 8, 10),
        ("skl_gpr_double", 4, 0),
        ("skl_linear_14class", 12, 14),
        ("skl_logreg_zipmap", 4, 3),
        ("torch_diabetes_batch1", 8, 2),
        ("xgb_wine", 13, 3),
        ("xgb_wine_regressor", 13, 0),
    ],
)
def test_models_that_others_exported(shared, name, width, classes):
    statistics = pd.DataFrame({"feature": [f"f{i}" for i in range(width)], "mean": 1.0, "std": 2.0})
    model = loaded(shared / "onnx" / f"{name}.onnx", statistics)
    rows = plausible_rows(model.statistics.features, 10, np.random.default_rng(0))
    given = model.victim.answer(rows)
    assert len(model.victim.api.classes) == classes
    assert np.allclose(given.predictions, [model.victim.answer(row[None]).predictions[0] for row in rows])
    if classes:
        assert given.probabilities.argmax(axis=1).tolist() == given.predictions.tolist()
