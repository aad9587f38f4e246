"""An ONNX file: what its graph takes, and what it says about its outputs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import external_data_helper, helper, numpy_helper

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing

MAX_BYTES = 2_000_000_000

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
_PREDICTING = re.compile("Classifier|Regressor|TreeEnsemble")


@dataclass(frozen=True)
class Tensor:
    """One input of the graph."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    keys: tuple[str, ...] = ()
    """The names of its columns, where the model was exported to take a map."""

    @property
    def width(self) -> int | None:
        """Values for each row, where the graph fixes that."""
        rest = [size or 0 for size in self.shape[1:]]
        return (int(np.prod(rest)) or None) if self.shape else None


@dataclass(frozen=True)
class Graph:
    proto: onnx.ModelProto
    """With maps replaced by tensors, and without the outputs that only repeat an input."""
    files: tuple[Path, ...]
    """The model, then its external weights."""
    inputs: tuple[Tensor, ...]
    idle: tuple[Tensor, ...]
    """Inputs that no answer depends on, such as the label."""
    class_lists: tuple[tuple[str, ...], ...]
    """Lists in the graph that may name the classes, likeliest first."""

    def error(self, message: str) -> InputError:
        return InputError(Problem(message, self.files[0]))

    @property
    def outputs(self) -> list[str]:
        return [output.name for output in self.proto.graph.output]

    def ancestors(self, names: Iterable[str]) -> list[onnx.NodeProto]:
        return _ancestors(self.proto.graph, names)

    def operators(self, output: str) -> list[str]:
        """What computes an output, in order. A classifier's final transform counts as an operator."""
        transforms = {b"LOGISTIC": ["Sigmoid"], b"SOFTMAX": ["Softmax"]}
        return [
            name
            for node in self.ancestors([output])
            for name in (node.op_type, *transforms.get(attribute(node, "post_transform"), []))
        ]

    def constant(self, name: str) -> NDArray[Any] | None:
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


def read_graph(path: Path) -> Graph:
    proto, files = _read(path)
    graph = proto.graph
    class_lists = _class_lists(graph)
    keys = _replace_maps(graph)
    steps = {o.name: {node.op_type for node in _ancestors(graph, [o.name])} for o in graph.output}
    predicted = [name for name, own in steps.items() if any(_PREDICTING.search(step) for step in own)]
    answers = predicted or [name for name, own in steps.items() if own - PREPARING]
    if not answers:
        raise InputError(Problem("the graph only prepares its inputs; export it with the predictor", path))
    del graph.output[:], graph.value_info[:]  # declared shapes are often wrong
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in answers)
    weights = {tensor.name for tensor in graph.initializer}
    tensors = [
        _tensor(each, keys.get(each.name, ()), path) for each in graph.input if each.name not in weights
    ]
    used = {name for node in _ancestors(graph, answers) for name in _reads(node)}
    if not any(tensor.name in used for tensor in tensors):
        raise InputError(Problem("the model's answer depends on no input", path))
    return Graph(
        proto,
        files,
        inputs=tuple(tensor for tensor in tensors if tensor.name in used),
        idle=tuple(tensor for tensor in tensors if tensor.name not in used),
        class_lists=class_lists,
    )


def attribute(node: onnx.NodeProto, name: str) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), None)


def _read(path: Path) -> tuple[onnx.ModelProto, tuple[Path, ...]]:
    _check_size([path])
    try:
        with accessing(path):
            proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.node:
        raise InputError(Problem("not an ONNX model: it is empty, cut off or in another format", path))
    external = filter(external_data_helper.uses_external_data, _weights(proto.graph))
    locations = {e.value for tensor in external for e in tensor.external_data if e.key == "location"}
    files = (path, *(path.parent / location for location in sorted(locations)))
    if any(not file.resolve().is_relative_to(path.parent.resolve()) for file in files[1:]):
        raise InputError(Problem("its external weights lie outside its own folder", path))
    _check_size(files)
    try:
        external_data_helper.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, ValueError, OSError) as error:
        raise InputError(Problem(f"its external weights cannot be read: {error}", path)) from None
    return proto, files


def _check_size(files: Iterable[Path]) -> None:
    total = 0
    for file in files:
        with accessing(file):
            total += file.stat().st_size
        if total > MAX_BYTES:
            raise InputError(
                Problem(f"the model is larger than the limit of {MAX_BYTES // 10**6:,} MB", file)
            )


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _weights(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (each.t for each in node.attribute if each.HasField("t"))
        for inner in _subgraphs(node):
            yield from _weights(inner)


def _reads(node: onnx.NodeProto) -> set[str]:
    """The body of a loop or branch may read the enclosing graph's values."""
    return set(node.input).union(*(_reads(each) for inner in _subgraphs(node) for each in inner.node))


def _ancestors(graph: onnx.GraphProto, names: Iterable[str]) -> list[onnx.NodeProto]:
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    waiting, found = list(names), set()
    while waiting:
        if (place := makers.get(waiting.pop())) is not None and place not in found:
            found.add(place)
            waiting.extend(_reads(graph.node[place]))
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
    """Maps cost a Python dictionary for each row. Returns the text keys of the inputs that were maps."""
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


def _tensor(given: onnx.ValueInfoProto, keys: tuple[str, ...], path: Path) -> Tensor:
    declared = given.type.tensor_type
    if declared.elem_type not in helper.get_all_tensor_dtypes():
        raise InputError(Problem(f"the input '{given.name}' is neither a tensor nor a map of features", path))
    shape = tuple(size.dim_value if size.dim_value > 0 else None for size in declared.shape.dim)
    return Tensor(given.name, helper.tensor_dtype_to_np_dtype(declared.elem_type), shape, keys)
