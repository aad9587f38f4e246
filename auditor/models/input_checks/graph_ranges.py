"""What a model remembers of its training data's scale: the thresholds of its trees, and its scalers.

Rows that are fed as they were in training lie among those. This needs no labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from auditor.models.sources.onnx.graph import PREPARING, Graph, attribute
from auditor.models.sources.onnx.runtime import Session
from auditor.models.sources.predictor import Matrix, Predictor

MIN_SPLIT_SHARE = 0.03
"""Features that hold fewer of the trees' splits than this, in all, say too little."""

_SELECTING = PREPARING | {"ArrayFeatureExtractor", "ReduceSum"}


@dataclass(frozen=True)
class Scaler:
    tensor: str
    center: Matrix
    scale: Matrix


@dataclass(frozen=True)
class Splits:
    tensor: str
    columns: NDArray[np.int64]
    thresholds: Matrix


def has_scaler(graph: Graph) -> bool:
    return next(_scalers(graph), None) is not None


def misfit(graph: Graph, predictor: Predictor, matrix: Matrix) -> str | None:
    """A clause on the features whose values are far from where the graph expects them."""
    marks: list[Scaler | Splits] = [*_scalers(graph), *_splits(graph)]
    if not marks:
        return None
    tensors = list(dict.fromkeys(mark.tensor for mark in marks))
    seen = Session(graph, _up_to(graph, tensors)).run(predictor.feeds(matrix))
    for mark in marks:
        if mark.tensor not in seen:
            continue
        values = seen[mark.tensor].astype(float)
        if isinstance(mark, Splits):
            if column := _displaced(values, mark):
                return f"its trees expect {_names(values, column, predictor, matrix)} in another column"
            columns, place = _off_splits(values, mark), "the thresholds of the model's trees"
        elif {mark.center.size, mark.scale.size} <= {1, values.shape[1]}:
            columns, place = (
                off_scale(values, mark.center, mark.scale),
                "what the model's scaler was fitted on",
            )
        else:
            continue
        if columns:
            return f"the values of {_names(values, columns, predictor, matrix)} lie far from {place}"
    return None


def off_scale(values: Matrix, center: Matrix, scale: Matrix) -> list[int]:
    """Columns that no usual scaler (standard, min-max, robust) would give this centre and scale."""
    low, first, third, high = _quantiles(values, [0, 0.25, 0.75, 1])
    width, spread = high - low, third - first
    center, scale = np.broadcast_to(center, width.shape), np.abs(np.broadcast_to(scale, width.shape))
    distance = np.maximum(low - center, center - high)
    off_center = (center != 0) & (distance > np.maximum(width, scale))
    reach = np.maximum(width, np.maximum(np.abs(low - center), np.abs(high - center)))
    off = off_center | ((scale != 1) & ((scale < spread / 10) | (scale > 20 * reach)))
    # Among columns that come out standardised, two that do not have changed places.
    scaled = np.ma.masked_invalid((values - center) / np.where(scale > 0, scale, 1))
    mean, std = np.abs(scaled.mean(axis=0).filled(0)), scaled.std(axis=0).filled(0)
    stray = (spread > 0) & (scale != 1) & ((mean > 1.5) | (std < 0.2))
    if (
        np.mean((mean < 0.3) & (abs(std - 1) < 0.3)) >= 0.5
        and (stray & (mean > 1.5)).any()
        and stray.sum() > 1
    ):
        off |= stray
    return list(map(int, np.flatnonzero(off & (spread > 0))))


def _quantiles(values: Matrix, levels: Sequence[float]) -> Matrix:
    filled = np.where(np.isnan(values).all(axis=0), 0, values)
    return np.asarray(np.nanquantile(filled, levels, axis=0))


def _off_splits(values: Matrix, splits: Splits) -> list[int]:
    """A tree only ever splits between two training values."""
    if splits.columns.max(initial=0) >= values.shape[1]:
        return []
    low, first, third, high = _quantiles(values, [0, 0.25, 0.75, 1])[:, splits.columns]
    at, counts = splits.thresholds, np.bincount(splits.columns)
    central = np.bincount(splits.columns, (at >= first) & (at <= third))

    def beyond(margin: Matrix | float) -> NDArray[np.bool_]:
        outside = np.bincount(splits.columns, (high > low) & ((at < low - margin) | (at > high + margin)))
        # Splits in a long tail may lie beyond a sample's range, but then others lie in its middle.
        return np.asarray((outside > 0.9 * counts) | ((outside > counts / 2) & (central == 0)))

    # One column alone may just have moved on since training, as a date does.
    off = beyond(0) if beyond(0).sum() > 1 else beyond((high - low) / 2)
    # A lowest or highest value that many rows share is a bound, such as zero, and not the end of a tail.
    ends = _quantiles(values, [0.02, 0.98])[:, splits.columns]
    slack = (high - low) / 100
    past = ((ends[0] == low) & (at < low - slack)) | ((ends[1] == high) & (at > high + slack))
    whole = np.isnan(values).sum(axis=0)[splits.columns] == 0  # a split that parts off gaps lies anywhere
    off |= np.bincount(splits.columns, past & whole & (ends[0] < ends[1])) > np.maximum(counts / 5, 5)
    return list(map(int, np.flatnonzero(off))) if counts[off].sum() >= MIN_SPLIT_SHARE * counts.sum() else []


def _displaced(values: Matrix, splits: Splits) -> list[int]:
    """A column whose values explain another column's thresholds, when that column's own values do not.

    Trees split at training values or halfway between them. Scaled whole numbers keep such a grid of their
    own, which tells them apart even where every column has mean 0 and deviation 1.
    """
    pairs = np.unique(np.column_stack([splits.columns, splits.thresholds]), axis=0)
    columns, at = pairs[:, 0].astype(np.intp), pairs[:, 1]
    counts = np.bincount(columns)

    def explained(levels: Matrix, chosen: NDArray[np.bool_]) -> Matrix:
        grid = np.sort(
            np.concatenate([(levels[step:] + levels[: len(levels) - step]) / 2 for step in range(3)])
        )
        slack = 2e-6 * (1 + np.abs(at[chosen]))
        hits = grid.searchsorted(at[chosen] + slack) > grid.searchsorted(at[chosen] - slack)
        return np.bincount(columns[chosen], hits, len(counts)) / np.maximum(counts, 1)

    levels = [np.unique(column[~np.isnan(column)]) for column in values.T]
    for index, own in enumerate(levels):
        if 3 <= len(own) <= 200 and (abs(2 * own - (2 * own).round()) > 1e-3).mean() > 0.5:
            for other in np.flatnonzero((explained(own, counts[columns] >= 5) > 0.6)[: len(levels)]):
                theirs = levels[other]
                # Columns on one grid, such as two with one decimal, explain each other.
                if (
                    len(theirs) > 1
                    and explained(theirs, columns == other)[other] < 0.1
                    and np.isin(theirs, own).mean() < 0.2
                ):
                    return [index]
    return []


def _names(values: Matrix, columns: Sequence[int], predictor: Predictor, matrix: Matrix) -> str:
    names = []
    for column in columns[:5]:
        same = np.isclose(matrix, values[:, [column]], rtol=1e-3, equal_nan=True).all(axis=0)
        names.append(
            f"'{predictor.columns[same.argmax()].feature}'" if same.any() else f"column {column + 1}"
        )
    return ", ".join(dict.fromkeys(names)) + (" and others" if len(columns) > 5 else "")


def _up_to(graph: Graph, tensors: Sequence[str]) -> onnx.ModelProto:
    nodes, whole = graph.ancestors(tensors), graph.proto
    outputs = [onnx.ValueInfoProto(name=name) for name in tensors]
    part = helper.make_graph(nodes, "part", whole.graph.input, outputs, whole.graph.initializer)
    return helper.make_model(
        part, opset_imports=whole.opset_import, ir_version=whole.ir_version, functions=whole.functions
    )


def _scalers(graph: Graph) -> Iterator[Scaler]:
    """The scalers that see features as they come in, however the exporter spelt them."""
    nodes = graph.proto.graph.node
    readers = {node.input[0]: node for node in nodes if node.input}
    raw = {tensor.name for tensor in graph.inputs}
    for node in nodes:
        if raw.isdisjoint(node.input):
            continue
        if node.input[0] in raw and (found := _scaling(graph, node, readers.get(node.output[0]))):
            yield Scaler(node.input[0], *(np.ravel(part).astype(float) for part in found))
        elif node.op_type in _SELECTING:
            raw.update(node.output)


def _scaling(
    graph: Graph, node: onnx.NodeProto, after: onnx.NodeProto | None
) -> tuple[Matrix, Matrix] | None:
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


def _splits(graph: Graph) -> Iterator[Splits]:
    by_tensor: dict[str, list[tuple[NDArray[np.int64], Matrix]]] = {}
    for node in graph.ancestors(graph.outputs):
        if node.op_type.startswith("TreeEnsemble"):
            stored = attribute(node, "nodes_values_as_tensor") or attribute(node, "nodes_splits")
            values = (
                numpy_helper.to_array(stored) if stored else np.array(attribute(node, "nodes_values") or [])
            )
            modes = attribute(node, "nodes_modes")
            branch = np.isfinite(values) & (np.array(modes) != b"LEAF" if isinstance(modes, list) else True)
            columns = np.array(attribute(node, "nodes_featureids") or [], dtype=np.int64)
            by_tensor.setdefault(node.input[0], []).append((columns[branch], values[branch]))
    for tensor, parts in by_tensor.items():
        columns, thresholds = map(np.concatenate, zip(*parts, strict=True))
        if columns.size:
            yield Splits(tensor, columns, thresholds)
