"""Record torch's own two layers from their arguments, which is cheaper than watching their operators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from auditor.traces.recorder.lookups import EmbeddingTable, Lookup
from auditor.traces.recorder.pytorch.mode import LookupMode


def is_plain(layer: nn.Module) -> bool:
    """Tell whether the layer is known to read exactly the rows that it is called with."""
    unchanged = type(layer) in (nn.Embedding, nn.EmbeddingBag) and "forward" not in vars(layer)
    return unchanged and type(layer.weight) is nn.Parameter


@contextmanager
def shortcut(layer: Any, table: EmbeddingTable, mode: LookupMode) -> Iterator[None]:
    """Have a plain layer report its own lookups, in any thread, and run them beneath the mode."""
    forward: Callable[..., Tensor] = layer.forward
    padding, ends = layer.padding_idx, getattr(layer, "include_last_offset", False)

    def recording(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # Jagged tensors and the caller's own modes need the dispatcher, and fixed indices the mode's care.
        if type(input) is not Tensor or torch._C._len_torch_dispatch_stack() > 1 or mode.is_fixed(input):
            return forward(input, *args, **kwargs)
        with torch._C._DisableTorchDispatch():
            output = forward(input, *args, **kwargs)
            rows, starts = mode.bags.with_offsets(input, args[0] if args else kwargs.get("offsets"), ends)
        mode.report(Lookup(table, rows, starts, padding))
        return output

    layer.forward = recording
    try:
        yield
    finally:
        del layer.forward
