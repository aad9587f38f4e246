import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn import ensemble, gaussian_process, impute, linear_model, neighbors, neural_network, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from auditor.core.kinds import Settings
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.load import with_onnx
from auditor.models.sources.onnx.graph import read_graph
from tests.models.builders import CENTER, NUMBERS, SCALE, SCALED, export, loaded, logistic, people

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)


def table(count, seed):
    rows = people(count, seed)
    codes = pd.factorize(rows.city, sort=True)[0]
    return rows[NUMBERS].assign(city=codes).astype("f").assign(y=1 * (rows.y == "yes"))


TRAINING, HOLDOUT = table(400, 0), table(300, 1)
RAW = TRAINING[NUMBERS].to_numpy()
PREPROCESSING = {
    "alone": list,
    "scaled": lambda: [StandardScaler()],
    "one-hot": lambda: [
        make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(sparse_output=False), [3]))
    ],
    "pca": lambda: [StandardScaler(), PCA(3)],
}
STORING = {
    "svc": lambda: [svm.SVC()],
    "svr": lambda: [svm.SVR()],
    "neighbours": lambda: [neighbors.KNeighborsClassifier()],
    "process": lambda: [gaussian_process.GaussianProcessRegressor(alpha=1, optimizer=None)],
    "imputer": lambda: [impute.KNNImputer(), linear_model.LinearRegression()],
}


def search(path, features=NUMBERS, training=TRAINING, holdout=HOLDOUT, **keys):
    model = loaded(
        path, HOLDOUT[features].describe(), training=training, holdout=holdout, inputs_verified=True, **keys
    )
    (found,) = STORED_DATA.run(model, Settings())
    return found


def fitted(tmp_path, steps, training=TRAINING):
    features = training.drop(columns="y").to_numpy()
    pipeline = make_pipeline(*steps).fit(features, training.y)
    return export(tmp_path / "m.onnx", pipeline, features), pipeline


def planted(tmp_path, change):
    proto = onnx.load(logistic(tmp_path / "m.onnx", scaler=True))
    change(proto)
    onnx.save(proto, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("before", PREPROCESSING)
@pytest.mark.parametrize("storing", STORING)
def test_counts_the_rows_that_a_model_keeps(tmp_path, storing, before):
    path, pipeline = fitted(tmp_path, [*PREPROCESSING[before](), *STORING[storing]()])
    found = search(path, [*NUMBERS, "city"])
    kept = len(getattr(pipeline[-1], "support_", TRAINING))
    assert found.metrics["stored_rows"].value == found.facts["matched_rows"] == kept
    assert found.metrics["stored_rows"].low is None


@pytest.mark.parametrize(
    "steps",
    [
        [linear_model.LogisticRegression()],
        [svm.LinearSVR(random_state=0)],
        [neural_network.MLPClassifier((4, 4), max_iter=30, random_state=0)],
        [ensemble.ExtraTreesClassifier(5, random_state=0)],
        [ensemble.GradientBoostingClassifier(n_estimators=5)],
        [PCA(4), linear_model.Ridge()],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_finds_nothing_in_a_model_that_keeps_nobody(tmp_path, steps):
    found = search(fitted(tmp_path, [*PREPROCESSING["one-hot"](), *steps])[0], [*NUMBERS, "city"])
    assert [metric.value for metric in found.metrics.values()] == [0, 0]
    assert not found.tables


def test_finds_nothing_in_other_peoples_models_but_the_gaussian_process(shared):
    storing = []
    for path in sorted((shared / "onnx").glob("*.onnx")):
        width = read_graph(path).inputs[0].width
        rows = pd.DataFrame(np.random.default_rng(0).integers(4, size=(600, width)) / 2).add_prefix("x")
        model = loaded(path, rows.describe(), training=rows[:300], inputs_verified=True)
        (found,) = STORED_DATA.run(model, Settings())
        storing += [path.stem] * any(metric.value for metric in found.metrics.values())
    assert storing == ["skl_gpr_double"]


def test_an_operator_that_keeps_rows_decides_without_training_rows(tmp_path):
    path, pipeline = fitted(tmp_path, [StandardScaler(), svm.SVC()])
    found = search(path, [*NUMBERS, "city"], training=None)
    assert found.metrics["stored_rows"].model_dump(exclude_defaults=True) == {
        "value": len(pipeline[-1].support_)
    }


def test_kept_rows_that_match_nobody_are_left_open(tmp_path):
    found = search(fitted(tmp_path, [svm.SVC()])[0], [*NUMBERS, "city"], training=table(300, 5))
    assert found.metrics["stored_rows"].low == 0 < found.metrics["stored_rows"].high
    assert "none of them is in the training" in found.incomplete


def test_an_imputer_that_was_fitted_on_both_files_holds_both(tmp_path):
    rows = pd.concat([TRAINING, HOLDOUT], ignore_index=True)
    rows.loc[::7, "ratio"] = np.nan
    path, _ = fitted(tmp_path, STORING["imputer"](), rows)
    assert search(path, [*NUMBERS, "city"], rows[:400], rows[400:]).facts["matched_rows"] == 700


def test_finds_rows_behind_a_plain_product(tmp_path):
    process = gaussian_process.GaussianProcessRegressor(
        gaussian_process.kernels.DotProduct(), alpha=1, optimizer=None
    )
    path, _ = fitted(tmp_path, [StandardScaler(), process])
    assert search(path, [*NUMBERS, "city"]).metrics["stored_rows"].value == len(TRAINING)


@pytest.mark.parametrize(
    ("values", "count"),
    [
        pytest.param(RAW[7:8], 1, id="one row"),
        pytest.param(RAW[:50].T, 50, id="transposed"),
        pytest.param(RAW[:50].ravel(), 50, id="flat"),
        pytest.param((RAW[:50] - CENTER) / SCALE, 50, id="scaled, in double precision"),
        pytest.param(((RAW[:50] - CENTER) / SCALE).astype(np.float16), 50, id="half precision"),
        pytest.param(np.vstack([RAW[:9], RAW[9:99] * 1.01]), 9, id="among other rows"),
        pytest.param(RAW[:50] * 1.01, 0, id="other rows"),
    ],
)
def test_finds_rows_in_a_constant_that_nothing_reads(tmp_path, values, count):
    path = planted(
        tmp_path, lambda proto: proto.graph.initializer.append(numpy_helper.from_array(values, "spare"))
    )
    found = search(path)
    assert found.metrics["stored_rows"].value == count
    assert found.tables.get("places", ()) == (
        {"where": "constant 'spare'", "kind": "rows", "count": count},
    ) * (count > 0)


def test_finds_rows_in_a_subgraph_in_external_weights_and_in_metadata(tmp_path):
    def change(proto):
        kept = helper.make_node("Constant", [], ["kept"], value=numpy_helper.from_array(RAW[:30]))
        body = helper.make_graph(
            [kept], "body", [], [helper.make_tensor_value_info("kept", TensorProto.FLOAT, None)]
        )
        proto.graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
        proto.graph.node.append(
            helper.make_node("If", ["always"], ["unused"], then_branch=body, else_branch=body)
        )
        proto.graph.initializer.append(numpy_helper.from_array(RAW[100:200], "outside"))
        helper.set_model_props(proto, {"example": str(RAW[300:302].tolist())})

    proto = onnx.load(planted(tmp_path, change))
    onnx.save(proto, tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    found = search(tmp_path / "split.onnx")
    assert found.metrics["stored_rows"].value == 132
    assert "constant 'kept' inside node 6 (If)" in [place["where"] for place in found.tables["places"]]


def test_finds_raw_rows_in_a_model_that_takes_scaled_ones(tmp_path):
    proto = onnx.load(logistic(tmp_path / "m.onnx"))
    proto.graph.initializer.append(numpy_helper.from_array(RAW[:5], "spare"))
    onnx.save(proto, tmp_path / "m.onnx")
    assert search(tmp_path / "m.onnx", inputs=SCALED).metrics["stored_rows"].value == 5


def test_patterns_that_both_files_share_are_no_finding(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).integers(3, size=(700, 3)), columns=NUMBERS)
    grid = np.vstack([np.eye(3), [[0, 1, 2], [2, 1, 0]]])
    path = planted(
        tmp_path, lambda proto: proto.graph.initializer.append(numpy_helper.from_array(grid, "grid"))
    )
    assert search(path, training=rows[:400], holdout=rows[400:]).metrics["stored_rows"].value == 0


def test_a_retrained_model_is_judged_by_its_own_graph(tmp_path):
    path, _ = fitted(tmp_path, [StandardScaler(), svm.SVC()])
    model, settings = (
        loaded(path, HOLDOUT.drop(columns="y").describe(), training=TRAINING, label="y"),
        Settings(),
    )
    (tmp_path / "new").mkdir()
    content = fitted(tmp_path / "new", [StandardScaler(), linear_model.LogisticRegression()])[0].read_bytes()
    before, after = (STORED_DATA.run(each, settings)[0] for each in (model, with_onnx(model, content)))
    assert before.metrics["stored_rows"].value > 0 == after.metrics["stored_rows"].value


def test_does_not_apply_to_a_function():
    (found,) = STORED_DATA.run(loaded(lambda rows: rows.age), Settings())
    assert found.missing
    assert not found.applies
