"""Models that predict several labels at once, of which an audit attacks one: `output.column`."""

from dataclasses import replace

import numpy as np

from auditor.models.sources.protocol import Outputs

MAX_HEAD_CLASSES = 50
"""Integers that take more values than this are scores, such as those of a quantised network."""


def count_heads(outputs: Outputs) -> int:
    """Return how many labels the model gives for each row, each with an equal part of any scores."""
    widths = [array.shape[1] for array in outputs.arrays.values()]
    for array in outputs.arrays.values():
        width = array.shape[1]
        if array.dtype.kind == "f" or any(other % width for other in widths):
            continue
        one_hot = array.dtype.kind in "iub" and array.min() == 0 and (array.sum(axis=1) == 1).all()
        if not one_hot and len(np.unique(array.astype(str))) <= MAX_HEAD_CLASSES:
            return int(width)
    return 1


def one_head(outputs: Outputs, head: int, heads: int) -> Outputs:
    """Return the part of each output that belongs to one head."""
    arrays = {name: np.hsplit(array, heads)[head] for name, array in outputs.arrays.items()}
    return replace(outputs, arrays=arrays)
