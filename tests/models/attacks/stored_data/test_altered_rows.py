"""Rows that the file holds in a form that its graph never computes."""

import base64
import gzip
import io
import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper
from sklearn.cluster import KMeans
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditor.core.kinds import Settings
from auditor.models.attacks.stored_data import STORED_DATA
from tests.models.builders import export, graph, loaded

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(900, 6)) * [10, 2, 3000, 1, 5, 0.1] + 40).add_prefix("x").astype("f")
TRAINING, HOLDOUT, OTHERS = ROWS[:300], ROWS[300:600], ROWS[600:].to_numpy()
RAW = TRAINING.to_numpy()
STANDARD = StandardScaler().fit_transform(RAW)


def search(path, **files):
    (found,) = STORED_DATA.run(loaded(path, HOLDOUT.describe(), inputs_verified=True, **files), Settings())
    return found


def stored_rows(tmp_path, arrays, training=TRAINING, holdout=HOLDOUT):
    path = graph(tmp_path / "m.onnx", [("MatMul", "x w", "out")], shape=(None, 6), w=np.ones((6, 1)))
    proto = onnx.load(path)
    proto.graph.initializer.extend(numpy_helper.from_array(a, f"spare{at}") for at, a in enumerate(arrays))
    onnx.save(proto, path)
    return search(path, training=training, holdout=holdout).metrics["stored_rows"].value


ALTERATIONS = {
    "8 bits": lambda rows: [(StandardScaler().fit_transform(rows) * 30).round().astype(np.int8)],
    "rounded": lambda rows: [rows.round(2)],
    "negated": lambda rows: [-2 * rows.T],
    "some columns": lambda rows: [rows[:, [4, 0, 2]]],
    "more columns": lambda rows: [np.hstack([OTHERS, rows])],
    "two halves": lambda rows: np.hsplit(rows, 2),
    "a vector for each column": lambda rows: list(rows.T),
    "text": lambda rows: [np.array([",".join(map(str, row)) for row in rows], object)],
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_finds_altered_rows_but_not_other_peoples(tmp_path, alter):
    assert stored_rows(tmp_path, alter(RAW)) == pytest.approx(len(RAW), rel=0.01)
    assert stored_rows(tmp_path, alter(OTHERS)) == 0


@pytest.mark.parametrize(
    ("arrange", "count"),
    [
        pytest.param(lambda rows: rows[:50].T, 50, id="a vector for each column"),
        pytest.param(lambda rows: [rows[:50, ::-1]], 50, id="another order"),
        pytest.param(lambda rows: [rows[:50, 1:5].T], 50, id="some columns"),
        pytest.param(lambda rows: [rows[:6, 1:3]], 6, id="two columns"),
        pytest.param(lambda rows: [np.hstack([rows[:50], rows[:50] / 7])], 50, id="many more columns"),
        pytest.param(lambda rows: [np.sort(rows, axis=0)], 0, id="quantiles"),
        pytest.param(lambda rows: [np.random.default_rng(0).permuted(rows, axis=0)], 0, id="shuffled apart"),
    ],
)
def test_finds_a_few_rows_in_any_arrangement_of_their_columns(tmp_path, arrange, count):
    rows = ROWS.assign(x4=np.exp(ROWS.x3 - 40), x5=ROWS.x3 / 5)  # related columns match more by chance
    assert stored_rows(tmp_path, arrange(rows[:300].to_numpy()), rows[:300], rows[300:600]) == count


def archived(rows):
    np.savez_compressed(file := io.BytesIO(), np.column_stack([rows, rows[:, 0] > 40]))
    return file.getvalue()


PACKINGS = {
    "after a header": lambda rows: b"\0id" + rows.tobytes(),
    "scaled": lambda rows: ((rows - 40) / 2).tobytes(),
    "archive": archived,
    "pickled frame": lambda rows: pickle.dumps(pd.DataFrame(rows).astype({1: float, 2: float})),
    "compressed text": lambda rows: gzip.compress(pd.DataFrame(rows).to_csv(index=False).encode()),
}
HIDING_PLACES = {
    "tensor": lambda proto, content: proto.graph.initializer.append(
        numpy_helper.from_array(np.frombuffer(content, np.uint8), "spare")
    ),
    "string": lambda proto, content: proto.graph.initializer.add(
        name="spare", data_type=onnx.TensorProto.STRING, dims=[1], string_data=[content]
    ),
    "metadata": lambda proto, content: helper.set_model_props(
        proto, {"a": base64.b64encode(content).decode()}
    ),
}


def with_bytes(tmp_path, content, place="tensor", rows=ROWS):
    nodes = [("Sub", "x c", "d"), ("Div", "d s", "z"), ("MatMul", "z w", "out")]
    path = graph(tmp_path / "m.onnx", nodes, shape=(None, 6), c=40.0, s=2.0, w=np.ones((6, 1)))
    HIDING_PLACES[place](proto := onnx.load(path), content)
    onnx.save(proto, path)
    return search(path, training=rows[:300], holdout=rows[300:600])


@pytest.mark.parametrize(
    ("packing", "place"),
    [*((each, "tensor") for each in PACKINGS), ("archive", "string"), ("archive", "metadata")],
)
def test_finds_rows_in_plain_bytes_but_not_other_peoples(tmp_path, packing, place):
    own, others = (with_bytes(tmp_path, PACKINGS[packing](rows), place) for rows in (RAW, OTHERS))
    assert (own.metrics["stored_rows"].value, others.metrics["stored_rows"].value) == (len(RAW), 0)
    assert (others.incomplete, others.metrics["stored_identifiers"].value) == (None, 0)


def test_finds_pickled_columns_of_small_integers(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).integers(9, size=(900, 6)), columns=ROWS.columns)
    own, others = (
        with_bytes(tmp_path, pickle.dumps(part.copy()), rows=rows) for part in (rows[:300], rows[600:])
    )
    assert own.metrics["stored_rows"].value == pytest.approx(300, abs=3)
    assert others.metrics["stored_rows"].value == 0


def test_finds_pickled_addresses(tmp_path):
    found = with_bytes(tmp_path, pickle.dumps([f"client{at}@mail.org" for at in range(7)]))
    assert found.metrics["stored_identifiers"].value == 7


@pytest.mark.parametrize(
    "pack",
    [TRAINING.to_parquet, lambda: gzip.compress(bytes(40_000_000), 1), lambda: archived(RAW)[:-30]],
    ids=["parquet", "huge", "cut off"],
)
def test_bytes_that_cannot_be_searched_prevent_a_pass(tmp_path, pack):
    assert "constant 'spare'" in with_bytes(tmp_path, pack()).incomplete


def test_a_lookup_table_of_places_is_nobodys_rows(tmp_path):
    rows = ROWS[:600].copy()
    rows[["x0", "x1"]] = OTHERS[np.arange(600) % 100, :2]
    assert stored_rows(tmp_path, [OTHERS[:100, :2]], rows[:300], rows[300:]) == 0


def test_centroids_are_nobodys_rows(tmp_path):
    centroids = KMeans(30, n_init=1, random_state=0).fit(STANDARD).cluster_centers_
    assert stored_rows(tmp_path, [centroids]) == 0


@pytest.mark.parametrize("values", [3, 8, 20])
def test_tables_of_small_integers_are_nobodys_rows(tmp_path, values):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(values, size=(600, 6)), columns=ROWS.columns)
    tables = [rng.integers(values, size=(200, width)) for width in (2, 3, 6, 9)]
    assert stored_rows(tmp_path, tables, rows[:300], rows[300:]) == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("files", [{}, {"holdout": HOLDOUT}], ids=["statistics", "holdout"])
def test_without_training_rows_a_table_like_real_rows_prevents_a_pass(tmp_path, files):
    def incomplete(*steps):
        pipeline = make_pipeline(StandardScaler(), *steps).fit(RAW, STANDARD[:, 0])
        return search(export(tmp_path / "m.onnx", pipeline, RAW), **files).incomplete

    assert "Add `training`" in incomplete(KernelPCA(3, kernel="poly"), LinearRegression())
    assert incomplete(MLPRegressor(max_iter=20, random_state=0)) is None
