"""Tell which tensors are the model's own, or computed from those alone, and so can be tables."""

import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from auditor.traces.recorder.lookups import EmbeddingTable
from auditor.traces.recorder.pytorch.layers import all_modules


@dataclass(eq=False)
class ModelTensor:
    """A tensor that the model holds."""

    name: str
    """The name of its embedding layer, or else the tensor's own."""
    shape: tuple[int, ...]
    row_bytes: int
    module: nn.Module | None = None
    storage: str | None = None
    """Where layers are tied, the name of the first."""
    _tables: dict[bool, EmbeddingTable] = field(default_factory=dict)

    def table(self, *, as_stored: bool = True) -> EmbeddingTable:
        """Return it as a table. Its size is unknown unless it is read as stored, not sliced or joined."""
        if as_stored not in self._tables:
            size, width = (self.shape[0], self.row_bytes) if as_stored else (None, None)
            self._tables[as_stored] = EmbeddingTable(
                name=self.name, size=size, row_bytes=width, storage=self.storage
            )
        return self._tables[as_stored]


NO_INPUT = ModelTensor("", (), 0)
"""The source of tensors that the model makes from nothing, as with `arange`."""


def source_of_tensor(name: str, tensor: Tensor, module: nn.Module | None = None) -> ModelTensor:
    """Describe a tensor as a source."""
    return ModelTensor(name, tuple(tensor.shape), tensor.shape[1:].numel() * tensor.element_size(), module)


class TensorSources:
    """Maps tensors to their sources, by identity."""

    def __init__(self, model: nn.Module, layers: Mapping[str, Any]) -> None:
        self.by_id: dict[int, ModelTensor] = {}
        self.of_layers: dict[str, ModelTensor] = {}
        """The weight of each layer. Tied layers have one tensor, and a source each."""
        self.bare: list[str] = []
        """Parameters and buffers of the caller's own modules. Their code could read them in any way."""
        self._model, self._layers = model, layers
        self._held: dict[int, Tensor] = {}
        self._derived: dict[int, weakref.ref[Tensor]] = {}
        self._others: dict[Hashable, ModelTensor] = {}
        """Packed weights by their hash, which is their address, and tensors of no module by their shape."""
        self.index_tensors()

    def index_tensors(self) -> None:
        """Note the tensors that the model holds now. A tensor tied to an embedding layer takes its name."""
        for name, layer in self._layers.items():
            if hasattr(layer, "_packed_params"):  # quantised, and perhaps scripted
                bits = 4 if layer.dtype == torch.quint4x2 else 8
                shape = layer.num_embeddings, layer.embedding_dim
                # Each row is stored with its scale and bias: two floats, or two halves at 4 bits.
                self._others[hash(layer._packed_params._packed_weight)] = ModelTensor(
                    name, shape, shape[1] * bits // 8 + bits
                )
            tensors = [tensor for _, part in all_modules(layer) for _, tensor in _tensors(part)]
            for tensor in tensors:
                self._add_held(name, tensor, layer)
            if tensors and name not in self.of_layers:
                first = self.by_id[id(tensors[0])]
                tied = replace(first, name=name, storage=first.name, _tables={})
                self.of_layers[name] = first if first.name == name else tied
        of_layers = set().union(*map(memory_of, self._layers.values()))
        for path, module in all_modules(self._model):
            for attribute, tensor in _tensors(module):
                name = path if attribute == "weight" else f"{path}.{attribute}".lstrip(".")
                registered = attribute in module._parameters or attribute in module._buffers
                new = registered and id(tensor) not in self._held
                if new and _could_hide_reads(module, tensor) and _address(tensor) not in of_layers:
                    self.bare.append(name)
                self._add_held(name, tensor, module)

    def is_layer(self, source: ModelTensor) -> bool:
        """Tell whether this is the weight of an embedding layer."""
        return source.name in self._layers

    def names(self) -> list[str]:
        """Return the names of all that could be recorded, layers first."""
        return list(dict.fromkeys([*self._layers, *(self.by_id[key].name for key in self._held)]))

    def find(self, table: object) -> ModelTensor | None:
        """Return the source of a tensor, or of a quantised layer's packed weight."""
        return self.by_id.get(id(table)) if isinstance(table, Tensor) else self._others.get(hash(table))

    def find_or_add(self, table: object) -> ModelTensor:
        """Return the source of a table that the model did not hold when recording started."""
        self.index_tensors()
        if source := self.find(table):
            return source
        if not isinstance(table, Tensor):
            return self._others.setdefault(hash(table), ModelTensor("embedding", (), 0))
        # Such as a global or a frozen constant. It may be made anew in each pass, so its shape identifies it.
        return self._others.setdefault(tuple(table.shape), source_of_tensor("embedding", table))

    def main_source(self, operands: Iterable[Tensor]) -> ModelTensor:
        """Return the source of these operands' result: an embedding layer if any, else the largest."""
        sources = [source for tensor in operands if (source := self.by_id[id(tensor)]) is not NO_INPUT]
        return max(sources, key=lambda source: (self.is_layer(source), prod(source.shape)), default=NO_INPUT)

    def derive(self, tensor: Tensor, source: ModelTensor) -> None:
        """Note that a tensor was computed from the model's own, for as long as it lives."""
        key = id(tensor)
        if key not in self._held:
            self.by_id[key] = source
            self._derived[key] = weakref.ref(tensor, lambda _: self.forget(key))

    def forget(self, key: int) -> None:
        """Drop a derived tensor, which has died or been overwritten with input."""
        if self._derived.pop(key, None) is not None:
            del self.by_id[key]

    def _add_held(self, name: str, tensor: Tensor, module: nn.Module) -> None:
        key = id(tensor)
        if key not in self._held:
            self.forget(key)
            self._held[key], self.by_id[key] = tensor, source_of_tensor(name, tensor, module)


def memory_of(layer: nn.Module) -> set[int]:
    """Return the addresses of the blocks of memory that hold a layer's ordinary tensors."""
    return {address for _, tensor in _tensors(layer) if (address := _address(tensor))}


def _address(tensor: Tensor) -> int:
    ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage().data_ptr() if ordinary else 0


def _could_hide_reads(module: nn.Module, tensor: Tensor) -> bool:
    """Tell whether a tensor has rows of numbers, and is held by code other than the libraries' own layers."""
    container = type(module) in (nn.Module, nn.ParameterList, nn.ParameterDict)
    library = type(module).__module__.partition(".")[0] in ("torch", "torchrec", "fbgemm_gpu")
    return (container or not library) and tensor.is_floating_point() and tensor.shape[:1].numel() > 1


def _tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    plain = [(name, value) for name, value in vars(module).items() if isinstance(value, Tensor)]
    for name, tensor in (
        *module.named_parameters(recurse=False),
        *module.named_buffers(recurse=False),
        *plain,
    ):
        if not nn.parameter.is_lazy(tensor) and not tensor.is_nested:
            yield name, tensor
