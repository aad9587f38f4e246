"""Add outputs to an ONNX graph that show what a lookup read, and where its bags start.

Torch's two exporters both write an `EmbeddingBag` as a loop over the bags. The older one gathers inside the
loop, from a slice of the flat ids. The newer one gathers all ids first, and pools in the loop.
"""

from dataclasses import dataclass

from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from auditor.core.onnx_lookups import GATHERS, GraphLookup, names_read, running_order, subgraphs
from auditor.traces.recorder.lookups import refusal

ELEMENTWISE = ("Mul", "Identity", "Cast", "CastLike", "DequantizeLinear")
"""What may stand between a gather and the loop that pools its rows."""


@dataclass(frozen=True)
class Tap:
    """The outputs that describe one lookup."""

    table: str
    operator: str
    axis: int
    item_bytes: int
    shape: str
    indices: str
    bounds: tuple[str, ...]
    """For flat ids: the bounds of the bags, or their starts and their ends."""


def tap_lookup(graph: GraphProto, lookup: GraphLookup, name: str) -> Tap:
    """Add the outputs for a lookup to the graph. Raise `InputError` if its rows cannot be shown."""
    node = lookup.node
    settings = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type not in GATHERS or settings.get("batch_dims"):
        raise refusal(name, f"{node.op_type} reads it, and does not show which rows")
    indices: str | None = node.input[1]
    loop = lookup.within[0] if lookup.within else _pooling_loop(graph, node)
    bounds = _bounds(loop) if loop else ()
    if lookup.within:
        indices = _sliced_ids(lookup) if bounds else None
    if indices is None or (lookup.within and node.input[0] in _inner_names(lookup.within[0])):
        raise refusal(name, "it is read inside a loop or branch that is no EmbeddingBag")
    return Tap(
        table=name,
        operator=node.op_type,
        axis=settings.get("axis", settings.get("gather_axis", 0)),
        item_bytes=helper.tensor_dtype_to_np_dtype(lookup.stored.data_type).itemsize,
        shape=_add_output(graph, "Shape", node.input[0]),
        indices=_add_output(graph, "Identity", indices),
        bounds=tuple(_add_output(graph, "Identity", value) for value in bounds),
    )


def _add_output(graph: GraphProto, operator: str, value: str) -> str:
    name = f"auditor/tap_{len(graph.output)}"
    graph.node.append(helper.make_node(operator, [value], [name]))
    graph.output.append(ValueInfoProto(name=name))
    return name


def _pooling_loop(graph: GraphProto, gather: NodeProto) -> NodeProto | None:
    vectors = set(gather.output)
    for node in running_order(graph):
        if node.op_type == "Loop" and vectors & names_read(node):
            return node
        if node.op_type in ELEMENTWISE and vectors & set(node.input):
            vectors.update(node.output)
    return None


def _bounds(loop: NodeProto) -> tuple[str, ...]:
    """Return the outer tensors that a loop reads first, at its counter: where each bag starts and ends."""
    if loop.op_type != "Loop":
        return ()
    inner = _inner_names(loop)
    reads = [node for node in subgraphs(loop)[0].node if node.op_type in ("Gather", "Slice")]
    outer = [node.input[0] for node in reads[:2] if node.input[0] not in inner]
    return tuple(dict.fromkeys(outer)) if len(outer) == 2 else ()


def _sliced_ids(lookup: GraphLookup) -> str | None:
    """Return the flat ids, of which the loop around the lookup takes a slice for each bag."""
    loop = lookup.within[0]
    for node in subgraphs(loop)[0].node if len(lookup.within) == 1 else ():
        if (
            node.op_type == "Slice"
            and lookup.node.input[1] in node.output
            and node.input[0] not in _inner_names(loop)
        ):
            return str(node.input[0])
    return None


def _inner_names(node: NodeProto) -> set[str]:
    names: set[str] = set()
    for graph in subgraphs(node):
        names.update(value.name for value in (*graph.input, *graph.initializer))
        names.update(output for part in graph.node for output in part.output)
    return names
