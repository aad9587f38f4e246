"""Split a tensor of indices into one bag for each query."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from auditor.traces.recorder.lookups import Array, split_by_first_axis
from auditor.traces.recorder.pytorch.operators import as_array


class BagFinder:
    """Finds each query's bag. Operators see only flat ids, so it remembers their shape for one pass."""

    def __init__(self, keep: Callable[[Array], Array]) -> None:
        self._keep = keep
        self._jagged: dict[tuple[int, int], Array] = {}
        self._flattened: dict[int, int] = {}

    def clear(self) -> None:
        """Forget the pass."""
        self._jagged.clear()
        self._flattened.clear()

    def note_jagged(self, values: Tensor, offsets: Tensor) -> None:
        """Note one feature of a TorchRec `KeyedJaggedTensor`."""
        self._jagged[values.data_ptr(), values.numel()] = as_array(offsets)[:-1].copy()

    def note_flattened(self, ids: Tensor) -> None:
        """Note that ids with a line for each query were made flat."""
        self._flattened[ids.numel()] = len(ids)

    def with_offsets(self, indices: Tensor, offsets: Tensor | None, ends: bool) -> tuple[Array, Array]:
        """Return the flat rows and the bags' starts. With `ends`, the last offset closes the last bag."""
        if offsets is not None:
            rows, starts = self._keep(as_array(indices)), self._keep(as_array(offsets))
            return (rows[: starts[-1]], starts[:-1]) if ends else (rows, starts)
        if indices.is_nested:
            bags = [as_array(bag).reshape(-1) for bag in indices.unbind()]
            return np.concatenate(bags), np.cumsum([0, *map(len, bags[:-1])])
        rows = as_array(indices)
        return self.without_offsets(self._keep(rows.reshape(-1)).reshape(rows.shape), indices)

    def without_offsets(self, rows: Array, indices: Tensor) -> tuple[Array, Array]:
        """Return the flat rows and the bags' starts, for a lookup that was given no offsets."""
        if rows.ndim == 1:
            if (starts := self._jagged.get((indices.data_ptr(), len(rows)))) is not None:
                return rows, starts
            if len(rows) and len(rows) in self._flattened:
                rows = rows.reshape(self._flattened[len(rows)], -1)
        return split_by_first_axis(rows)
