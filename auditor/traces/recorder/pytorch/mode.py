"""The dispatch mode that sees every operator, whichever layer, function or script called it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from auditor.traces.recorder.batches import Batches
from auditor.traces.recorder.lookups import ACTIVATIONS, EmbeddingTable, Lookup, refusal
from auditor.traces.recorder.pytorch.bags import BagFinder
from auditor.traces.recorder.pytorch.fused import UNEVEN_BATCHES, fused_tables, split_features
from auditor.traces.recorder.pytorch.layers import is_fused
from auditor.traces.recorder.pytorch.operators import (
    INDEX_TYPES,
    Operator,
    as_array,
    describe_operator,
    indexed_rows,
    indices_of,
    varying_places,
)
from auditor.traces.recorder.pytorch.pending import PendingCalls
from auditor.traces.recorder.pytorch.sources import NO_INPUT, ModelTensor, TensorSources
from auditor.traces.recorder.pytorch.sweeps import Sweep
from auditor.traces.recorder.unplaced import OTHER, PREFIX, ROWS

Args = Sequence[Any]
Kwargs = Mapping[str, Any]

ON_FIRST_OPERAND = frozenset(("dense", "reshaping", "slicing", "splitting"))
"""Kinds of operator that read no table by row unless their first operand is the model's own."""


class LookupMode(TorchDispatchMode):
    """Reports each operator that reads a table of the model by row.

    A table is any tensor that the model holds, or computes from those alone, as weight normalisation and
    graph convolution do.
    """

    supports_higher_order_operators = True

    def __init__(self, sources: TensorSources, batches: Batches, wanted: Collection[str] | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.bags = BagFinder(batches.keep)
        self.pending = PendingCalls(batches, self.bags)
        self.own = sources.by_id
        self.in_forward = False
        self.in_call = False
        """As `in_forward`, which for TorchScript always holds."""
        self.sweep: Sweep | None = None
        """Set while an oblivious layer runs."""
        self.seen: set[str] = set()
        """The tables that were read by row."""
        self.read_whole: set[str] = set()
        self.left_out: set[str] = set()
        self.unmet = set(sources.bare)
        """The bare parameters that no operator has yet combined with the input."""
        self._sources, self._batches, self._wanted = sources, batches, wanted
        self._operators: dict[int, Operator] = {}
        self._fused: dict[str, list[EmbeddingTable]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled while recording, and the guard would slow every operator

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, HigherOrderOperator):
            self.pending.settle()
            return self._run_higher_order(func, args, kwargs)
        operator = self._operators.get(id(func)) or self._operators.setdefault(
            id(func), describe_operator(func)
        )
        kind = operator.kind
        if operator.mutates or kind in ("fused", "opaque"):
            self.pending.settle()
        result = func(*args, **kwargs)
        if kind in ON_FIRST_OPERAND and args and not self.sweep and not self.unmet:
            # Most operators act on activations. Leaving here keeps the cost of recording low.
            first = args[0][0] if type(args[0]) is list and args[0] else args[0]
            on_activation = type(first) is Tensor and id(first) not in self.own
            if on_activation and (kind != "reshaping" or first.dtype not in INDEX_TYPES):
                return result
        self._on_operator(operator, args, kwargs, result)
        return result

    def _on_operator(self, operator: Operator, args: Args, kwargs: Kwargs, result: Any) -> None:
        kind = operator.kind
        if kind == "embedding":
            self._on_embedding(operator, args, kwargs)
        elif kind == "fused":
            self._on_fused(operator, args, kwargs)
            return
        elif kind == "indexing":
            self._on_indexing(operator, args, kwargs)
        elif kind == "scattering":
            self._on_activation(operator, args, kwargs)
        elif kind in ("slicing", "splitting"):
            self._on_slicing(operator, args, result)
        elif kind == "reshaping" and _flattens_ids(args[0], result):
            self.pending.settle()  # earlier calls take the shapes that were known then
            self.bags.note_flattened(args[0])
        self._propagate_source(operator, args, result)

    def is_own(self, tensor: Tensor) -> bool:
        """Tell whether the model holds this tensor, or computed it without its input."""
        return id(tensor) in self.own

    def is_fixed(self, indices: Tensor) -> bool:
        """Tell whether the model made these indices without its input."""
        return self.in_forward and self.is_own(indices)

    def report(self, lookup: Lookup) -> None:
        """Add a lookup to the batch, if its table is to be recorded."""
        self.pending.settle()
        if self.wants(lookup.table.name):
            self._batches.current.lookups.append(lookup)

    def wants(self, name: str) -> bool:
        """Note that a table was read, and tell whether it is to be recorded."""
        self.seen.add(name)
        self.unmet.discard(name)
        if self._wanted is None or name in self._wanted:
            return True
        self.left_out.add(name)
        return False

    def _run_higher_order(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        """Run an operator that takes functions. Torch leaves the mode, so each branch enters it again."""

        def watched(branch: Callable[..., Any], *operands: Any) -> Any:
            with self:
                return branch(*operands)

        if func.name() in ("cond", "while_loop"):
            args = [partial(watched, argument) if callable(argument) else argument for argument in args]
        return func(*args, **kwargs)

    def _on_embedding(self, operator: Operator, args: Args, kwargs: Kwargs) -> None:
        weight, indices = args[:2]
        source = self._sources.find(weight)
        if source is None or source is NO_INPUT:
            if not self.in_forward:
                return  # another model's
            source = self._sources.find_or_add(weight)
        offsets, ends, padding = (
            operator.argument(name, args, kwargs)
            for name in ("offsets", "include_last_offset", "padding_idx")
        )
        table = source.table(
            as_stored=weight.shape == source.shape if isinstance(weight, Tensor) else bool(source.shape)
        )
        rows, starts = self.bags.with_offsets(indices, offsets, ends)
        self.report(Lookup(table, rows, starts, None if padding == -1 else padding, self.is_fixed(indices)))

    def _on_fused(self, operator: Operator, args: Args, kwargs: Kwargs) -> None:
        source = self._table_source(args[0])  # the weights of all its tables
        if source is None or not is_fused(source.module):
            name = source.name if source else operator.name
            if self.in_forward and self.wants(name):
                raise refusal(name, "FBGEMM reads it outside a layer that describes its tables")
        elif self.wants(source.name):
            if source.name not in self._fused:
                self._fused[source.name] = fused_tables(source.name, source.module)
            if operator.argument("B_offsets", args, kwargs) is not None:
                raise refusal(source.name, UNEVEN_BATCHES)
            rows, offsets = (
                as_array(operator.argument(name, args, kwargs)).copy() for name in ("indices", "offsets")
            )
            self._batches.current.lookups += split_features(
                source.name, self._fused[source.name], rows, offsets
            )

    def _on_indexing(self, operator: Operator, args: Args, kwargs: Kwargs) -> None:
        source = self._table_source(args[0])
        if source is None:
            self._on_activation(operator, args, kwargs)
        if source is None or not args[0].dim() or not args[0].numel() or not self.wants(source.name):
            return
        indices = indices_of(operator, args, kwargs)
        rows, first_axis = indexed_rows(operator, args, kwargs)
        table = source.table(as_stored=first_axis and args[0].shape == source.shape)
        fixed = all(map(self.is_fixed, indices))
        self.report(Lookup(table, *self.bags.without_offsets(rows, indices[0]), None, fixed))

    def _on_activation(self, operator: Operator, args: Args, kwargs: Kwargs) -> None:
        """Report the places, other than the model's own, at which a computed tensor is read or written."""
        if not self.in_call or not args[0].numel():
            return
        varying = [index for index in indices_of(operator, args, kwargs) if not self.is_own(index)]
        if not varying or not self.wants(ACTIVATIONS.name):
            return
        if any(index.is_nested for index in varying):
            self.left_out.add(ACTIVATIONS.name)
        elif args[0].dim() and (rows := varying_places(operator, args, kwargs, varying)) is not None:
            self.report(Lookup(ACTIVATIONS, *self.bags.without_offsets(rows, varying[0]), fixed=True))
        else:
            self._batches.unplaced.note(
                ACTIVATIONS.name, OTHER, tuple(as_array(i).tobytes() for i in varying)
            )

    def _on_slicing(self, operator: Operator, args: Args, result: Any) -> None:
        """Note `table[n]`, `table[:n]` and the like. An int belongs to no query, so passes must repeat it."""
        source = self._table_source(args[0])
        if not source or not self.in_forward or self.sweep or args[0].layout != torch.strided:
            return
        if operator.kind == "splitting":
            # No operator shows which of the parts Python then picks.
            if self._sources.is_layer(source) and result and result[0].shape[-1:] == args[0].shape[-1:]:
                self.left_out.add(source.name)
            return
        view = (
            int(result.storage_offset()) - int(args[0].storage_offset()),
            tuple(result.shape),
            result.stride(),
        )
        if view == (0, args[0].shape, args[0].stride()):
            return
        if not view[0] and view[2] == args[0].stride():
            for length in (new for new, old in zip(result.shape, args[0].shape, strict=True) if new != old):
                self._batches.unplaced.note(source.name, PREFIX, length)
        elif operator.name != "aten::as_strided" and args[1] == 0 and isinstance(args[2], int):
            if self.wants(source.name):
                self._batches.unplaced.note(source.name, ROWS, args[2])
        else:
            self._batches.unplaced.note(source.name, OTHER, repr(args[1:]))

    def _propagate_source(self, operator: Operator, args: Args, result: Any) -> None:
        """Pass the operands' source on to the result, if none of them depends on the input."""
        known = self.own
        own: list[Tensor] = []
        foreign: list[Tensor] = []
        for tensor in _tensors_in(args):
            (own if id(tensor) in known else foreign).append(tensor)
        if self.sweep and operator.reads_values and operator.kind not in ("embedding", "indexing"):
            self.sweep.add(own)
        if operator.reads_values and own and not (operator.mutates and own[0] is args[0]):
            # The main source lives on in the result, and counts as read once that meets the input.
            main = None if foreign else self._sources.main_source(own)
            read = {known[id(tensor)].name for tensor in own if known[id(tensor)] is not main}
            self.read_whole |= read
            self.unmet -= read
        if foreign:
            if own and operator.kind in ("product", "opaque"):
                self._refuse_hidden_reads(operator, own, foreign)
            if operator.mutates:
                self._sources.forget(id(args[0]))
        elif own or self.in_forward:
            source = self._sources.main_source(own)
            for tensor in _tensors_in(result if isinstance(result, list | tuple) else [result]):
                self._sources.derive(tensor, source)

    def _refuse_hidden_reads(
        self, operator: Operator, own: Sequence[Tensor], foreign: Sequence[Tensor]
    ) -> None:
        """Refuse a sparse product with a table, and a custom operator that takes a table beside integers."""
        for tensor in foreign:
            is_sparse = tensor.layout not in (torch.strided, torch.jagged)
            if is_sparse or (operator.kind == "opaque" and tensor.dtype in INDEX_TYPES):
                for table in own:
                    source = self._table_source(table)
                    if source and table.dim() and table.dtype not in INDEX_TYPES and self.wants(source.name):
                        raise refusal(source.name, f"{operator.name} reads it, and does not show which rows")

    def _table_source(self, tensor: Tensor) -> ModelTensor | None:
        source = self.own.get(id(tensor))
        return None if source is NO_INPUT else source


def _tensors_in(values: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif type(value) is list:
            tensors += _tensors_in(value)
    return tensors


def _flattens_ids(tensor: Tensor, result: Tensor) -> bool:
    return tensor.dtype in INDEX_TYPES and not tensor.is_nested and result.dim() == 1 < tensor.dim()
