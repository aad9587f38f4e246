"""Split a tensor of indices into one bag for each query."""

import numpy as np
from torch import Tensor

from auditor.traces.recorder.lookups import Array, split_by_first_axis
from auditor.traces.recorder.pytorch.operators import copy_out


class BagFinder:
    """Remembers, for one pass, where flat tensors of ids came from, since operators are not told."""

    def __init__(self) -> None:
        self._jagged: dict[tuple[int, int], Array] = {}
        self._flattened: dict[int, int] = {}

    def clear(self) -> None:
        """Forget the pass."""
        self._jagged.clear()
        self._flattened.clear()

    def note_jagged(self, values: Tensor, offsets: Tensor) -> None:
        """Note one feature of a TorchRec `KeyedJaggedTensor`."""
        self._jagged[values.data_ptr(), values.numel()] = copy_out(offsets)[:-1]

    def note_flattened(self, ids: Tensor) -> None:
        """Note that ids with a line for each query were made flat."""
        self._flattened[ids.numel()] = len(ids)

    def with_offsets(self, indices: Tensor, offsets: Tensor | None, ends: bool) -> tuple[Array, Array]:
        """Return the flat rows and the bags' starts. With `ends`, the last offset closes the last bag."""
        if offsets is not None:
            rows, starts = copy_out(indices), copy_out(offsets)
            return (rows[: starts[-1]], starts[:-1]) if ends else (rows, starts)
        if indices.is_nested:
            bags = [copy_out(bag).reshape(-1) for bag in indices.unbind()]
            return np.concatenate(bags), np.cumsum([0, *map(len, bags[:-1])])
        return self.without_offsets(copy_out(indices), indices)

    def without_offsets(self, rows: Array, indices: Tensor) -> tuple[Array, Array]:
        """Return the same for the rows that `indices` named."""
        if rows.ndim == 1:
            if (starts := self._jagged.get((indices.data_ptr(), len(rows)))) is not None:
                return rows, starts
            if len(rows) and len(rows) in self._flattened:
                rows = rows.reshape(self._flattened[len(rows)], -1)
        return split_by_first_axis(rows)
