"""What an ONNX graph shows of its recipe: the family and the size. Imitation tunes what it does not show."""

import numpy as np
from onnx import NodeProto

from auditor.models.recipes.recipe import Recipe, linear_recipe, network_recipe, recipe_for
from auditor.models.sources.onnx.graph import Graph, attribute
from auditor.models.sources.onnx.trees import array_attribute, read_leaves, tree_nodes

MAX_DEPTH = 200
ACTIVATIONS = {"Relu": "relu", "Tanh": "tanh"}
STRICTLY_LESS = {b"BRANCH_LT", 1}
"""The comparison that marks XGBoost's splits, in the older operators and in TreeEnsemble."""


def recipes_in(graph: Graph, classes: int) -> list[Recipe]:
    """Return the recipes that could have made the graph, likeliest first. `classes` is 0 for a regressor."""
    nodes, classifies = graph.ancestors(graph.outputs), classes > 0
    operators = {node.op_type: node for node in nodes}
    if ensembles := tree_nodes(graph):
        return _tree_recipes(max(ensembles, key=NodeProto.ByteSize), classes)
    if svm := operators.get("SVMClassifier") or operators.get("SVMRegressor"):
        if attribute(svm, "kernel_type") not in (None, b"LINEAR"):
            return [Recipe(estimator="sklearn.svm.SVC" if classifies else "sklearn.svm.SVR")]
        return [linear_recipe(classifies)]
    if (top := operators.get("TopK")) and (count := graph.constant(top.input[-1])) is not None:
        nearest = recipe_for("sklearn.neighbors.KNeighbors", classifies, n_neighbors=int(count.max()))
        return [nearest, nearest.with_params(weights="distance")]
    if hidden := _layer_sizes(graph, nodes)[:-1]:
        activation = next((name for operator, name in ACTIVATIONS.items() if operator in operators), "relu")
        return [network_recipe(classifies, tuple(hidden)).with_params(activation=activation)]
    if operators.keys() & {"LinearClassifier", "LinearRegressor", "Gemm", "MatMul"}:
        return [linear_recipe(classifies)]
    return []


def _layer_sizes(graph: Graph, nodes: list[NodeProto]) -> list[int]:
    sizes = []
    for node in nodes:
        weights = (
            graph.constant(node.input[1]) if node.op_type in ("Gemm", "MatMul", "MatMulInteger") else None
        )
        if weights is not None and weights.ndim == 2:
            sizes.append(weights.shape[0 if attribute(node, "transB") else 1])
    return sizes


def _tree_recipes(node: NodeProto, classes: int) -> list[Recipe]:
    leaves, classifies, depth = read_leaves(node), classes > 0, _depth(node)
    if leaves.trees == 1:
        return [recipe_for("sklearn.tree.DecisionTree", classifies, max_depth=depth)]
    if not leaves.boosted:
        stems = "sklearn.ensemble.RandomForest", "sklearn.ensemble.ExtraTrees"
        return [recipe_for(stem, classifies, n_estimators=leaves.trees, max_depth=depth) for stem in stems]
    size = {"n_estimators": max(leaves.trees // (classes if classes > 2 else 1), 1), "max_depth": depth}
    if STRICTLY_LESS & set(array_attribute(node, "nodes_modes").tolist()):
        return [recipe_for("xgboost.XGB", classifies, **size)]
    # LightGBM also stands in for scikit-learn's boosting and for CatBoost, which are many times slower and
    # allow leaves of one row.
    lightgbm = recipe_for(
        "lightgbm.LGBM", classifies, num_leaves=max(int(np.bincount(leaves.tree).max()), 2), **size
    )
    return [lightgbm, lightgbm.with_params(min_child_samples=1, min_child_weight=1e-6)]


def _depth(node: NodeProto) -> int:
    """Return the most splits on any path of a tree ensemble, and at least 1."""
    children = np.array([array_attribute(node, f"nodes_{side}nodeids") for side in ("true", "false")])
    if node.op_type == "TreeEnsemble":  # it numbers its splits across all trees, and its leaves apart
        splits = np.arange(children.shape[1])
        children[
            np.array([array_attribute(node, f"nodes_{side}leafs") for side in ("true", "false")]) == 1
        ] = -1
    else:
        own, is_split = (
            array_attribute(node, "nodes_nodeids"),
            array_attribute(node, "nodes_modes") != b"LEAF",
        )
        offsets = array_attribute(node, "nodes_treeids") * (own.max() + 1)
        splits, children = (offsets + own)[is_split], (offsets + children)[:, is_split]
    level, depth = ~np.isin(splits, children), 1
    while depth < MAX_DEPTH and (level := np.isin(splits, children[:, level])).any():
        depth += 1
    return depth
