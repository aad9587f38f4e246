"""Run part of an ONNX graph, to see the values that it computes on the way to its answer."""

from collections.abc import Sequence

import onnx
from onnx import helper

from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.onnx.runtime import OnnxSource


def intermediate_source(
    graph: Graph, names: Sequence[str], extra_nodes: Sequence[onnx.NodeProto] = ()
) -> OnnxSource:
    """Return a source that takes the graph's inputs and gives the named values, running nothing else.

    `extra_nodes` may read the graph's values, and `names` may name their outputs.
    """
    nodes = graph.ancestors([*names, *(name for node in extra_nodes for name in node.input)])
    whole, outputs = graph.proto, [onnx.ValueInfoProto(name=name) for name in names]
    part = helper.make_graph(
        [*nodes, *extra_nodes], "part", whole.graph.input, outputs, whole.graph.initializer
    )
    proto = helper.make_model(
        part, opset_imports=whole.opset_import, ir_version=whole.ir_version, functions=whole.functions
    )
    return OnnxSource(graph, proto)
