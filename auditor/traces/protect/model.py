"""Replace a model's embedding layers by oblivious ones."""

import copy
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from auditor.core.errors import InputError, Problem
from auditor.traces.protect.dhe import DeepHashEmbedding
from auditor.traces.protect.layer import ObliviousEmbedding
from auditor.traces.recorder.names import select_tables
from auditor.traces.recorder.pytorch.layers import embedding_layers

Model = TypeVar("Model", bound=nn.Module)
Replaceable = nn.Embedding | nn.EmbeddingBag | ObliviousEmbedding

_PLAIN_FORWARDS = (nn.Embedding.forward, nn.EmbeddingBag.forward)


def protect(
    model: Model,
    *,
    tables: Collection[str] | None = None,
    pad_to: int | Mapping[str, int] | None = None,
    dhe: Collection[str] = (),
) -> Model:
    """Return a copy of the model whose embedding lookups do not depend on its input.

    Each `Embedding` and `EmbeddingBag` becomes a linear scan with the same outputs. `tables` limits that to
    some layers. Those in `dhe` become a Deep Hash Embedding instead, which must then be trained. `pad_to` is
    the number of ids that every bag is padded to: one number for all `EmbeddingBag` layers, or one by name.
    Layers are named as in `model.named_modules()`, or as the recorder names their columns.

    Raises `InputError` for a layer that cannot be protected.
    """
    found = embedding_layers(model)
    if not found:
        raise InputError(Problem("the model has no Embedding or EmbeddingBag layer"))
    dhe_layers, widths = select_tables(found, dhe), _widths(found, pad_to)
    chosen = set(found) if tables is None else select_tables(found, tables) | dhe_layers
    if isinstance(pad_to, Mapping):
        chosen |= widths.keys()
    layers = {
        n: layer for n, layer in found.items() if n in chosen and not isinstance(layer, DeepHashEmbedding)
    }
    if problems := [
        Problem(f"'{n}' {cause}") for n, layer in layers.items() if (cause := _why_not_replaceable(layer))
    ]:
        raise InputError(*problems)

    # deepcopy takes what its memo holds for an object, so layers and weights that were shared stay shared.
    memo: dict[int, Any] = {}
    decoders: dict[Tensor, DeepHashEmbedding] = {}
    for name, layer in layers.items():
        assert isinstance(layer, Replaceable)
        source: nn.Parameter | DeepHashEmbedding
        if isinstance(layer, ObliviousEmbedding) and layer.dhe is not None:
            source = copy.deepcopy(layer.dhe, memo)
        elif name in dhe_layers:
            fresh = DeepHashEmbedding(layer.embedding_dim).to(layer.weight.device, layer.weight.dtype)
            source = decoders.setdefault(layer.weight, fresh)
        elif isinstance(layer.weight, nn.Parameter):
            source = copy.deepcopy(layer.weight, memo)
        else:  # a parametrisation computes it
            source = nn.Parameter(layer.weight.detach().clone())
        memo[id(layer)] = ObliviousEmbedding(layer, source, widths.get(name, getattr(layer, "pad_to", None)))
    return copy.deepcopy(model, memo)


def _widths(layers: Mapping[str, nn.Module], pad_to: int | Mapping[str, int] | None) -> dict[str, int]:
    """Return `pad_to` by layer. A layer that is named twice, once for each of its calls, gets the larger."""
    if pad_to is None:
        return {}
    given = pad_to.values() if isinstance(pad_to, Mapping) else [pad_to]
    if not all(isinstance(width, Integral) and width >= 1 for width in given):
        raise InputError(Problem("`pad_to` must be a whole number of at least 1"))
    if not isinstance(pad_to, Mapping):
        return {name: int(pad_to) for name, layer in layers.items() if getattr(layer, "mode", None)}
    return {
        name: int(pad_to[key])
        for key in sorted(pad_to, key=pad_to.__getitem__)
        for name in select_tables(layers, [key])
    }


def _why_not_replaceable(layer: nn.Module) -> str | None:
    """Return why replacing this layer would change the model's outputs, and what to do about it."""
    if isinstance(layer, ObliviousEmbedding):
        return None
    if not isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return "is quantised, scripted or fused; protect the plain model that it was made from"
    if type(layer).forward not in _PLAIN_FORWARDS or layer._forward_hooks or layer._forward_pre_hooks:
        return "has a `forward` or hooks of its own; move that code to a module which holds a plain layer"
    if not torch.isfinite(layer.weight).all():
        return "holds NaN or infinity, which a scan would spread to every output"
    return None
