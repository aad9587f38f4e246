"""Run torch's own layers beneath the dispatch mode, which costs about 10 microseconds an operator.

What these layers read is known from their arguments. An unusual call still goes through the mode.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from auditor.traces.recorder.lookups import EmbeddingTable
from auditor.traces.recorder.pytorch.mode import LookupMode
from auditor.traces.recorder.pytorch.pending import PlainLayer, unwatched

_modes = torch._C._len_torch_dispatch_stack

DENSE_LAYERS = (
    nn.Sequential,
    nn.Linear,
    nn.ReLU,
    nn.Sigmoid,
    nn.GELU,
    nn.SiLU,
    nn.Dropout,
    nn.LayerNorm,
    nn.BatchNorm1d,
)


def is_plain_table(layer: nn.Module) -> bool:
    """Tell whether the layer is known to read exactly the rows that it is called with."""
    return _is_unchanged(layer, (nn.Embedding, nn.EmbeddingBag)) and type(layer.weight) is nn.Parameter


def table_shortcut(layer: Any, table: EmbeddingTable, mode: LookupMode) -> AbstractContextManager[None]:
    """Have a plain embedding layer report its own lookups, in any thread."""
    forward: Callable[..., Tensor] = layer.forward
    plain = PlainLayer(table, layer.padding_idx, getattr(layer, "include_last_offset", False))
    pending, own, wanted = mode.pending, mode.own, False

    def recording(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        nonlocal wanted
        modes = _modes()
        if type(input) is not Tensor or modes > 1 or (id(input) in own and mode.in_forward):
            return forward(input, *args, **kwargs)
        with unwatched():
            output = forward(input, *args, **kwargs)
        if wanted or (wanted := mode.wants(table.name)):
            offsets = args[0] if args else kwargs.get("offsets")
            if modes and mode.in_forward and pending.can_wait:  # the mode sees any write in this thread
                pending.calls.append((plain, input, offsets))
            else:
                pending.add_now(plain, input, offsets, in_pass=mode.in_forward)
        return output

    return _replacing_forward(layer, recording)


def dense_blocks(model: nn.Module) -> list[nn.Module]:
    """Return the largest parts of the model that are made of torch's dense layers alone, such as its MLPs."""
    plain = [module for module in model.modules() if all(map(_is_dense, module.modules()))]
    inner = {part for module in plain for part in module.children()}
    return [module for module in plain if module not in inner]


def dense_shortcut(block: nn.Module, mode: LookupMode) -> AbstractContextManager[None]:
    """Leave a dense block unwatched, unless it computes a table or is part of a protected layer."""
    forward: Callable[..., Tensor] = block.forward

    def running(input: Tensor) -> Tensor:
        if _needs_dispatch(input) or input.layout != torch.strided or mode.sweep or mode.is_own(input):
            return forward(input)
        with unwatched():
            return forward(input)

    return _replacing_forward(block, running)


def _is_dense(module: nn.Module) -> bool:
    hooked = module._forward_hooks or module._forward_pre_hooks
    ordinary = all(type(weight) is nn.Parameter for weight in module.parameters(recurse=False))
    return _is_unchanged(module, DENSE_LAYERS) and ordinary and not hooked


def _is_unchanged(module: nn.Module, classes: tuple[type, ...]) -> bool:
    return type(module) in classes and "forward" not in vars(module)


def _needs_dispatch(input: Tensor) -> bool:
    """Tell whether a tensor subclass, such as a jagged one, or a mode of the caller's must see the call."""
    return type(input) is not Tensor or _modes() > 1


@contextmanager
def _replacing_forward(module: Any, forward: Callable[..., Tensor]) -> Iterator[None]:
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
