"""Graphs made from nothing: for the private network, and for a black box that is to be retrained."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from auditor.models.data.encoding import MAX_CATEGORIES
from auditor.models.load import with_onnx
from auditor.models.mitigations.graphs.editor import GraphEditor
from auditor.models.model import Model
from auditor.models.target import Input, ModelOutput


def new_graph(width: int, outputs: int) -> GraphEditor:
    """Return an editor of an empty graph with the input `features` and the output `answer`."""
    features, answer = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, size])
        for name, size in (("features", width), ("answer", outputs))
    )
    graph = helper.make_graph([], "blank", [features], [answer])
    return GraphEditor(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8))


def finish_graph(editor: GraphEditor, scores: str, *, classifies: bool) -> onnx.ModelProto:
    """Return the model of `new_graph`, answering with these values or with the softmax of these logits."""
    editor.define("answer", editor.add("Softmax", scores) if classifies else scores)
    return editor.finish(list(editor.graph.output))


def with_blank_graph(model: Model) -> Model:
    """Return the model with a graph that takes its features, one-hot encoded, and has learnt nothing."""
    api, inputs = model.bare.api, []
    for feature in model.statistics.features:
        commonest = np.sort(np.argsort(np.negative(feature.shares), kind="stable")[:MAX_CATEGORIES])
        inputs.append(
            Input(feature=feature.name, one_hot=tuple(feature.categories[at] for at in commonest) or None)
        )
    shape = sum(each.width for each in inputs), len(api.classes) or 1
    editor = new_graph(*shape)
    # A comparison gives a number for a missing value too, where a product would give NaN.
    signs = editor.to_matrix(editor.add("Greater", "features", np.zeros(1, np.float32)))
    scores = editor.add("MatMul", signs, np.zeros(shape, np.float32))
    proto = finish_graph(editor, scores, classifies=bool(api.classes))
    threshold = None if api.threshold == 0.5 else api.threshold
    output = ModelOutput(kind="probabilities" if api.classes else "value", threshold=threshold)
    return with_onnx(model, proto.SerializeToString(), inputs=inputs, output=output)
