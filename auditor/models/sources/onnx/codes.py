"""The numeric inputs that an ONNX graph treats as categories, and the codes that it lists for each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from auditor.core.errors import InputError
from auditor.models.sources.onnx.graph import SELECTING, Graph, attribute
from auditor.models.sources.onnx.intermediates import intermediate_source
from auditor.models.sources.onnx.trees import EQUAL, MEMBER, array_attribute, tree_nodes
from auditor.models.sources.protocol import Arrays
from auditor.models.sources.wiring import Wire

ENCODER_KEYS = ("cats_int64s", "keys_int64s", "keys_floats", "keys_tensor")


@dataclass(frozen=True)
class _Lookup:
    """A place where the graph looks a value up among codes."""

    tensor: str
    column: int | None
    """None for every column."""
    codes: NDArray[Any]


def listed_codes(graph: Graph, wires: Sequence[Wire]) -> dict[str, list[int]]:
    """Return the codes of each feature that reaches an encoder, an embedding or a categorical split as it is.

    The graph is run on numbers that differ for each column, to see which column arrives at each lookup.
    """
    columns = [each.input for each in wires for _ in range(each.input.width)]
    marks = np.arange(1, len(columns) + 1) * np.array([[1], [2]]) + np.array([[0], [1]])  # m and 2 m + 1
    owners = np.array([each.tensor.name for each in wires for _ in range(each.input.width)])
    feeds = {
        tensor.name: marks[:, owners == tensor.name]
        .astype(str if tensor.dtype.kind == "O" else int)
        .astype(tensor.dtype)
        for tensor in graph.inputs
    }
    found: dict[str, set[int]] = {}
    for lookups in (list(_encoder_lookups(graph)), list(_split_lookups(graph))):
        arrived = _values(graph, sorted({lookup.tensor for lookup in lookups}), feeds)
        for lookup in (each for each in lookups if each.tensor in arrived):
            seen = arrived[lookup.tensor]
            for mark, second in (
                seen.T if lookup.column is None else seen.T[lookup.column : lookup.column + 1]
            ):
                if mark in marks[0] and second == 2 * mark + 1:
                    entry = columns[int(mark) - 1]
                    if (entry.center, entry.scale, entry.one_hot, entry.codes) == (0, 1, None, None):
                        found.setdefault(entry.feature, set()).update(map(int, lookup.codes))
    return {feature: sorted(codes) for feature, codes in found.items() if codes}


def _values(graph: Graph, names: Sequence[str], feeds: Arrays) -> Arrays:
    inner = [name for name in names if name not in feeds]
    values = dict(feeds)
    if inner:
        with suppress(InputError):  # an earlier encoder refuses the marks, so no code reaches these as it is
            values |= intermediate_source(graph, inner).run(feeds).arrays
    return {name: array for name, array in values.items() if array.dtype.kind in "fiu"}


def _encoder_lookups(graph: Graph) -> Iterator[_Lookup]:
    selected = {tensor.name for tensor in graph.inputs}
    for node in graph.ancestors(graph.outputs):
        if selected.isdisjoint(node.input):
            continue
        keys = np.concatenate([array_attribute(node, name) for name in ENCODER_KEYS])
        if node.op_type == "Gather" and (table := graph.constant(node.input[0])) is not None:
            yield _Lookup(node.input[1], None, np.arange(table.shape[attribute(node, "axis") or 0]))
        elif keys.size:
            if keys.dtype.kind in "fi" and len(codes := _whole(keys)) > 1:
                yield _Lookup(node.input[0], None, codes)
        elif node.op_type in SELECTING - {"LabelEncoder", "OneHotEncoder", "ReduceSum"}:
            selected.update(node.output)


def _split_lookups(graph: Graph) -> Iterator[_Lookup]:
    for node in tree_nodes(graph):
        columns, values = _categorical_splits(node)
        for column in np.unique(columns):
            yield _Lookup(node.input[0], int(column), _whole(values[columns == column]))


def _categorical_splits(node: onnx.NodeProto) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the column and the value of each test for equality."""
    if node.op_type != "TreeEnsemble":
        modes = next(each.strings for each in node.attribute if each.name == "nodes_modes")
        if b"BRANCH_EQ" not in set(modes):
            return np.empty(0), np.empty(0)
        equal = np.array(modes) == b"BRANCH_EQ"
        return array_attribute(node, "nodes_featureids")[equal], array_attribute(node, "nodes_values")[equal]
    columns, modes = array_attribute(node, "nodes_featureids"), array_attribute(node, "nodes_modes")
    members = array_attribute(node, "membership_values")  # each set ends with NaN
    sets = np.cumsum(np.isnan(members)) - np.isnan(members)
    return (
        np.append(columns[modes == EQUAL], columns[modes == MEMBER][sets]),
        np.append(array_attribute(node, "nodes_splits")[modes == EQUAL], members),
    )


def _whole(values: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct values, or none if some are fractions, which are no codes."""
    finite = np.unique(values[np.isfinite(values)])
    return finite if (finite % 1 == 0).all() else finite[:0]
