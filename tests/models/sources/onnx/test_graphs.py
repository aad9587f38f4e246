"""Inputs and outputs of every shape, and models that are broken."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper

from auditor.models.sources.onnx import runtime
from tests.models.builders import (
    CENTER,
    NUMBERS,
    SCALE,
    SCALED,
    WEIGHTS,
    answers,
    figures,
    graph,
    labels,
    loaded,
    logistic,
    people,
    refusal,
)

HOLDOUT = people(300, 1)
LOGITS = (HOLDOUT[NUMBERS].to_numpy() - CENTER) / SCALE @ WEIGHTS
W = WEIGHTS[:, None]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("shape", [(None, 3), (1, 3), (7, 3), (3,), (None, 1, 3), (None, None)])
def test_any_batch_shape(path, shape):
    given = answers(loaded(logistic(path, shape=shape), inputs=SCALED), HOLDOUT)
    assert np.allclose(given.probabilities[:, 1], 1 / (1 + np.exp(-LOGITS)), atol=1e-5)


def test_one_number_is_a_logit_or_a_value_by_the_labels_and_never_by_its_name(path):
    graph(path, [("MatMul", "x w", "probability")], outputs=["probability"], w=W)
    assert loaded(path, inputs=SCALED).victim.api.output == "value"
    assert (
        loaded(path, inputs=SCALED, holdout=HOLDOUT.assign(y=LOGITS), label="y").victim.api.output == "value"
    )
    for keys in (
        {"holdout": HOLDOUT, "label": "y"},
        {"output": {"kind": "logits"}, "classes": ["no", "yes"]},
    ):
        assert (
            labels(loaded(path, inputs=SCALED, **keys), HOLDOUT) == np.where(LOGITS > 0, "yes", "no").tolist()
        )


def test_classes_that_are_not_in_sorted_order_are_told_from_the_answers(path):
    model = loaded(
        logistic(path), inputs=SCALED, holdout=HOLDOUT.replace({"yes": "good", "no": "poor"}), label="y"
    )
    assert model.victim.api.classes == ("poor", "good")
    assert model.doubt is None


def test_a_label_alone(path):
    nodes = [("MatMul", "x w", "z"), ("ArgMax", "z", "out", {"axis": 1})]
    model = loaded(graph(path, nodes, w=np.hstack([-W, W])), inputs=SCALED)
    assert model.victim.api.output == "label"
    assert answers(model, HOLDOUT).predictions.tolist() == (LOGITS > 0).tolist()
    assert "labels alone" in refusal(path, inputs=SCALED, exposure={"output": "probabilities"})


def test_a_threshold(path):
    model = loaded(logistic(path), inputs=SCALED, output={"threshold": 0.9})
    assert answers(model, HOLDOUT).predictions.tolist() == (np.log(9) < LOGITS).tolist()


def test_several_outputs_need_a_name_only_where_none_is_probabilities(path):
    graph(path, [("MatMul", "x w", "a"), ("Sigmoid", "a", "b")], outputs=["a", "b"], w=W)
    assert loaded(path, inputs=SCALED).victim.api.output == "probabilities"
    graph(path, [("MatMul", "x w", "a"), ("Neg", "a", "b")], outputs=["a", "b"], w=W)
    assert "one of a, b" in refusal(path, inputs=SCALED)
    assert np.allclose(
        answers(loaded(path, inputs=SCALED, output={"name": "b"}), HOLDOUT).predictions, -LOGITS, atol=1e-5
    )


def test_numbers_and_coded_categories_in_two_tensors(path):
    inputs = [
        helper.make_tensor_value_info("c", TensorProto.INT64, [None, 1]),
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3]),
    ]
    nodes = [("MatMul", "x w", "z"), ("Gather", "e c", "g"), ("Add", "z g", "out")]
    graph(path, nodes, inputs=inputs, w=W, e=[0.0, 5.0, 9.0])
    model = loaded(path, inputs=[*SCALED, {"feature": "city", "codes": {"Wien": 0, "Graz": 1, "Linz": 2}}])
    expected = LOGITS + HOLDOUT.city.map({"Wien": 0, "Graz": 5, "Linz": 9})
    assert np.allclose(answers(model, HOLDOUT).predictions, expected, atol=1e-4)


def test_one_hot_and_missing_values_outside_the_model(path):
    graph(path, [("MatMul", "x w", "out")], w=[[1.0], [100.0], [200.0]])
    inputs = [{"feature": "age", "missing": 7}, {"feature": "city", "one_hot": ["Linz", "Wien"]}]
    rows = pd.DataFrame({"age": [30, None, 30], "city": ["wien", "Linz", "Graz"]})
    assert answers(loaded(path, inputs=inputs), rows).predictions.tolist() == [230, 107, 30]


def test_external_weights_are_listed_and_must_stay_in_the_folder(path):
    onnx.save(onnx.load(logistic(path)), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert loaded(path, inputs=SCALED).files == (path, path.with_name("w.bin"))
    path.with_name("w.bin").write_bytes(b"cut")
    assert "external weights cannot be read" in refusal(path)
    path.with_name("w.bin").unlink()
    assert "w.bin: No such file" in refusal(path)
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = "../w.bin"
    path.write_bytes(proto.SerializeToString())
    assert "outside its own folder" in refusal(path)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda whole: whole[:90], lambda _: b"PK\x03\x04 a zip file"]
)
def test_files_that_are_no_model(path, damage):
    path.write_bytes(damage(logistic(path).read_bytes()))
    assert "not an ONNX model" in refusal(path)


def test_an_unknown_operator(path):
    assert "cannot load it" in refusal(graph(path, [("Guess", "x", "out")]))


def test_a_model_that_returns_nan(path):
    assert "returns NaN" in refusal(
        graph(path, [("MatMul", "x w", "z"), ("Log", "z", "out")], w=W), inputs=SCALED
    )


def test_a_query_outside_the_domain_of_a_sound_model_is_answered_at_the_bound(path):
    graph(path, [("Log", "x", "l"), ("MatMul", "l w", "out")], w=[[1.0], [0.0], [0.0]])
    statistics = pd.DataFrame({"feature": NUMBERS, "min": 1, "max": 9})
    given = loaded(path, statistics).victim.answer(np.array([[-5.0, 2, 2], [20, 2, 2]]))
    assert given.predictions == pytest.approx([0, np.log(20)])


def test_a_model_that_never_returns(path, monkeypatch):
    monkeypatch.setattr(runtime, "CALL_SECONDS", 0.1)
    step, go, value = (
        helper.make_tensor_value_info(name, kind, None if name == "v" else [])
        for name, kind in [("step", TensorProto.INT64), ("go", TensorProto.BOOL), ("v", TensorProto.FLOAT)]
    )
    nodes = [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Neg", ["v"], ["next"])]
    ends = [helper.make_empty_tensor_value_info(name) for name in ("again", "next")]
    body = helper.make_graph(nodes, "body", [step, go, value], ends)
    graph(path, [("Loop", "n yes x", "out", {"body": body})], n=2**62, yes=True)
    assert "no answer within the limit" in refusal(path)


def test_every_problem_at_once(path, tmp_path):
    path.write_bytes(b"")
    (tmp_path / "s.csv").write_text("feature,mean,variance\nage,40,-1\n")
    message = refusal(path, tmp_path / "s.csv", holdout=HOLDOUT, label="z")
    assert ["not an ONNX" in message, "s.csv:2" in message, "no column 'z'" in message] == [True] * 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"statistics": figures().drop(columns="age")}, "takes 3 columns, but the statistics list 2"),
        ({"inputs": SCALED[:2]}, "these entries make 2"),
        ({"inputs": [*SCALED[:2], {"feature": "rato"}]}, "did you mean 'ratio'"),
        ({"sensitive": ["aeg"]}, "did you mean 'age'"),
        ({"holdout": HOLDOUT.drop(columns="ratio")}, "no column 'ratio'"),
        ({"holdout": HOLDOUT.assign(y=HOLDOUT.city), "label": "y"}, "none of the model's classes"),
        ({"classes": ["a", "b", "c"]}, "has 2 classes"),
    ],
)
def test_a_target_that_does_not_fit_its_model(path, keys, cause):
    assert cause in refusal(logistic(path, scaler=True), **keys)


def test_functions_get_raw_features_and_may_return_labels_probabilities_or_values():
    def share(frame):
        assert set(frame.city) <= {"Graz", "Linz", "Wien"}
        return (1 + np.tanh((frame[NUMBERS] - CENTER) / SCALE @ WEIGHTS / 2)) / 2

    keys = {"statistics": HOLDOUT.describe(include="all"), "holdout": HOLDOUT, "label": "y"}
    for function in (
        share,
        lambda frame: share(frame) > 0.5,
        lambda frame: np.where(share(frame) > 0.5, "yes", "no"),
        lambda frame: pd.DataFrame({"yes": share(frame), "no": 1 - share(frame)}),
    ):
        assert labels(loaded(function, **keys), HOLDOUT) == np.where(LOGITS > 0, "yes", "no").tolist()
    assert loaded(lambda frame: frame.income * 1.01).victim.api.output == "value"
    assert "raised KeyError" in refusal(lambda frame: frame["height"])
    assert "one answer for each row" in refusal(lambda frame: [1])


def test_a_threshold_inside_the_graph_is_found(path):
    nodes = [("MatMul", "x w", "z"), ("Sigmoid", "z", "p"), ("Greater", "p t", "flag")]
    graph(path, nodes, outputs=["p", "flag"], w=W, t=0.15)
    assert loaded(path, inputs=SCALED).victim.api.threshold == pytest.approx(0.15, abs=0.005)
    assert loaded(logistic(path), inputs=SCALED).victim.api.threshold == 0.5


@pytest.mark.parametrize("word", [b"MatMul", b"center"])
def test_a_damaged_name_is_refused(tmp_path, word):
    path = logistic(tmp_path / "m.onnx", scaler=True)
    path.write_bytes(path.read_bytes().replace(word, b"\xff" + word[1:]))
    assert "damaged" in refusal(path)
