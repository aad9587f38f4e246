"""A refit or a limit behind the inputs and outputs of models from several exporters."""

from dataclasses import replace

import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, neighbors, neural_network, svm, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from auditor.core.kinds import Settings
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.data.rows import plausible_rows
from auditor.models.load import with_onnx
from auditor.models.mitigations.graphs.limits import without_metadata
from auditor.models.mitigations.graphs.predictor import with_predictor
from auditor.models.mitigations.graphs.preprocessing import feature_matrix
from auditor.models.mitigations.regularisation.family import other_estimators, own_estimator
from auditor.models.mitigations.regularisation.fitting import new_refit
from auditor.models.mitigations.regularisation.ladders import Scale, ladders
from auditor.models.mitigations.release import Release
from auditor.models.model import Examples
from tests.models.builders import NUMBERS, export, loaded, logistic, people

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = people(400)
X = ROWS[NUMBERS].to_numpy("f")
LABELS = {
    "names": ROWS.y.to_numpy(str),
    "bits": (ROWS.y == "yes").to_numpy(int),
    "three": np.digitize(ROWS.age, [35, 45]),
    "value": (ROWS.age * 100 + ROWS.ratio * 3000).to_numpy(),
}


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def original(path, estimator, kind, options=None, **keys):
    library, inputs = type(estimator).__module__.partition(".")[0], [("x", FloatTensorType([None, 3]))]
    if estimator is None:
        logistic(path, scaler=True)
    elif library == "sklearn":
        export(path, estimator.fit(X, LABELS[kind]), X, options)
    else:
        convert = getattr(onnxmltools, f"convert_{library}")
        path.write_bytes(convert(estimator.fit(X, LABELS[kind]), initial_types=inputs).SerializeToString())
    return loaded(path, training=ROWS.assign(y=LABELS[kind]), label="y", **keys)


def run(proto):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    outputs = session.run(None, {session.get_inputs()[0].name: X[:7]})
    return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))


def forms(proto):
    return {n: list(o[0]) if isinstance(o, list) else (o.dtype, o.shape) for n, o in run(proto).items()}


def refitted(model):
    features = feature_matrix(model, model.training.rows)
    scale = Scale(len(X), len(model.bare.api.classes), 0.25)
    bases = (own_estimator(model, gaps=False), *other_estimators(scale.classes, gaps=False))
    recipe = next(own[0] for base in bases if base for own in ladders(base, scale))
    recipe = recipe.with_params(n_estimators=10) if "n_estimators" in recipe.params else recipe
    refit = new_refit(recipe, features, model.training.labels.astype(float), len(model.bare.api.classes))
    return recipe, refit.predict(features), with_predictor(model, refit)


@pytest.mark.parametrize(
    ("estimator", "kind", "options", "family"),
    [
        (LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1), "names", None, "lightgbm"),
        (LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1), "value", None, "lightgbm"),
        (XGBClassifier(n_estimators=5), "three", None, "xgboost"),
        (XGBRegressor(n_estimators=10), "value", None, "xgboost"),
        (ensemble.GradientBoostingClassifier(n_estimators=5), "names", {"raw_scores": True}, "boosting"),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), "bits", None, "hist_boosting"),
        (ensemble.RandomForestClassifier(5), "names", None, "forest"),
        (ensemble.RandomForestRegressor(5), "value", None, "forest"),
        (tree.DecisionTreeClassifier(), "three", {"zipmap": False}, "tree"),
        (scaled(linear_model.LogisticRegression()), "bits", None, "linear"),
        (
            scaled(neural_network.MLPClassifier(8, learning_rate_init=0.1, max_iter=20)),
            "names",
            None,
            "network",
        ),
        (scaled(svm.SVC()), "three", None, "lightgbm"),
        (scaled(neighbors.KNeighborsClassifier()), "bits", None, "lightgbm"),
        (None, "names", None, "linear"),
    ],
)
def test_a_refit_has_the_old_inputs_and_outputs_and_the_new_answers(
    tmp_path, estimator, kind, options, family
):
    model = original(tmp_path / "model.onnx", estimator, kind, options)
    recipe, expected, proto = refitted(model)
    assert recipe.family == family
    assert list(proto.graph.input) == list(model.graph.stored.graph.input)
    assert forms(proto) == forms(model.graph.stored)
    answers = with_onnx(model, proto.SerializeToString()).bare.answer(model.training.rows)
    if kind == "value":
        assert answers.predictions == pytest.approx(expected[:, 0], rel=1e-4)
    else:
        assert answers.probabilities == pytest.approx(expected, abs=1e-4)
        assert (answers.predictions == expected.argmax(axis=1)).mean() > 0.99


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("dictvectorizer_regressor", 12),
        ("logreg_iris_ort", 2),
        ("mlnet_multiclass", 8),
        ("torch_diabetes_batch1", 8),
    ],
)
def test_a_refit_and_a_limit_fit_into_other_peoples_exports(shared, name, width):
    statistics = pd.DataFrame({"feature": [f"f{at}" for at in range(width)], "mean": 0.0, "std": 1.0})
    model = loaded(shared / "onnx" / f"{name}.onnx", statistics)
    rows, classifies = (
        plausible_rows(model.statistics.features, 400, np.random.default_rng(0)),
        model.bare.api.classes,
    )
    model = replace(
        model, training=Examples(rows, (rows[:, 0] > 0).astype(int) if classifies else rows[:, 0] * 9)
    )
    _, expected, proto = refitted(model)
    release = Release.of_model(with_onnx(model, proto.SerializeToString())).limited(None if classifies else 2)
    limited = with_onnx(model, release.proto.SerializeToString(), output=release.target.output)
    wanted = expected.argmax(axis=1) if classifies else expected[:, 0]
    assert limited.bare.answer(rows).predictions == pytest.approx(wanted, abs=0.006)


def test_a_refit_keeps_no_training_row_that_the_preprocessing_held(tmp_path):
    estimator = make_pipeline(impute.KNNImputer(), linear_model.LogisticRegression())
    model = original(tmp_path / "model.onnx", estimator, "bits")
    assert STORED_DATA.run(model, Settings())[0].metrics["stored_rows"].value > 300
    refit = with_onnx(model, refitted(model)[2].SerializeToString())
    assert STORED_DATA.run(refit, Settings())[0].metrics["stored_rows"].value == 0


@pytest.mark.parametrize("decimals", [None, 1])
@pytest.mark.parametrize("output", [{}, {"threshold": 0.15}])
@pytest.mark.parametrize(
    "estimator", [LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1), scaled(svm.SVC()), None]
)
def test_a_limit_in_the_graph_changes_no_decision(tmp_path, estimator, output, decimals):
    model = original(tmp_path / "model.onnx", estimator, "names", output=output)
    release = Release.of_model(model).limited(decimals)
    (tmp_path / "limited.onnx").write_bytes(release.proto.SerializeToString())
    limited = loaded(tmp_path / "limited.onnx", classes=release.target.classes, output=release.target.output)
    before, after = (each.bare.answer(model.training.rows) for each in (model, limited))
    assert limited.bare.api.classes == model.bare.api.classes
    assert np.array_equal(before.predictions, after.predictions)
    if decimals is None:
        assert len(run(release.proto)) == 1
        assert after.probabilities is None
    else:
        assert after.probabilities == pytest.approx(before.probabilities.round(1), abs=1e-6)


def test_a_regressor_is_rounded_to_hundreds(tmp_path):
    model = original(tmp_path / "model.onnx", linear_model.LinearRegression(), "value")
    (before,), (after,) = (
        run(model.graph.stored).values(),
        run(Release.of_model(model).limited(-2).proto).values(),
    )
    assert np.array_equal(after, before.round(-2))


def test_metadata_is_stripped_at_every_level(tmp_path):
    path = logistic(tmp_path / "model.onnx", scaler=True)
    proto = onnx.load(path)
    for part in (proto, proto.graph, proto.graph.node[0], proto.graph.input[0], proto.graph.initializer[0]):
        part.doc_string = "/home/ada/train.py"
        part.metadata_props.add(key="trace", value="/home/ada/train.py")
    assert b"ada" not in without_metadata(proto).SerializeToString()
