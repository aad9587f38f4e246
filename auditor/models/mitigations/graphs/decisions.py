"""Nodes that turn class probabilities into the label that a model answers with."""

from collections.abc import Sequence

import numpy as np
import onnx

from auditor.models.data.rows import as_numbers
from auditor.models.mitigations.graphs.editor import GraphEditor


def add_label(
    editor: GraphEditor, probabilities: str, classes: Sequence[str], threshold: float, element_type: int
) -> str:
    """Add the likeliest class, or the second of two from `threshold` on: one value of that type a row."""
    if threshold == 0.5:
        index = editor.add("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        second = editor.add("Gather", probabilities, np.array(1), axis=1)
        # Older opsets lack GreaterOrEqual, so compare with the largest float32 below the threshold.
        nearest = np.float32(threshold)
        below = nearest if float(nearest) < threshold else np.nextafter(nearest, np.float32(0))
        index = editor.add("Cast", editor.add("Greater", second, np.array(below)), to=onnx.TensorProto.INT64)
    if element_type == onnx.TensorProto.STRING:
        return editor.add("Gather", np.array(classes, object), index)
    # As int64, the table is one that the next audit reads the classes from, whatever the output's type.
    numbers = as_numbers(classes)
    table = numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers
    return editor.add("Cast", editor.add("Gather", table, index), to=element_type)
