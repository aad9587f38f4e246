"""Find where a graph's preprocessing ends, so that another predictor can be fitted on the same features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from auditor.core.onnx_lookups import names_read
from auditor.models.data.features import Rows
from auditor.models.mitigations.graphs.editor import GraphEditor
from auditor.models.model import Model
from auditor.models.sources.onnx.graph import PREDICTOR, PREPARING, Graph
from auditor.models.sources.onnx.runtime import OnnxSource

ENCODING = PREPARING | {"ArrayFeatureExtractor", "Binarizer", "CategoryMapper"}
"""Operators that learn nothing from the labels."""
COMPARING_ROWS = {"CDist", "If", "Loop", "Scan", "TopK"}
"""A step that searches or branches, such as KNNImputer, may hold training rows and is not kept."""


def feature_matrix(model: Model, rows: Rows) -> NDArray[np.float32]:
    """Return what the graph's own preprocessing makes of raw rows."""
    assert model.graph
    editor = GraphEditor(model.graph.proto)
    return run_values(model, editor, [add_features(editor, model.graph)], rows)[0]


def add_features(editor: GraphEditor, graph: Graph) -> str:
    """Add one matrix that holds all that the preprocessing hands to the predictor."""
    flat = {tensor.name: tensor for tensor in graph.inputs if len(tensor.shape) == 1}
    parts = []
    for name in _preprocessed(graph):
        if name in flat:  # one row without a batch axis, or one value a row
            name = editor.add("Reshape", name, np.array([-1, flat[name].shape[0] or 1]))
        parts.append(editor.to_matrix(name))
    return editor.add("Concat", *parts, axis=1)


def run_values(model: Model, editor: GraphEditor, names: Sequence[str], rows: Rows) -> list[NDArray[Any]]:
    """Return these values of an edited copy of the model's graph, with a line for each row."""
    assert model.graph
    source = OnnxSource(model.graph, editor.finish([onnx.ValueInfoProto(name=name) for name in names]))
    arrays = source.run(model.predictor.encoder(rows)).arrays
    return [arrays[name] for name in names]


def _preprocessed(graph: Graph) -> list[str]:
    """Return the input of the one predictor node, or else the last values that only encoders have touched."""
    nodes = graph.ancestors(graph.outputs)
    predictors = [node for node in nodes if PREDICTOR.search(node.op_type)]
    if len(predictors) == 1:
        features = predictors[0].input[0]
        if not any(node.op_type in COMPARING_ROWS for node in graph.ancestors([features])):
            return [features]
    encoded, learned, last = {tensor.name for tensor in graph.inputs}, set[str](), []
    for node in nodes:
        read = names_read(node)
        # Gathering from a constant table is an embedding, which is learned.
        embeds = node.op_type == "Gather" and node.input[0] not in encoded
        if node.op_type in ENCODING and read & encoded and not (embeds or read & learned):
            encoded.update(node.output)
        elif read & (encoded | learned):
            learned.update(node.output)
            last += sorted(read & encoded)
    return list(dict.fromkeys(last))
