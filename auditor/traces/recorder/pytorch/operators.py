"""Sort torch's operators by how they read a table, and take the indices from their arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from auditor.traces.recorder.lookups import Array, rows_of_elements

OperatorKind = Literal[
    "embedding",
    "fused",
    "indexing",
    "scattering",
    "slicing",
    "splitting",
    "reshaping",
    "product",
    "opaque",
    "dense",
]
"""A product reads by row if its other side is sparse. An opaque operator is not one of torch's own."""

INDEX_TYPES = (torch.int32, torch.int64)

_ATEN: dict[str, OperatorKind] = {
    **dict.fromkeys(
        ("embedding", "embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"), "embedding"
    ),
    **dict.fromkeys(
        ("index", "_unsafe_index", "index_select", "gather", "take_along_dim", "take"), "indexing"
    ),
    **dict.fromkeys(
        ("scatter", "scatter_add", "scatter_reduce", "index_put", "index_add", "index_copy", "index_fill"),
        "scattering",
    ),
    **dict.fromkeys(("index_reduce", "put", "one_hot", "masked_select", "masked_scatter"), "scattering"),
    **dict.fromkeys(("select", "slice", "narrow", "as_strided"), "slicing"),
    **dict.fromkeys(("unbind", "split", "split_with_sizes", "chunk", "tensor_split"), "splitting"),
    **dict.fromkeys(("view", "_unsafe_view", "reshape", "flatten", "ravel"), "reshaping"),
    **dict.fromkeys(("mm", "addmm", "matmul", "linear", "_sparse_mm", "_sparse_addmm", "hspmm"), "product"),
}


@dataclass(frozen=True)
class Operator:
    """What the watcher needs to know of an operator, worked out once from its schema."""

    name: str
    kind: OperatorKind
    places: Mapping[str, int]
    """The place of each argument."""
    mutates: bool
    reads_values: bool
    """False for a view, and for an operator that takes only an operand's shape or type."""

    def argument(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Return an argument of a call, or None where the call or the operator lacks it."""
        place = self.places.get(name)
        return args[place] if place is not None and place < len(args) else kwargs.get(name)


def describe_operator(operator: Any) -> Operator:
    """Classify an overload of an operator."""
    schema = operator._schema
    namespace, _, name = schema.name.partition("::")
    places = {argument.name: place for place, argument in enumerate(schema.arguments)}
    looks_up = "embedding" in name and "indices" in places
    kind: OperatorKind
    if namespace == "aten":
        kind = _ATEN.get(name.removesuffix("_"), "dense")
    elif looks_up and namespace == "quantized":
        kind = "embedding"
    elif looks_up and "weights_offsets" in places and ("forward" in name or "lookup" in name):
        kind = "fused"
    else:
        kind = "dense" if namespace == "prim" or "backward" in name or "grad" in name else "opaque"
    reads_values = not (operator.is_view or name.startswith("new_") or name.endswith("_like"))
    return Operator(schema.name, kind, places, schema.is_mutable, reads_values)


def as_array(tensor: Tensor) -> Array:
    """Return the tensor's values, perhaps in its own memory, which the model may go on to change."""
    return (tensor if tensor.is_cpu else tensor.cpu()).numpy()


def indices_of(operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """Return the tensors that an indexing operator takes its places from."""
    name = next((name for name in ("indices", "index", "mask") if name in operator.places), "self")
    given = operator.argument(name, args, kwargs)
    return [index for index in (given if isinstance(given, list | tuple) else [given]) if index is not None]


def varying_places(
    operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any], varying: Sequence[Tensor]
) -> Array | None:
    """Return where the `varying` indices read an activation, if they may run over the queries."""
    if operator.kind != "indexing" or any(
        not index.dim() or index.dtype not in INDEX_TYPES for index in varying
    ):
        return None
    if not isinstance(args[1], list | tuple):
        selects_columns = operator.name == "aten::index_select" and args[1] % args[0].dim()
        return None if selects_columns else indexed_rows(operator, args, kwargs)[0]
    if args[1][0] is None or any(
        index.dtype not in INDEX_TYPES for index in indices_of(operator, args, kwargs)
    ):
        return None
    indices = [index if any(index is each for each in varying) else None for index in args[1]]
    return indexed_rows(operator, (args[0], indices), kwargs)[0]


def indexed_rows(operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Array, bool]:
    """Return the rows that an indexing operator read, and whether they lie along the table's first axis."""
    table = args[0]
    if isinstance(args[1], list | tuple):  # table[a, b]: one number for each combination
        axes = [axis for axis, index in enumerate(args[1]) if index is not None]
        given = [as_array(args[1][axis]) for axis in axes]
        places = [np.flatnonzero(index) if index.dtype.kind in "bu" else index for index in given]
        sizes = [
            index.size if index.dtype.kind in "bu" else table.shape[a]
            for a, index in zip(axes, given, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(places, sizes, mode="wrap")), axes == [0]
    indices = as_array(indices_of(operator, args, kwargs)[0])
    axis = operator.argument("dim", args, kwargs)
    if axis is None:  # the table is taken as flat
        return indices % table.numel(), table.dim() == 1
    axis %= max(table.dim(), 1)
    return rows_of_elements(indices, axis) % table.shape[axis], axis == 0
