"""TreeEnsemble of opset 5, local functions and optional inputs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.models.builders import (
    CENTER,
    NUMBERS,
    SCALE,
    SCALED,
    WEIGHTS,
    answers,
    loaded,
    logistic,
    people,
    refusal,
)

HOLDOUT = people(200, 1)
TRUTH = 1 / (1 + np.exp(-(HOLDOUT[NUMBERS].to_numpy() - CENTER) / SCALE @ WEIGHTS))
OPSETS = [helper.make_opsetid(*each) for each in [("", 18), ("ai.onnx.ml", 5), ("local", 1)]]


def saved(path, nodes, functions=(), **options):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3])
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("out")])
    onnx.save(
        helper.make_model(graph, opset_imports=OPSETS, ir_version=10, functions=functions), path, **options
    )
    return path


def call(name, given="x", result="out"):
    return helper.make_node(name, [given], [result], domain="local")


def function(name, nodes):
    return helper.make_function("local", name, ["x"], ["out"], nodes, OPSETS)


def test_tree_ensemble_with_a_logistic_transform_and_tests_of_membership(tmp_path):
    def tensor(values, kind="f"):
        return numpy_helper.from_array(np.array(values, kind))

    trees = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["out"],
        domain="ai.onnx.ml",
        n_targets=1,
        post_transform=2,
        tree_roots=[0, 1],
        nodes_featureids=[2, 0],
        nodes_modes=tensor([0, 6], "u1"),
        nodes_splits=tensor([0.3, 0]),
        membership_values=tensor([40, 41, np.nan]),
        nodes_truenodeids=[0, 2],
        nodes_falsenodeids=[1, 3],
        nodes_trueleafs=[1, 1],
        nodes_falseleafs=[1, 1],
        leaf_targetids=[0] * 4,
        leaf_weights=tensor([1, -1, 0.5, 0]),
    )
    model = loaded(saved(tmp_path / "m.onnx", [trees]), holdout=HOLDOUT)
    logits = np.where(HOLDOUT.ratio <= 0.3, 1, -1) + 0.5 * HOLDOUT.age.isin([40, 41])
    assert np.allclose(answers(model, HOLDOUT).probabilities[:, 1], 1 / (1 + np.exp(-logits)), atol=1e-5)
    assert model.doubt is None


def test_a_sigmoid_and_external_weights_inside_a_function(tmp_path):
    weights = helper.make_node(
        "Constant", [], ["w"], value=numpy_helper.from_array(WEIGHTS[:, None].astype("f"))
    )
    nodes = [
        weights,
        helper.make_node("MatMul", ["x", "w"], ["z"]),
        helper.make_node("Sigmoid", ["z"], ["out"]),
    ]
    external = {
        "save_as_external_data": True,
        "location": "w.bin",
        "size_threshold": 0,
        "convert_attribute": True,
    }
    path = saved(tmp_path / "m.onnx", [call("Head")], [function("Head", nodes)], **external)
    model = loaded(path, inputs=SCALED)
    assert np.allclose(answers(model, HOLDOUT).probabilities[:, 1], TRUTH, atol=1e-5)
    assert model.files == (path, tmp_path / "w.bin")


def test_functions_that_expand_without_bound(tmp_path):
    doubling = [function(f"F{n}", [call(f"F{n + 1}", "x", "y"), call(f"F{n + 1}", "y")]) for n in range(60)]
    assert "expand past the limit" in refusal(saved(tmp_path / "m.onnx", [call("F0")], doubling))
    assert "call themselves" in refusal(saved(tmp_path / "m.onnx", [call("F")], [function("F", [call("F")])]))


@pytest.mark.parametrize("looked_at", [False, True])
def test_an_optional_input_is_left_out(tmp_path, looked_at):
    proto = onnx.load(logistic(tmp_path / "m.onnx"))
    optional = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [None, 1]))
    proto.graph.input.insert(0, helper.make_value_info("mask", optional))
    if looked_at:
        proto.graph.node.append(helper.make_node("OptionalHasElement", ["mask"], ["masked"]))
        proto.graph.node.append(helper.make_node("Cast", ["masked"], ["offset"], to=TensorProto.FLOAT))
        proto.graph.node.append(helper.make_node("Add", ["z", "offset"], ["shifted"]))
        proto.graph.node.append(helper.make_node("Sigmoid", ["shifted"], ["p"]))
        proto.graph.output[0].name = "p"
    onnx.save(proto, tmp_path / "m.onnx")
    given = answers(loaded(tmp_path / "m.onnx", inputs=SCALED), HOLDOUT)
    assert np.allclose(given.probabilities[:, 1], TRUTH, atol=1e-5)
