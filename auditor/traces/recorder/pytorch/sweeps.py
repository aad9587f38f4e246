"""Record an oblivious layer by the runs of rows that its operators were seen to sweep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from auditor.traces.protect.layer import ObliviousEmbedding
from auditor.traces.recorder.lookups import Array, EmbeddingTable
from auditor.traces.recorder.pytorch.layers import Oblivious


def oblivious_table(name: str, layer: Oblivious, storage: str | None) -> EmbeddingTable:
    """Describe the layer. For Deep Hash Embedding, the rows are those of its decoder's first matrix."""
    pad_to = layer.pad_to if isinstance(layer, ObliviousEmbedding) and layer.mode else None  # only bags pad
    if not isinstance(layer, ObliviousEmbedding) or layer.dhe is not None:
        return EmbeddingTable(name=name, storage=storage, protection="dhe", pad_to=pad_to)
    return EmbeddingTable(
        name=name,
        size=layer.num_embeddings,
        row_bytes=layer.embedding_dim * layer.weight.element_size(),
        storage=storage,
        protection="linear_scan",
        pad_to=pad_to,
    )


class Sweep:
    """The rows of a layer's weight that dense operators read during one call."""

    def __init__(self, layer: Oblivious) -> None:
        self.weight = next(layer.parameters())
        self._runs: set[tuple[int, int]] = set()

    def add(self, operands: Iterable[Tensor]) -> None:
        """Note those of an operator's operands that are the weight, or a view of it."""
        memory, stride = self.weight.untyped_storage().data_ptr(), self.weight.stride(0)
        for tensor in operands:
            if tensor.numel() and tensor.untyped_storage().data_ptr() == memory:
                first = int(tensor.storage_offset() - self.weight.storage_offset())
                extent = sum(
                    (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
                )
                self._runs.add((first // stride, min((first + extent) // stride, len(self.weight) - 1)))

    def text(self) -> str:
        """Return the runs as '0-399', or as '0-9+20-29' where they have a gap."""
        merged: list[list[int]] = []
        for first, last in sorted(self._runs):
            if merged and first <= merged[-1][1] + 1:
                merged[-1][1] = max(merged[-1][1], last)
            else:
                merged.append([first, last])
        return "+".join(f"{first}-{last}" for first, last in merged) or "none"


def call_inputs(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Tensor, Tensor | None]:
    """Return the ids and the offsets that an oblivious layer was called with."""
    return args[0] if args else kwargs["input"], args[1] if len(args) > 1 else kwargs.get("offsets")


def swept_bags(sweep: Sweep, ids: int, starts: Array, pad_to: int | None) -> tuple[Array, Array]:
    """Return the swept rows once for each id, padding included: an observer can count the ids."""
    if pad_to:
        ids, starts = len(starts) * pad_to, np.arange(len(starts)) * pad_to
    return np.full(ids, sweep.text()), starts
