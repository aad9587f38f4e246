"""Calls of plain embedding layers, whose indices are copied together when the pass ends.

Between two kernels the recorder's code has left the processor's caches, and runs several times slower.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from auditor.traces.recorder.batches import Batches
from auditor.traces.recorder.lookups import Array, EmbeddingTable, Lookup
from auditor.traces.recorder.pytorch.bags import BagFinder

unwatched = torch._C._DisableTorchDispatch


@dataclass(slots=True)
class PlainLayer:
    """What is known of a layer that reads exactly the rows that it is called with."""

    table: EmbeddingTable
    padding: int | None
    ends: bool
    """The last offset closes the last bag."""
    offsets: bytes = b""
    starts: Array = field(default_factory=lambda: np.empty(0, np.int64))
    """Those of its last call. Most layers keep them, and one array for all passes is quicker to write."""


class PendingCalls:
    """Holds the calls until `settle`, which must run before anything may overwrite their indices."""

    def __init__(self, batches: Batches, bags: BagFinder) -> None:
        self.calls: list[tuple[PlainLayer, Tensor, Tensor | None]] = []
        self.can_wait = False
        """Set once a pass has left all its indices unchanged. Operators do not show a write by NumPy."""
        self._batches, self._bags = batches, bags
        self._on_trial: list[tuple[Tensor, Tensor]] | None = []

    def add_now(self, layer: PlainLayer, indices: Tensor, offsets: Tensor | None, *, in_pass: bool) -> None:
        """Copy a call's indices at once."""
        self.calls.append((layer, indices, offsets))
        self.settle()
        if in_pass and self._on_trial is not None:
            with unwatched():
                self._on_trial += [(each, each.clone()) for each in (indices, offsets) if each is not None]

    def end_pass(self) -> None:
        """Settle the pass, and after the first decide whether later ones may wait."""
        self.settle()
        if self._on_trial:
            with unwatched():
                self.can_wait, self._on_trial = all(torch.equal(*pair) for pair in self._on_trial), None

    def settle(self) -> None:
        """Add the waiting calls to the batch."""
        if not self.calls:
            return
        calls, self.calls = self.calls, []
        lookups, keep = self._batches.current.lookups, self._batches.keep
        with unwatched():
            for layer, indices, offsets in calls:
                if offsets is None or layer.ends or not indices.is_cpu:
                    rows, starts = self._bags.with_offsets(indices, offsets, layer.ends)
                else:
                    if (given := offsets.numpy()).tobytes() != layer.offsets or len(given) != len(
                        layer.starts
                    ):
                        layer.offsets, layer.starts = given.tobytes(), given.copy()
                    rows, starts = keep(indices.numpy()), layer.starts
                lookups.append(Lookup(layer.table, rows, starts, layer.padding))
