"""The leaves of an ONNX tree ensemble, and the leaf that each row reaches in each tree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from auditor.models.sources.onnx.graph import Graph, attribute
from auditor.models.sources.onnx.intermediates import intermediate_source
from auditor.models.sources.protocol import Arrays
from auditor.stats.intervals import Floats, Ints

FOREST_DECAY = 0.7
"""A forest's last tree has leaves about as large as its first. Boosting's are below this share of them."""
TREND_ERRORS = 4
"""At a low learning rate they shrink less, but steadily: by a trend of this many standard errors."""
EQUAL, MEMBER = 4, 6
"""Branch modes of a TreeEnsemble."""
_LEAF_NUMBERS = "auditor_leaf_numbers"


@dataclass(frozen=True, eq=False)
class EnsembleLeaves:
    """All leaves of one TreeEnsemble, TreeEnsembleClassifier or TreeEnsembleRegressor node."""

    node: onnx.NodeProto
    tree: Ints
    """Of each leaf, counted from 0."""
    node_id: Ints
    """Of each leaf, in the operators that list leaves among their nodes."""
    values: Floats
    """Leaves by outputs. Two classes usually share one output, which is the second's."""
    base: Floats
    """Where the sum of the trees starts, for each output."""

    @property
    def trees(self) -> int:
        """The number of trees."""
        return int(self.tree.max()) + 1

    @property
    def boosted(self) -> bool:
        """Whether each tree corrects the earlier ones. A forest's trees all estimate the same thing."""
        if self.node.op_type == "TreeEnsembleClassifier":
            return bool(self.values.min() < 0)  # a forest's leaves hold shares
        if array_attribute(self.node, "base_values").size:
            return True
        sizes = np.bincount(self.tree, np.abs(self.values).sum(axis=1)) / np.bincount(self.tree).clip(1)
        steps = np.arange(self.trees) - (self.trees - 1) / 2
        # In a forest the order of the trees is random, which gives the sizes' trend this standard error.
        declining = sizes @ steps < -TREND_ERRORS * sizes.std() * np.linalg.norm(steps) - 1e-9 * sizes.sum()
        return bool(declining or sizes[-1] < FOREST_DECAY * sizes[0])


def tree_nodes(graph: Graph) -> list[onnx.NodeProto]:
    """Return the tree ensembles that the graph's answers depend on."""
    return [node for node in graph.ancestors(graph.outputs) if node.op_type.startswith("TreeEnsemble")]


def read_leaves(node: onnx.NodeProto) -> EnsembleLeaves:
    """Return the leaves of a tree ensemble."""
    if node.op_type == "TreeEnsemble":
        outputs, weights = array_attribute(node, "leaf_targetids"), array_attribute(node, "leaf_weights")
        tree, leaf = _tree_of_each_leaf(node, len(weights)), np.arange(len(weights))
        node_id = leaf
    else:
        prefix = "class" if node.op_type == "TreeEnsembleClassifier" else "target"
        trees, nodes, outputs, weights = (
            array_attribute(node, f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids", "weights")
        )
        _, first, leaf = np.unique(trees * (nodes.max() + 1) + nodes, return_index=True, return_inverse=True)
        tree, node_id = trees[first], nodes[first]
    values = np.zeros((len(tree), outputs.max() + 1))
    np.add.at(values, (leaf, outputs), weights)
    base = np.append(array_attribute(node, "base_values"), np.zeros(values.shape[1]))[: values.shape[1]]
    if values.shape[1] == 2 and values.any() and not values.sum(axis=1).any():  # CatBoost writes -v and v
        values, base = values[:, 1:], base[1:]
    return EnsembleLeaves(node, tree, node_id, values, base)


def reached_leaves(graph: Graph, leaves: EnsembleLeaves, feeds: Arrays) -> NDArray[np.int32]:
    """Return the index of the leaf that each row reaches, as trees by rows.

    onnxruntime does the walking, in a copy of the ensemble whose leaves hold their own index and whose
    trees each have an output. So thresholds and missing values are treated exactly as in the model.
    """
    node, numbers = leaves.node, np.arange(len(leaves.tree), dtype=float)
    if node.op_type == "TreeEnsemble":
        precision = helper.tensor_dtype_to_np_dtype(attribute(node, "leaf_weights").data_type)
        operator, own = node.op_type, dict[str, Any](leaf_targetids=leaves.tree)
        own["leaf_weights"] = numpy_helper.from_array(numbers.astype(precision))
    else:
        operator, own = "TreeEnsembleRegressor", {"target_treeids": leaves.tree, "target_ids": leaves.tree}
        own |= {"target_nodeids": leaves.node_id, "target_weights": numbers}
    copy = helper.make_node(
        operator, node.input, [_LEAF_NUMBERS], domain=node.domain, n_targets=leaves.trees, **own
    )
    splits = ("nodes_", "tree_roots", "membership_values")
    copy.attribute.extend(each for each in node.attribute if each.name.startswith(splits))
    reached = intermediate_source(graph, [_LEAF_NUMBERS], [copy]).run(feeds).arrays[_LEAF_NUMBERS]
    return np.ascontiguousarray(reached.T, np.int32)


def array_attribute(node: onnx.NodeProto, name: str) -> NDArray[Any]:
    """Return an attribute that may be stored as a list or as a tensor, or an empty array."""
    stored = attribute(node, f"{name}_as_tensor") or attribute(node, name) or []
    return numpy_helper.to_array(stored) if isinstance(stored, onnx.TensorProto) else np.array(stored)


def _tree_of_each_leaf(node: onnx.NodeProto, count: int) -> Ints:
    """Walk down from the roots of a TreeEnsemble, which does not list the tree of a leaf."""
    children, is_leaf = (
        np.array([array_attribute(node, f"nodes_{side}{name}") for side in ("true", "false")])
        for name in ("nodeids", "leafs")
    )
    level, tree = array_attribute(node, "tree_roots"), np.zeros(count, np.int64)
    owner = np.arange(len(level))
    while len(level):
        below, ends, owner = children[:, level].ravel(), is_leaf[:, level].ravel() == 1, np.tile(owner, 2)
        tree[below[ends]] = owner[ends]
        level, owner = below[~ends], owner[~ends]
    return tree
