"""Edit a copy of an ONNX model: add nodes, redefine outputs, and drop what is then unused."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import helper, inliner, numpy_helper

from auditor.core.onnx_lookups import names_read
from auditor.models.sources.onnx.graph import ancestors

ML_DOMAIN = "ai.onnx.ml"
DEFAULT_OPSETS = {"": 13, ML_DOMAIN: 1}
"""For a model that does not import a domain. The nodes that are added here mean the same from opset 7 on."""
METADATA = ("doc_string", "metadata_props")
"""Free text, in which exporters leave paths, stack traces and sometimes data."""


class GraphEditor:
    """Holds the copy. Each method that adds a value returns its new name."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = onnx.ModelProto()
        # Inlined, so that a function that is no longer called leaves none of its constants behind.
        self.proto.CopyFrom(inliner.inline_local_functions(proto) if proto.functions else proto)
        self.proto.ir_version = max(proto.ir_version, 4)  # before that, every weight had to be an input
        self.graph = self.proto.graph
        self.opsets = DEFAULT_OPSETS | {each.domain: each.version for each in proto.opset_import}
        del self.proto.opset_import[:]
        self.proto.opset_import.extend(helper.make_opsetid(*each) for each in sorted(self.opsets.items()))
        taken = {name for node in self.graph.node for name in (*node.input, *node.output)}
        self._names = (name for number in count() if (name := f"hardened_{number}") not in taken)

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Append a node. An array among its inputs becomes a weight."""
        names = [each if isinstance(each, str) else self._weight(each) for each in inputs]
        output = next(self._names)
        self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def to_matrix(self, value: str) -> str:
        """Flatten a value to single-precision numbers, with a line for each row."""
        return self.add("Flatten", self.add("Cast", value, to=onnx.TensorProto.FLOAT), axis=1)

    def graft(self, other: onnx.GraphProto, source: str, output: str) -> str:
        """Append the part of another graph that computes `output`, with `source` as its one input."""
        names = {other.input[0].name: source, "": ""}
        names |= {each.name: self._weight(numpy_helper.to_array(each)) for each in other.initializer}
        for node in ancestors(other, [output]):
            names |= {name: next(self._names) for name in node.output}
            copy = helper.make_node(
                node.op_type,
                [names[n] for n in node.input],
                [names[n] for n in node.output],
                domain=node.domain,
            )
            copy.attribute.extend(node.attribute)
            self.graph.node.append(copy)
        return names[output]

    def release(self, output: str) -> str:
        """Rename the tensor behind an output, so that `define` can give the output a new value.

        A map of class probabilities is released as the matrix that it was made from.
        """
        name = next(self._names)
        for node in ancestors(self.graph, [output]):
            if node.op_type == "ZipMap":
                node.CopyFrom(helper.make_node("Identity", list(node.input), list(node.output)))
        for node in self.graph.node:
            for names in (node.input, node.output):
                names[:] = [name if each == output else each for each in names]
        return name

    def define(self, output: str, value: str, zip_map: onnx.NodeProto | None = None) -> None:
        """Make `value` the content of an output, as a map of classes if `zip_map` made one before."""
        node = helper.make_node("Identity", [value], [output])
        if zip_map:
            node.op_type, node.domain = zip_map.op_type, zip_map.domain
            node.attribute.extend(zip_map.attribute)
        self.graph.node.append(node)

    def finish(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Return the model with these outputs, and without metadata or anything that they do not need."""
        nodes = ancestors(self.graph, [output.name for output in outputs])
        needed = {name for node in nodes for name in names_read(node)}
        weights = {each.name for each in self.graph.initializer}
        graph = helper.make_graph(
            nodes,
            "hardened",
            [each for each in self.graph.input if each.name not in weights],
            outputs,
            [each for each in self.graph.initializer if each.name in needed],
            sparse_initializer=[each for each in self.graph.sparse_initializer if each.values.name in needed],
        )
        self.graph.CopyFrom(graph)
        del self.proto.training_info[:]
        _strip_metadata(self.proto)
        return self.proto

    def _weight(self, array: NDArray[Any]) -> str:
        name = next(self._names)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def zip_map_of(graph: onnx.GraphProto, output: str) -> onnx.NodeProto | None:
    """Return the node that makes this output a map from class to probability, if it is one."""
    return next((node for node in ancestors(graph, [output]) if node.op_type == "ZipMap"), None)


def _strip_metadata(message: Message) -> None:
    for field, value in message.ListFields():
        if field.name in METADATA:
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _strip_metadata(part)
