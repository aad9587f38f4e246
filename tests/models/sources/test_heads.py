"""A model that predicts several things is read rightly, or asks for the key that says which."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

from tests.models.builders import NUMBERS, SCALED, WEIGHTS, answers, export, graph, loaded, people, refusal

TRAINING, HOLDOUT = people(300), people(400, 1)
X, NEW = (frame[NUMBERS].to_numpy(np.float32) for frame in (TRAINING, HOLDOUT))
LABELLED = {"holdout": HOLDOUT, "label": "y", "inputs": SCALED}
TWO = np.column_stack([[0, 3, 0], WEIGHTS])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(5, random_state=0),
        MultiOutputClassifier(DecisionTreeClassifier(random_state=0)),
    ],
)
def test_two_labels(tmp_path, estimator):
    original = estimator.fit(X, np.column_stack([TRAINING.income > 50_000, TRAINING.y == "yes"]).astype(int))
    path = export(tmp_path / "m.onnx", original, X, {"zipmap": False})
    assert "`output.column`" in refusal(path, holdout=HOLDOUT, label="y")
    model = loaded(path, holdout=HOLDOUT, label="y", output={"column": 1})
    assert model.doubt is None
    for count in (1, 2, 400):  # two rows of two labels leave the axes in doubt
        given = answers(model, HOLDOUT[:count])
        assert given.predictions.tolist() == original.predict(NEW[:count])[:, 1].tolist()
        assert np.allclose(given.probabilities, original.predict_proba(NEW[:count])[1], atol=1e-4)


def test_a_sigmoid_for_each_label(tmp_path):
    path = graph(tmp_path / "m.onnx", [("MatMul", "x w", "z"), ("Sigmoid", "z", "out")], w=TWO)
    assert "`output.column`" in refusal(path, **LABELLED)
    assert loaded(path, output={"column": 1}, **LABELLED).doubt is None


def test_a_logit_for_each_label_is_not_blamed_on_the_order_of_columns(tmp_path):
    path = graph(tmp_path / "m.onnx", [("MatMul", "x w", "out")], w=TWO)
    assert "`output: {column: 1}`" in loaded(path, **LABELLED).doubt
    assert loaded(path, output={"column": 1}, **LABELLED).doubt is None
    pair = graph(path, [("MatMul", "x w", "out")], w=TWO[:, :1] + np.outer(WEIGHTS, [-0.5, 0.5]))
    assert loaded(pair, **LABELLED).doubt is None


def test_a_named_output_keeps_its_own_label(tmp_path):
    nodes = [
        node
        for head in "ab"
        for node in [
            ("MatMul", f"x w{head}", f"z{head}"),
            ("Softmax", f"z{head}", f"p{head}"),
            ("ArgMax", f"p{head}", f"l{head}", {"axis": 1}),
        ]
    ]
    weights = {"wa": np.outer(TWO[:, 0], [-1, 1]), "wb": np.outer(WEIGHTS, [-1, 1])}
    path = graph(tmp_path / "m.onnx", nodes, outputs=["la", "pa", "lb", "pb"], **weights)
    assert "one of pa, pb" in refusal(path, **LABELLED)
    given = answers(loaded(path, output={"name": "pb"}, **LABELLED), HOLDOUT)
    assert given.predictions.tolist() == given.probabilities.argmax(axis=1).tolist()


def test_a_value_beside_probabilities_needs_its_name(tmp_path):
    nodes = [("MatMul", "x w", "z"), ("Softmax", "z", "p"), ("MatMul", "x v", "value")]
    path = graph(tmp_path / "m.onnx", nodes, outputs=["p", "value"], w=TWO, v=WEIGHTS[:, None])
    assert "one of p, value" in refusal(path, **LABELLED | {"holdout": HOLDOUT.assign(y=HOLDOUT.ratio)})
