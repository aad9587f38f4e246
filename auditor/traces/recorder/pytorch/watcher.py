"""Set up the dispatch mode and the few hooks that recording a PyTorch model takes."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from auditor.core.errors import InputError, Problem
from auditor.traces.recorder.batches import Batches
from auditor.traces.recorder.lookups import ACTIVATIONS, EmbeddingTable, Lookup, refusal
from auditor.traces.recorder.names import select_tables
from auditor.traces.recorder.pytorch.layers import Oblivious, all_modules, embedding_layers, weights_sha256
from auditor.traces.recorder.pytorch.mode import LookupMode
from auditor.traces.recorder.pytorch.shortcuts import (
    dense_blocks,
    dense_shortcut,
    is_plain_table,
    table_shortcut,
)
from auditor.traces.recorder.pytorch.sources import TensorSources, memory_of
from auditor.traces.recorder.pytorch.sweeps import Sweep, call_inputs, oblivious_table, swept_bags


class TorchWatcher:
    """Reports the lookups of a torch module. Hooks tell it only what operators do not show."""

    def __init__(self, model: nn.Module, batches: Batches, tables: Collection[str] | None) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(Problem("the model must be a torch module, or the path of an ONNX file"))
        self._model, self._batches, self._layers = model, batches, embedding_layers(model)
        self._sources = TensorSources(model, self._layers)
        wanted = None if tables is None else select_tables([*self._sources.names(), ACTIVATIONS.name], tables)
        self._mode = LookupMode(self._sources, batches, wanted)
        self._thread = threading.get_ident()
        self._other_thread = ExitStack()
        self.left_out = self._mode.left_out
        self.sha256 = weights_sha256(model)
        batches.on_finish = self._mode.bags.clear

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Call the model."""
        return self._model(*args, **kwargs)

    def unread(self) -> list[str]:
        """Return the layers and bare parameters that no operator was seen to read, by row or whole."""
        read = self._mode.seen | self._mode.read_whole | self._mode.left_out
        idle = [name for name in self._layers if not any(f"{r}.".startswith(f"{name}.") for r in read)]
        # A tied layer was read under another name.
        memory = set().union(*(memory_of(layer) for name, layer in self._layers.items() if name not in idle))
        layers = [name for name in idle if memory.isdisjoint(memory_of(self._layers[name]))]
        return [*layers, *sorted(self._mode.unmet)]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Report lookups within the block. Compiled code runs eagerly there, as its kernels hide them."""
        with ExitStack() as stack:
            for hook in self._hooks():
                stack.enter_context(hook)
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(self._mode)
            yield

    def _hooks(self) -> Iterator[AbstractContextManager[object]]:
        if isinstance(
            self._model, torch.jit.ScriptModule
        ):  # any of its methods may run, so `batch` ends a pass
            self._mode.in_forward = True
            # TorchScript disables these methods, though a call from Python still runs the hooks.
            yield nn.Module.register_forward_pre_hook(self._model, partial(self._set_in_call, True))
            yield nn.Module.register_forward_hook(
                self._model, partial(self._set_in_call, False), always_call=True
            )
            return
        yield self._model.register_forward_pre_hook(self._before_pass)
        for name, layer in self._layers.items():
            if isinstance(layer, Oblivious):
                table = oblivious_table(name, layer, self._sources.of_layers[name].storage)
                after = partial(self._after_oblivious_layer, table)
                yield layer.register_forward_pre_hook(self._before_oblivious_layer)
                yield layer.register_forward_hook(after, with_kwargs=True, always_call=True)
            elif is_plain_table(layer):
                yield table_shortcut(layer, self._sources.of_layers[name].table(), self._mode)
            elif not isinstance(layer, torch.jit.ScriptModule):
                yield _after_first_call(layer, partial(self._check_seen, name))
        yield from (dense_shortcut(block, self._mode) for block in dense_blocks(self._model))
        for _, module in all_modules(self._model):
            if hasattr(module, "embedding_configs"):  # TorchRec's collections of sequences
                yield module.register_forward_pre_hook(self._before_collection, with_kwargs=True)
        yield self._model.register_forward_hook(self._after_pass, always_call=True)

    def _set_in_call(self, in_call: bool, *_arguments: object) -> None:
        self._mode.in_call = in_call

    def _before_pass(self, _model: nn.Module, _args: object) -> None:
        self._mode.pending.settle()
        self._batches.finish()
        self._mode.bags.clear()
        self._mode.in_forward = self._mode.in_call = True
        if threading.get_ident() != self._thread:  # a mode holds only in the thread that entered it
            self._other_thread.enter_context(self._mode)

    def _after_pass(self, _model: nn.Module, _args: object, _output: object) -> None:
        self._mode.pending.end_pass()
        self._mode.in_forward = self._mode.in_call = False
        self._other_thread.close()

    def _before_collection(self, _module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Note the bags of a `KeyedJaggedTensor`, of which a collection hands its layers only the values."""
        for features in (*args, *kwargs.values()):
            if hasattr(features, "length_per_key"):
                for feature in features.to_dict().values():
                    self._mode.bags.note_jagged(feature.values(), feature.offsets())

    def _before_oblivious_layer(self, layer: Oblivious, _args: object) -> None:
        self._mode.sweep = Sweep(layer)

    def _after_oblivious_layer(
        self,
        table: EmbeddingTable,
        layer: Oblivious,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        output: object,
    ) -> None:
        sweep, self._mode.sweep = self._mode.sweep, None
        if sweep is not None and output is not None:
            ends = getattr(layer, "include_last_offset", False)
            ids, starts = self._mode.bags.with_offsets(*call_inputs(args, kwargs), ends)
            self._mode.report(Lookup(table, *swept_bags(sweep, len(ids), starts, table.pad_to)))

    def _check_seen(self, name: str) -> None:
        source = self._sources.of_layers.get(name)
        if not {name, source and source.storage} & self._mode.seen and self._mode.wants(name):
            raise refusal(
                name, "it was called, but read no row through torch's operators in the model's thread"
            )


def _after_first_call(layer: nn.Module, check: Callable[[], None]) -> RemovableHandle:
    """Run a check once, so that later calls pay for no hook."""

    def hook(_layer: nn.Module, _args: object, _output: object) -> None:
        check()
        handle.remove()

    handle = layer.register_forward_hook(hook)
    return handle
