import numpy as np
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

from auditor.models.data.features import Feature
from auditor.models.sources.onnx.codes import listed_codes
from auditor.models.sources.onnx.graph import read_graph
from auditor.models.sources.onnx.trees import reached_leaves, read_leaves, tree_nodes
from auditor.models.sources.wiring import wire
from tests.models.builders import export


def test_rows_reach_the_leaves_that_scikit_learn_gives(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 3)).astype("f")
    for estimator, boosted in (
        (RandomForestRegressor(4), False),
        (GradientBoostingRegressor(n_estimators=4), True),
    ):
        graph = read_graph(export(tmp_path / "m.onnx", estimator.fit(x, x[:, 0] + 1), x))
        leaves = read_leaves(*tree_nodes(graph))
        assert (leaves.node_id[reached_leaves(graph, leaves, {"X": x})] == estimator.apply(x).T).all()
        assert leaves.boosted == boosted


def test_the_newer_tree_operator():
    """The first tree tests x0 <= 0 and then x1 in {3, 7}. The second tests x1 == 9."""
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0, 2],
        nodes_featureids=[0, 1, 1],
        nodes_modes=numpy_helper.from_array(np.array([0, 6, 4], np.uint8)),
        nodes_splits=numpy_helper.from_array(np.array([0, 0, 9], "f")),
        membership_values=numpy_helper.from_array(np.array([3, 7, np.nan], "f")),
        nodes_truenodeids=[4, 1, 2],
        nodes_trueleafs=[1, 1, 1],
        nodes_falsenodeids=[1, 0, 3],
        nodes_falseleafs=[0, 1, 1],
        leaf_targetids=[0] * 5,
        leaf_weights=numpy_helper.from_array(np.arange(5, dtype="f")),
    )
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, n]) for name, n in (("x", 2), ("y", 1))
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5)]
    proto = helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=opsets, ir_version=10)
    graph = read_graph(proto.SerializeToString())
    leaves = read_leaves(*tree_nodes(graph))
    assert leaves.tree.tolist() == [0, 0, 1, 1, 0]
    rows = np.array([[-1, 3], [1, 7], [1, 9]], "f")
    assert reached_leaves(graph, leaves, {"x": rows}).tolist() == [[4, 1, 0], [3, 3, 2]]
    assert listed_codes(graph, wire(graph.inputs, [Feature("a"), Feature("b")], None)) == {"b": [3, 7, 9]}
