"""Write an output limit into a graph, so that the file itself gives only labels or rounded scores."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from auditor.models.mitigations.graphs.decisions import add_label
from auditor.models.mitigations.graphs.editor import GraphEditor, zip_map_of
from auditor.models.sources.decoder import OutputDecoder

LABEL = "hardened_label"
"""The name of the label output, for a model that had none."""


def without_metadata(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Return the same model without its free text."""
    return GraphEditor(proto).finish(list(proto.graph.output))


def with_limit(
    proto: onnx.ModelProto, decoder: OutputDecoder, *, width: int, decimals: int | None
) -> onnx.ModelProto:
    """Return the model with rounded scores, or with its label alone if `decimals` is None.

    Decisions do not change: the label comes from the unrounded scores, at any threshold that the target
    states. Raw scores become probabilities. Every other output is dropped, as it could undo the limit.
    `width` is the number of scores for each row.
    """
    editor, declared = GraphEditor(proto), {output.name: output for output in proto.graph.output}
    outputs = {name: declared[name] for name in (decoder.label, decoder.scores) if name}
    if not decoder.scores:
        return editor.finish(list(outputs.values()))
    scores = editor.release(decoder.scores)
    if decoder.classes and (decoder.stated.threshold or not decoder.label):
        label = _define_label(editor, decoder, _probabilities(editor, scores, decoder, width), declared)
        outputs[label.name] = label
    if decimals is None:
        del outputs[decoder.scores]
    elif decoder.kind == "logits":
        editor.define(
            decoder.scores, _rounded(editor, _probabilities(editor, scores, decoder, width), decimals)
        )
        shape = [None, len(decoder.classes)]
        outputs[decoder.scores] = helper.make_tensor_value_info(decoder.scores, TensorProto.FLOAT, shape)
    else:
        element_type = declared[decoder.scores].type.tensor_type.elem_type or TensorProto.FLOAT
        rounded = _rounded(editor, editor.add("Cast", scores, to=TensorProto.FLOAT), decimals)
        zip_map = zip_map_of(proto.graph, decoder.scores)
        editor.define(decoder.scores, editor.add("Cast", rounded, to=element_type), zip_map)
    return editor.finish(list(outputs.values()))


def _define_label(
    editor: GraphEditor, decoder: OutputDecoder, probabilities: str, declared: dict[str, onnx.ValueInfoProto]
) -> onnx.ValueInfoProto:
    """Compute the label output anew, in the type and shape of the old one if there is one."""
    if decoder.label:
        output = declared[decoder.label]
    else:
        numbered = all(name.lstrip("-").isdecimal() for name in decoder.classes)
        output = helper.make_tensor_value_info(
            LABEL, TensorProto.INT64 if numbered else TensorProto.STRING, [None]
        )
    threshold, element_type = decoder.stated.threshold or 0.5, output.type.tensor_type.elem_type
    label = add_label(editor, probabilities, decoder.classes, threshold, element_type)
    if decoder.label:
        label = editor.add("Reshape", label, editor.add("Shape", editor.release(decoder.label)))
    editor.define(output.name, label)
    return output


def _probabilities(editor: GraphEditor, scores: str, decoder: OutputDecoder, width: int) -> str:
    """Add what `OutputDecoder.answers` computes: a probability for each class."""
    matrix = editor.add("Reshape", editor.add("Cast", scores, to=TensorProto.FLOAT), np.array([-1, width]))
    if decoder.weights is not None:
        matrix = editor.add("MatMul", matrix, decoder.weights.astype(np.float32))
    if width == 1:
        first = np.array([[-1, 1]] if decoder.kind == "probabilities" else [[0, 1]], np.float32)
        matrix = editor.add("MatMul", matrix, first)
        if decoder.kind == "probabilities":
            return editor.add("Add", matrix, np.array([1, 0], np.float32))
    return matrix if decoder.kind == "probabilities" else editor.add("Softmax", matrix, axis=1)


def _rounded(editor: GraphEditor, value: str, decimals: int) -> str:
    """Add floor(value * 10^decimals + 1/2) / 10^decimals. Older opsets lack Round."""
    up, down = ("Mul", "Div") if decimals >= 0 else ("Div", "Mul")  # so that the factor is exact
    factor = np.array(10 ** abs(decimals), np.float32)
    shifted = editor.add("Add", editor.add(up, value, factor), np.array(0.5, np.float32))
    return editor.add(down, editor.add("Floor", shifted), factor)
