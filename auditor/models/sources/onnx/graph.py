"""An ONNX graph: what it takes, and what it says about its outputs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from auditor.core.errors import InputError, Problem
from auditor.core.onnx_files import inline_functions
from auditor.core.onnx_lookups import names_read
from auditor.models.sources.onnx.files import read_proto
from auditor.models.sources.protocol import Tensor

# Operators that move values about and change none.
RESHAPING = {
    "Cast",
    "Concat",
    "Constant",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Squeeze",
    "Unsqueeze",
}
# An output that is made by these alone repeats the input, as in ML.NET's exports.
PREPARING = RESHAPING | {
    "FeatureVectorizer",
    "Imputer",
    "LabelEncoder",
    "Normalizer",
    "OneHotEncoder",
    "Scaler",
}
SELECTING = PREPARING | {"ArrayFeatureExtractor", "ReduceSum", "Split"}
"""After these, a value is still a feature as it came in, or its encoding."""
# `post_transform` is a name, and in TreeEnsemble a number.
_TRANSFORMS = {b"LOGISTIC": ["Sigmoid"], b"SOFTMAX": ["Softmax"], 2: ["Sigmoid"], 1: ["Softmax"]}
PREDICTOR = re.compile("Classifier|Regressor|TreeEnsemble")


@dataclass(frozen=True, eq=False)
class Graph:
    """An ONNX model, made ready to run on batches of rows."""

    origin: Path | bytes
    proto: onnx.ModelProto
    """With functions inlined, maps replaced by tensors, and no output that only repeats an input."""
    files: tuple[Path, ...]
    """The model, then its external weights. Empty for a model that was made in memory."""
    inputs: tuple[Tensor, ...]
    idle: tuple[Tensor, ...]
    """Required inputs that no answer depends on, such as the label."""
    class_lists: tuple[tuple[str, ...], ...]
    """Lists in the graph that may name the classes, likeliest first."""

    def error(self, message: str) -> InputError:
        """Return an error that names the model's file."""
        return _error(message, self.files)

    @cached_property
    def stored(self) -> onnx.ModelProto:
        """The model exactly as it was exported, with its external weights."""
        return read_proto(self.origin)[0]

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs that may hold an answer."""
        return [output.name for output in self.proto.graph.output]

    def ancestors(self, names: Iterable[str]) -> list[onnx.NodeProto]:
        """Return the nodes that these values depend on, in the graph's order."""
        return ancestors(self.proto.graph, names)

    def operators(self, output: str) -> list[str]:
        """Return the operators behind an output, in order. A classifier's final transform counts as one."""
        return [
            name
            for node in self.ancestors([output])
            for name in (node.op_type, *_TRANSFORMS.get(attribute(node, "post_transform"), []))
        ]

    def constant(self, name: str) -> NDArray[Any] | None:
        """Return the value of an initializer or Constant node, or None if the name is neither."""
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    @cached_property
    def _constants(self) -> dict[str, onnx.TensorProto]:
        return _constants(self.proto.graph)

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The text that the graph's encoders know, in their own spelling."""
        nodes = self.proto.graph.node
        lists = [attribute(node, name) or [] for node in nodes for name in ("cats_strings", "keys_strings")]
        return _texts(value for values in lists for value in values)


def read_graph(origin: Path | bytes) -> Graph:
    """Read an ONNX file or its content, and find its inputs and the outputs that answer."""
    proto, files = read_proto(origin)
    proto = inline_functions(proto, files[0] if files else None)
    graph = proto.graph
    if any(map(_is_damaged, graph.node)):
        raise _error("the file is damaged: a node has an unreadable name or attribute", files)
    class_lists = _class_lists(graph)
    keys = _replace_maps(graph)
    _spell_out_sigmoids(proto)
    steps = {o.name: {node.op_type for node in ancestors(graph, [o.name])} for o in graph.output}
    predicted = [name for name, own in steps.items() if any(PREDICTOR.search(step) for step in own)]
    answers = predicted or [name for name, own in steps.items() if own - PREPARING]
    if not answers:
        raise _error("the graph only prepares its inputs; export it with the predictor", files)
    del graph.output[:], graph.value_info[:]  # declared shapes are often wrong
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in answers)
    weights = {tensor.name for tensor in graph.initializer}
    given = [each for each in graph.input if each.name not in weights]
    required = [each for each in given if not each.type.HasField("optional_type")] or given
    tensors = [_tensor(each, keys.get(each.name, ()), files) for each in required]
    used = {name for node in ancestors(graph, answers) for name in names_read(node)}
    inputs = tuple(tensor for tensor in tensors if tensor.name in used)
    if not inputs:
        raise _error("the model's answer depends on no input", files)
    if sequence := next((tensor.name for tensor in inputs if None in tensor.shape[1:-1]), None):
        raise _error(
            f"the input '{sequence}' takes sequences; only a model of single rows can be audited", files
        )
    return Graph(origin, proto, files, inputs, tuple(t for t in tensors if t not in inputs), class_lists)


def attribute(node: onnx.NodeProto, name: str) -> Any:
    """Return the value of a node's attribute, or None if it has none of that name."""
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), None)


def _is_damaged(node: onnx.NodeProto) -> bool:
    """Tell whether a name is not UTF-8, and so comes as bytes, or an attribute has no type."""
    names: list[object] = [node.op_type, *node.input, *node.output, *(each.name for each in node.attribute)]
    return any(isinstance(name, bytes) for name in names) or not all(each.type for each in node.attribute)


def _error(message: str, files: tuple[Path, ...]) -> InputError:
    return InputError(Problem(message, files[0] if files else None))


def ancestors(graph: onnx.GraphProto, names: Iterable[str]) -> list[onnx.NodeProto]:
    """Return the nodes that these values depend on, in the graph's order."""
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    waiting, found = list(names), set()
    while waiting:
        if (place := makers.get(waiting.pop())) is not None and place not in found:
            found.add(place)
            waiting.extend(names_read(graph.node[place]))
    return [graph.node[place] for place in sorted(found)]


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    written = {n.output[0]: attribute(n, "value") for n in graph.node if n.op_type == "Constant" and n.output}
    return {name: tensor for name, tensor in written.items() if tensor} | {
        t.name: t for t in graph.initializer
    }


def _texts(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(
        value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values
    )


def _class_lists(graph: onnx.GraphProto) -> tuple[tuple[str, ...], ...]:
    lists, constants = [], _constants(graph)
    for node in reversed(graph.node):
        lists += [helper.get_attribute_value(a) for a in node.attribute if a.name.startswith("classlabels")]
        if node.op_type == "LabelEncoder":  # ML.NET turns its keys back into the labels
            lists.append(attribute(node, "values_strings") or [])
        elif node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input:
            table = constants.get(node.input[0])
            if table and len(table.dims) == 1 and table.data_type in (table.STRING, table.INT32, table.INT64):
                lists.append(numpy_helper.to_array(table).tolist())
    return tuple(_texts(values) for values in lists if len(set(values)) == len(values) > 1)


def _replace_maps(graph: onnx.GraphProto) -> dict[str, tuple[str, ...]]:
    """Turn maps, which cost a dictionary for each row, into tensors. Return each such input's text keys."""
    keys, inputs = {}, {each.name: each for each in graph.input}
    for node in graph.node:
        if node.op_type == "DictVectorizer" and (given := inputs.get("".join(node.input))):
            names = keys[given.name] = _texts(attribute(node, "string_vocabulary") or [])
            width = len(names or attribute(node, "int64_vocabulary") or [])
            element = given.type.map_type.value_type.tensor_type.elem_type
            given.type.CopyFrom(helper.make_tensor_type_proto(element, [None, width]))
        elif node.op_type != "ZipMap":
            continue
        node.CopyFrom(helper.make_node("Identity", list(node.input), list(node.output)))
    return keys


def _spell_out_sigmoids(proto: onnx.ModelProto) -> None:
    """Make a node of the logistic transform of trees with one target, which onnxruntime would skip."""
    nodes = proto.graph.node
    for at, node in reversed(list(enumerate(nodes))):
        transform = attribute(node, "post_transform")
        if _TRANSFORMS.get(transform) == ["Sigmoid"] and attribute(node, "n_targets") == 1:
            node.attribute.remove(next(each for each in node.attribute if each.name == "post_transform"))
            result, node.output[0] = node.output[0], f"{node.output[0]}.logit"
            nodes.insert(at + 1, helper.make_node("Sigmoid", [node.output[0]], [result]))
            if not any(each.domain in ("", "ai.onnx") for each in proto.opset_import):
                proto.opset_import.append(helper.make_opsetid("", 13))


def _tensor(given: onnx.ValueInfoProto, keys: tuple[str, ...], files: tuple[Path, ...]) -> Tensor:
    optional = given.type.HasField("optional_type")
    declared = (given.type.optional_type.elem_type if optional else given.type).tensor_type
    if declared.elem_type not in helper.get_all_tensor_dtypes():
        raise _error(f"the input '{given.name}' is neither a tensor nor a map of features", files)
    shape = tuple(size.dim_value if size.dim_value > 0 else None for size in declared.shape.dim)
    return Tensor(given.name, helper.tensor_dtype_to_np_dtype(declared.elem_type), shape, keys)
