"""Find a model's embedding layers, and hash its weights."""

import hashlib

import torch
from torch import Tensor, nn
from torch.ao.nn import quantized

from auditor.traces.protect.dhe import DeepHashEmbedding
from auditor.traces.protect.layer import ObliviousEmbedding
from auditor.traces.recorder.names import plain_name

Oblivious = ObliviousEmbedding | DeepHashEmbedding


def all_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    """Return each module with its name. TorchRec keeps some in plain lists, which `named_modules` misses."""
    names = {module: name for name, module in model.named_modules()}
    unsearched = list(names)
    for module in unsearched:
        for attribute, value in vars(module).items():
            for place, entry in enumerate(value if isinstance(value, list) else ()):
                if isinstance(entry, nn.Module) and entry not in names:
                    prefix = f"{names[module]}.{attribute}.{place}".lstrip(".")
                    found = {
                        part: name for name, part in entry.named_modules(prefix=prefix) if part not in names
                    }
                    names |= found
                    unsearched += found
    return [(plain_name(name), module) for module, name in names.items()]


def is_fused(module: object) -> bool:
    """Tell whether this is one of FBGEMM's table-batched layers, which TorchRec's fast collections hold."""
    return hasattr(module, "feature_table_map")


def embedding_layers(model: nn.Module) -> dict[str, nn.Module]:
    """Return the embedding layers by name: plain, quantised, scripted, fused or oblivious."""
    layers: dict[str, nn.Module] = {}
    parts: set[nn.Module] = set()
    for name, module in all_modules(model):
        known = isinstance(module, nn.Embedding | nn.EmbeddingBag | quantized.Embedding | Oblivious)
        scripted = isinstance(module, torch.jit.ScriptModule) and module.original_name in (
            "Embedding",
            "EmbeddingBag",
        )
        if (known or scripted or is_fused(module)) and module not in parts:
            layers[name] = module
            parts.update(module.modules() if isinstance(module, Oblivious) else [module])
    return layers


def weights_sha256(model: nn.Module) -> str:
    """Return the SHA-256 of the names, shapes and bytes in the model's `state_dict`."""
    digest = hashlib.sha256()
    for name, entry in model.state_dict().items():
        for tensor in entry if isinstance(entry, tuple) else [entry]:  # a quantised layer packs two
            if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor):
                continue
            digest.update(f"{plain_name(name)} {tensor.dtype} {tuple(tensor.shape)}".encode())
            if type(tensor) is Tensor and not tensor.is_meta:  # a shard's bytes lie in other processes
                values = tensor.dequantize() if tensor.is_quantized else tensor
                values = values if values.layout == torch.strided else values.to_sparse().coalesce().values()
                digest.update(values.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
