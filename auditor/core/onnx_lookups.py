"""Find the nodes of an ONNX graph that read a stored table at places which depend on the input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto, TensorProto

GATHERS = ("Gather", "GatherND", "GatherElements", "GatherBlockQuantized")
"""Their first input is the table, and their second the indices."""
OTHER_READERS = {"Slice": (0,), "EmbedLayerNormalization": (2, 4), "QEmbedLayerNormalization": (2, 4)}
"""Operators that also read by row, with the places of their tables."""


@dataclass(frozen=True)
class GraphLookup:
    """A node that reads a table."""

    node: NodeProto
    name: str
    """That of the stored tensor."""
    stored: TensorProto
    """The largest stored tensor that the table is computed from."""
    within: tuple[NodeProto, ...]
    """The loops and branches around the node, outermost first."""


def find_lookups(graph: GraphProto) -> list[GraphLookup]:
    """Return the lookups in the order in which they run. An input's shape does not count as input."""
    return list(_walk(graph, {}, {value.name for value in graph.input}, ()))


def indexes_activations(graph: GraphProto) -> bool:
    """Tell whether the main graph reads or writes computed values at places that depend on the input."""
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in running_order(graph):
        gathers = node.op_type in (*GATHERS, "Compress") and node.input[0] in varying
        if (gathers or node.op_type.startswith("Scatter")) and node.input[1] in varying:
            return True
        if node.op_type == "OneHot" and node.input[0] in varying:
            return True
        if names_read(node) & varying and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
    return False


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """Return the body of a loop, or the branches of a condition."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def names_read(node: NodeProto) -> set[str]:
    """Return the node's inputs, and those of all nodes inside it."""
    inner = (names_read(part) for graph in subgraphs(node) for part in graph.node)
    return set(node.input).union(*inner) - {""}


def running_order(graph: GraphProto) -> list[NodeProto]:
    """Return the nodes, each after those that it reads. Quantisers leave loops ahead of their inputs."""
    pending = {name for node in graph.node for name in node.output}
    ordered: list[NodeProto] = []
    waiting = list(graph.node)
    while waiting:
        later = []
        for node in waiting:
            if pending.isdisjoint(names_read(node)):
                ordered.append(node)
                pending.difference_update(node.output)
            else:
                later.append(node)
        if len(later) == len(waiting):  # a cycle, which the runtime refuses
            return ordered + later
        waiting = later
    return ordered


def _walk(
    graph: GraphProto,
    stored: dict[str, tuple[str, TensorProto]],
    varying: set[str],
    within: tuple[NodeProto, ...],
) -> Iterator[GraphLookup]:
    stored = stored | {tensor.name: (tensor.name, tensor) for tensor in graph.initializer}
    varying = varying - {tensor.name for tensor in graph.initializer}
    for node in running_order(graph):
        read = names_read(node)
        if read & varying:
            for place in (0,) if node.op_type in GATHERS else OTHER_READERS.get(node.op_type, ()):
                if place < len(node.input) and node.input[place] in stored:
                    yield GraphLookup(node, *stored[node.input[place]], within)
            for body in subgraphs(node):
                carried = {value.name for value in body.input} if varying & set(node.input) else set()
                yield from _walk(body, stored, varying | carried, (*within, node))
            if node.op_type not in ("Shape", "Size"):
                varying.update(node.output)
        elif node.op_type == "Constant" and node.attribute[0].HasField("t"):
            stored[node.output[0]] = node.output[0], node.attribute[0].t
        elif sources := [stored[name] for name in sorted(read) if name in stored]:
            largest = max(sources, key=lambda source: prod(source[1].dims))
            stored.update(dict.fromkeys(node.output, largest))
