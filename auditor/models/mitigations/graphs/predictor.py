"""Put a newly fitted estimator in place of a graph's predictor, behind the same inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from auditor.models.mitigations.graphs.decisions import add_label
from auditor.models.mitigations.graphs.editor import ML_DOMAIN, GraphEditor, zip_map_of
from auditor.models.mitigations.graphs.preprocessing import add_features, run_values
from auditor.models.mitigations.regularisation.fitting import Refit
from auditor.models.model import Model
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.sources.onnx.graph import Graph

NEWEST_OPSETS = {"": 15, ML_DOMAIN: 3}
"""The newest that every converter writes. The operators that they use mean the same in later ones."""
TINY = np.array(1e-30, np.float32)
"""Added to a probability before its logarithm is taken."""


def with_predictor(model: Model, refit: Refit) -> onnx.ModelProto:
    """Return the model's graph with a predictor that was fitted on its `feature_matrix`.

    Outputs that only the old predictor could give, such as its leaves, are left out.
    """
    graph, decoder = model.graph, model.decoder
    assert graph
    editor = GraphEditor(graph.stored)
    answer = _add_refit(editor, add_features(editor, graph), refit)
    answers = [name for name in (decoder.label, decoder.scores) if name]
    declared = {output.name: output.type.tensor_type.elem_type for output in graph.stored.graph.output}
    for name, shape in _row_shapes(model, graph, answers).items():
        element_type = declared[name] or onnx.TensorProto.FLOAT  # a map declares none
        if name == decoder.label:
            # A threshold that the target states is applied outside the graph, as it was before.
            threshold = 0.5 if decoder.stated.threshold else model.bare.api.threshold
            value = add_label(editor, answer, decoder.classes, threshold, element_type)
        else:
            value = editor.add("Cast", _scores(editor, answer, decoder, int(np.prod(shape))), to=element_type)
        editor.release(name)
        editor.define(name, editor.add("Reshape", value, shape), zip_map_of(graph.stored.graph, name))
    kept = [
        each for each in graph.stored.graph.output if each.name in answers or each.name not in graph.outputs
    ]
    return editor.finish(kept)


def _add_refit(editor: GraphEditor, features: str, refit: Refit) -> str:
    """Add what `Refit.predict` computes."""
    if refit.center.any() or (refit.scale != 1).any():
        features = editor.add("Div", editor.add("Sub", features, refit.center), refit.scale)
    exported = _export(refit.estimator, {d: min(editor.opsets[d], new) for d, new in NEWEST_OPSETS.items()})
    answer, mapping = (
        editor.graft(exported, features, exported.output[-1].name),
        refit.mapping.astype(np.float32),
    )
    if refit.offset is not None:
        return editor.add("Add", editor.add("Mul", answer, mapping), np.array(refit.offset, np.float32))
    # A sum of float32 votes can stray just below 0.
    weighted = editor.add("MatMul", editor.add("Relu", answer), mapping)
    return editor.add("Div", weighted, editor.add("MatMul", weighted, np.ones_like(mapping[:1].T)))


def _export(estimator: Any, opsets: dict[str, int]) -> onnx.GraphProto:
    """Return the estimator's own graph, whose last output is its probabilities or its value."""
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    width, library = estimator.n_features_in_, type(estimator).__module__.partition(".")[0]
    inputs = [("features", FloatTensorType([None, width]))]
    if library == "lightgbm":
        exported = onnxmltools.convert_lightgbm(estimator, "", inputs, target_opset=opsets[""], zipmap=False)
    elif library == "xgboost":
        exported = onnxmltools.convert_xgboost(estimator, "", inputs, target_opset=opsets[""])
    else:
        options = {"zipmap": False} if hasattr(estimator, "classes_") else None
        exported = skl2onnx.to_onnx(
            estimator, np.zeros((1, width), np.float32), target_opset=opsets, options=options
        )
    graph: onnx.GraphProto = exported.graph
    return graph


def _scores(editor: GraphEditor, answer: str, decoder: OutputDecoder, width: int) -> str:
    """Add scores in the old form, which the decoder reads back as the probabilities or value in `answer`."""
    width = abs(width)
    if decoder.kind == "value" or (decoder.kind == "probabilities" and width > 1):
        return answer
    if decoder.kind == "probabilities":
        return editor.add("Gather", answer, np.array([1]), axis=1)
    classes = len(decoder.classes)
    to_scores = np.array([[-1.0], [1.0]]) if width == 1 else np.eye(classes) - 1 / classes
    if decoder.weights is not None:
        to_scores = to_scores @ np.linalg.pinv(decoder.weights)
    logs = editor.add("Log", editor.add("Add", answer, TINY))
    return editor.add("MatMul", logs, to_scores.astype(np.float32))


def _row_shapes(model: Model, graph: Graph, outputs: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    """Return each output's shape, with -1 for the rows. Declared shapes are often wrong, so run the graph."""
    assert model.training
    editor = GraphEditor(graph.proto)
    # Only a value with a line for each row is returned, and a graph may fix its number of rows.
    batch = max((tensor.shape[0] or 1 for tensor in graph.inputs if len(tensor.shape) > 1), default=1)
    lines = (editor.add("Reshape", editor.add("Shape", output), np.array([1, -1])) for output in outputs)
    names = [editor.add("Concat", *[line] * batch, axis=0) for line in lines]
    shapes = [each[0] for each in run_values(model, editor, names, model.training.rows[:1])]
    return {name: np.array([-1, *shape[1:]]) for name, shape in zip(outputs, shapes, strict=True)}
