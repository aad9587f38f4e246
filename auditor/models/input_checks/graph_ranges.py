"""What a graph remembers of its training data: its trees' thresholds, its scalers and its categories.

Rows that are fed as they were in training lie among those. These checks need no labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from auditor.models.data.features import Feature
from auditor.models.input_checks.tree_splits import (
    column_quantiles,
    displaced_column,
    far_from_splits,
    tree_splits,
)
from auditor.models.sources.encoders import InputEncoder, Matrix
from auditor.models.sources.onnx.graph import SELECTING, Graph, attribute
from auditor.models.sources.onnx.intermediates import intermediate_source
from auditor.tables.sheets import positions

MIN_KNOWN_SHARE = 0.1
"""The graph's encoders must know the categories of at least this share of people."""

# A standard, min-max or robust scaler's scale lies between these multiples of the data's spread.
MIN_SCALE_TO_IQR = 0.1
MAX_SCALE_TO_RANGE = 20


@dataclass(frozen=True)
class GraphScaler:
    """A step of the graph that computes (tensor - center) / scale."""

    tensor: str
    center: Matrix
    scale: Matrix


def has_scaler(graph: Graph) -> bool:
    """Tell whether the graph scales its inputs itself."""
    return next(_scalers(graph), None) is not None


def unknown_categories(graph: Graph, encoder: InputEncoder, features: Sequence[Feature]) -> str | None:
    """Name a text feature that the graph does not know: an encoder fitted on 'Female' ignores 'F'."""
    tensors = {tensor.name for tensor in graph.inputs if tensor.dtype.kind == "O"}
    texts = {column.feature for column in encoder.columns if column.tensor in tensors and graph.categories}
    for feature in (each for each in features if each.name in texts):
        if (positions(feature.categories, graph.categories) >= 0) @ np.array(
            feature.shares
        ) < MIN_KNOWN_SHARE:
            return f"the model's encoders know few or none of the categories of '{feature.name}'"
    return None


def outside_graph_ranges(graph: Graph, encoder: InputEncoder, matrix: Matrix) -> str | None:
    """Name the features whose values are far from where the graph's scalers or trees expect them."""
    scalers, splits = list(_scalers(graph)), tree_splits(graph)
    tensors = list(dict.fromkeys([*(scaler.tensor for scaler in scalers), *splits]))
    if not tensors:
        return None
    seen = intermediate_source(graph, tensors).run(encoder.to_feeds(matrix)).arrays
    for scaler in (each for each in scalers if each.tensor in seen):
        values = seen[scaler.tensor].astype(float)
        fits = {scaler.center.size, scaler.scale.size} <= {1, values.shape[1]}
        if fits and (columns := unlike_scaler(values, scaler.center, scaler.scale)):
            names = _names(values, columns, encoder, matrix)
            return f"the values of {names} lie far from what the model's scaler was fitted on"
    for tensor in filter(seen.__contains__, splits):
        values = seen[tensor].astype(float)
        if columns := displaced_column(values, splits[tensor]):
            return f"the model's trees expect {_names(values, columns, encoder, matrix)} in another column"
        if columns := far_from_splits(values, splits[tensor]):
            names = _names(values, columns, encoder, matrix)
            return f"the values of {names} lie far from the thresholds of the model's trees"
    return None


def unlike_scaler(values: Matrix, center: Matrix, scale: Matrix) -> list[int]:
    """Return the columns to which no usual scaler would give this centre and scale."""
    low, first, third, high = column_quantiles(values, [0, 0.25, 0.75, 1])
    width, spread = high - low, third - first
    center, scale = np.broadcast_to(center, width.shape), np.abs(np.broadcast_to(scale, width.shape))
    off_center = (center != 0) & (np.maximum(low - center, center - high) > np.maximum(width, scale))
    reach = np.maximum(width, np.maximum(np.abs(low - center), np.abs(high - center)))
    off_scale = (scale != 1) & ((scale < MIN_SCALE_TO_IQR * spread) | (scale > MAX_SCALE_TO_RANGE * reach))
    return list(map(int, np.flatnonzero((off_center | off_scale) & (spread > 0))))


def _names(values: Matrix, columns: Sequence[int], encoder: InputEncoder, matrix: Matrix) -> str:
    """Name columns of a tensor inside the graph, by the features that hold the same values."""
    names = []
    for column in columns[:5]:
        same = np.isclose(matrix, values[:, [column]], rtol=1e-3, equal_nan=True).all(axis=0)
        names.append(f"'{encoder.columns[same.argmax()].feature}'" if same.any() else f"column {column + 1}")
    return ", ".join(dict.fromkeys(names)) + (" and others" if len(columns) > 5 else "")


def _scalers(graph: Graph) -> Iterator[GraphScaler]:
    """Yield the scalers that see features as they come in, however the exporter spelt them."""
    nodes = graph.proto.graph.node
    readers = {node.input[0]: node for node in nodes if node.input}
    raw = {tensor.name for tensor in graph.inputs}
    for node in nodes:
        if raw.isdisjoint(node.input):
            continue
        if node.input[0] in raw and (found := _scaling(graph, node, readers.get(node.output[0]))):
            yield GraphScaler(node.input[0], *(np.ravel(part).astype(float) for part in found))
        elif node.op_type in SELECTING:
            raw.update(node.output)


def _scaling(
    graph: Graph, node: onnx.NodeProto, after: onnx.NodeProto | None
) -> tuple[Matrix, Matrix] | None:
    """Return the centre and scale, if the node scales, alone or with the one after it."""
    if node.op_type == "Scaler":
        return np.array(attribute(node, "offset") or 0), _inverse(np.array(attribute(node, "scale") or 1))
    if node.op_type == "BatchNormalization":
        mean, variance = map(graph.constant, node.input[3:5])
        return None if mean is None or variance is None else (mean, np.sqrt(variance))
    steps = (node.op_type, after.op_type if after else None)
    if after is None or steps not in {("Sub", "Div"), ("Sub", "Mul"), ("Mul", "Add")}:
        return None
    first, second = graph.constant(node.input[1]), graph.constant(after.input[1])
    if first is None or second is None or first.size != second.size:
        return None
    if steps == ("Mul", "Add"):
        return -second * _inverse(first), _inverse(first)
    return first, second if after.op_type == "Div" else _inverse(second)


def _inverse(factors: Matrix) -> Matrix:
    return 1 / np.where(factors == 0, 1, factors)
