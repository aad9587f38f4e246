"""Every array that an ONNX file holds: initializers and attributes, also in subgraphs and local functions."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from auditor.core.onnx_lookups import names_read
from auditor.models.data.identifiers import contacts_in, is_street_address
from auditor.models.sources.onnx.graph import attribute

IMPUTING = {"IsNaN", "dist_nan_euclidean"}
KEEPING_ROWS = {"Scan", "CDist"} | IMPUTING
"""The operators through which skl2onnx's nearest neighbours, Gaussian processes and KNNImputer read rows."""
RESCALING = {"Cast", "Div", "Identity", "Mul"}
"""A table is still the same rows after these, if their other inputs are constants too."""
MAX_SPARSE_CELLS = 50_000_000
MAX_NAME_LENGTH = 60
BINARY = re.compile(rb"[\x00-\x08]")
"""No text holds these bytes."""


@dataclass(frozen=True, eq=False)
class Constant:
    """An array of numbers or of text, and where the file holds it."""

    place: str
    """For the report. It never quotes the array."""
    values: NDArray[Any]
    readers: frozenset[str] = frozenset()
    """The operators that read it."""
    results: frozenset[str] = frozenset()
    """The values of the main graph that are computed from it directly."""
    attribute: str = ""
    """Its name, if it is a node's attribute."""
    node_input: str = ""
    """What that node reads, if it is in the main graph."""
    unframed: bool = False
    """It was read out of plain bytes, so a table may start anywhere in it."""

    @property
    def is_text(self) -> bool:
        """Whether it holds strings."""
        return bool(self.values.dtype.kind == "O")

    @property
    def kept_rows(self) -> int:
        """The number of its rows, if its operator works by keeping training rows, and else 0."""
        keeps = self.attribute == "support_vectors" or (self.readers & KEEPING_ROWS and not self.attribute)
        return len(self.values) if keeps and self.values.ndim == 2 and not self.is_text else 0


@dataclass(frozen=True)
class _Scope:
    """A graph, subgraph or function body."""

    where: str = ""
    results: frozenset[str] | None = None
    """The values of the main graph that it computes; None for the main graph itself."""


def read_constants(proto: onnx.ModelProto) -> list[Constant]:
    """Return all constants of a model, whether or not its answers depend on them."""
    found = list(_in_graph(proto.graph, _Scope()))
    for function in proto.functions:
        callers = (node for node in proto.graph.node if node.op_type == function.name)
        scope = _Scope(f" in function {_quoted(function.name)}", _outputs(callers))
        found += _in_body(function.node, {}, scope)
    for step in proto.training_info:
        for graph in (step.initialization, step.algorithm):
            found += _in_graph(graph, _Scope(" in the training information", frozenset()))
    return [constant for constant in found if constant.values.size]


def _in_graph(graph: onnx.GraphProto, scope: _Scope) -> Iterator[Constant]:
    named = {tensor.name: _array(tensor) for tensor in graph.initializer}
    named |= {tensor.values.name: _array(tensor) for tensor in graph.sparse_initializer}
    return _in_body(graph.node, named, scope)


def _in_body(
    nodes: Sequence[onnx.NodeProto], named: dict[str, NDArray[Any]], scope: _Scope
) -> Iterator[Constant]:
    readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for number, node in enumerate(nodes, start=1):
        for name in names_read(node):
            readers[name].append(node)
        label, results = f"node {number} ({node.op_type}){scope.where}", _results([node], scope)
        for each in node.attribute:
            if each.HasField("g"):
                yield from _in_graph(each.g, _Scope(f" inside {label}", results))
            elif node.op_type == "Constant" and node.output:
                named[node.output[0]] = _array(helper.get_attribute_value(each))
            elif not each.ref_attr_name and not _describes_trees(node, each.name):
                read = node.input[0] if node.input and scope.results is None else ""
                values = _attribute_array(node, each)
                yield Constant(
                    f"{each.name} of {label}", values, frozenset([node.op_type]), results, each.name, read
                )
    for name, values in named.items():
        operators = frozenset(_reading_operators(name, readers, named))
        yield Constant(
            f"constant {_quoted(name)}{scope.where}", values, operators, _results(readers[name], scope)
        )


def _reading_operators(
    name: str, readers: Mapping[str, list[onnx.NodeProto]], constants: Mapping[str, object]
) -> Iterator[str]:
    for node in readers[name]:
        yield node.op_type
        if node.op_type in RESCALING and all(each == name or each in constants for each in node.input):
            yield from _reading_operators(node.output[0], readers, constants)


def _describes_trees(node: onnx.NodeProto, name: str) -> bool:
    """Tell whether an attribute lists splits or leaves, which are large and are no rows."""
    parts = ("nodes_", "class_", "target_", "leaf_", "tree_roots", "membership_values")
    return node.op_type.startswith("TreeEnsemble") and name.startswith(parts)


def _attribute_array(node: onnx.NodeProto, stored: onnx.AttributeProto) -> NDArray[Any]:
    values = _array(helper.get_attribute_value(stored))
    if stored.name == "support_vectors":
        count = sum(attribute(node, "vectors_per_class") or [attribute(node, "n_supports") or 0])
        return values.reshape(count, -1) if count and values.size % count == 0 else values
    return values


def _array(value: Any) -> NDArray[Any]:
    """Return an attribute's value as numbers, or as an object array of strings."""
    if isinstance(value, onnx.SparseTensorProto):
        return _dense(value)
    if isinstance(value, onnx.TensorProto) and value.data_type == value.STRING:
        return _array(list(value.string_data))
    if isinstance(value, onnx.TensorProto):
        array = numpy_helper.to_array(value)
        return array.astype(np.float32) if array.dtype.kind == "V" else array  # such as bfloat16
    items = value if isinstance(value, list) else [value]
    if items and isinstance(items[0], onnx.TensorProto):
        return np.concatenate([_array(item).ravel() for item in items])
    if items and isinstance(items[0], bytes):
        if all(map(BINARY.search, items)):
            return np.frombuffer(b"".join(items), np.uint8)
        return np.array([item.decode(errors="replace") for item in items], object)
    return np.array(items if items and isinstance(items[0], int | float) else [])


def _dense(sparse: onnx.SparseTensorProto) -> NDArray[Any]:
    values, places = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    if values.dtype.kind == "O" or math.prod(sparse.dims) > MAX_SPARSE_CELLS:
        return values
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense[np.unravel_index(places, dense.shape) if places.ndim == 1 else tuple(places.T)] = values
    return dense


def _results(nodes: Iterable[onnx.NodeProto], scope: _Scope) -> frozenset[str]:
    return _outputs(nodes) if scope.results is None else scope.results


def _outputs(nodes: Iterable[onnx.NodeProto]) -> frozenset[str]:
    return frozenset(name for node in nodes for name in node.output if name)


def _quoted(name: str) -> str:
    return (
        "with a withheld name"
        if contacts_in(name) or is_street_address(name)
        else f"'{name[:MAX_NAME_LENGTH]}'"
    )
