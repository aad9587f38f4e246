"""Hooks on a model's `Embedding` and `EmbeddingBag` layers."""

import re
import time as clock
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import nn

from auditor.core.errors import InputError, Problem
from auditor.core.files import write_files
from auditor.traces.recorder.draft import Layer, draft_target
from auditor.traces.recorder.writer import Batch, Lookup, TraceWriter

Table = nn.Embedding | nn.EmbeddingBag


class Recorder:
    """Gathers the lookups of one forward pass at a time."""

    def __init__(self, writer: TraceWriter) -> None:
        self._writer = writer
        self._lookups: dict[tuple[str, int], Lookup] = {}
        self._labels: dict[str, NDArray[Any]] | None = None
        self._has_users: bool | None = None

    def batch(
        self, user: ArrayLike | torch.Tensor | None = None, time: ArrayLike | torch.Tensor | None = None
    ) -> None:
        """Says whose queries the next forward pass holds, and when they ran.

        Each is one value, or one for each query. Times are dates or epoch times; the default is now.
        """
        self.finish_batch()
        if self._has_users not in (None, user is not None):
            raise InputError(Problem("call `batch(user=...)` before every forward pass, or before none"))
        self._has_users = user is not None
        self._labels = {"time": _copy(np.datetime64(clock.time_ns() // 1000, "us") if time is None else time)}
        if user is not None:
            self._labels["user"] = _copy(user)

    def finish_batch(self) -> None:
        if self._lookups and self._labels is not None:
            lookups, labels = self._lookups, self._labels
            self._lookups, self._labels = {}, None
            self._writer.add(Batch.of(labels, lookups))

    def on_lookup(self, name: str, layer: Table, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if self._labels is None:
            self.batch()
        rows = _copy(args[0] if args else kwargs["input"])
        offsets = args[1] if len(args) > 1 else kwargs.get("offsets")
        if offsets is not None:
            offsets = _copy(offsets)
            if isinstance(layer, nn.EmbeddingBag) and layer.include_last_offset:
                rows, offsets = rows[: offsets[-1]], offsets[:-1]
        call = 0
        while (name, call) in self._lookups:  # one table may serve the history and the candidate
            call += 1
        self._lookups[name, call] = Lookup(rows, offsets)


@contextmanager
def record(model: nn.Module, out: str | Path, *, tables: Sequence[str] | None = None) -> Iterator[Recorder]:
    """Writes `events.parquet` and a draft of `target.yaml` to the folder `out`.

    `tables` names the layers to record, as `model.named_modules()` does; the default is all embedding layers.
    Nothing is overwritten. If the block raises, the batches that were complete are kept.
    """
    layers = _layers(model, tables)
    events, target = Path(out) / "events.parquet", Path(out) / "target.yaml"
    if taken := [path for path in (events, target) if path.exists()]:
        raise InputError(*(Problem("already exists; move it, or record to another folder", p) for p in taken))
    writer = TraceWriter(events)
    recorder = Recorder(writer)
    try:
        with ExitStack() as hooks:
            hooks.enter_context(
                model.register_forward_pre_hook(lambda _model, _args: recorder.finish_batch())
            )
            for name, layer in layers.items():
                hook = partial(recorder.on_lookup, name)
                hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
            yield recorder
        recorder.finish_batch()
    finally:
        if writer.close():
            shapes = {name: _shape(layer) for name, layer in layers.items()}
            write_files({target: draft_target(events, shapes, writer.columns).encode()}, overwrite=False)
    if not events.exists():
        raise InputError(Problem("no embedding layer was called; run the model inside the `with` block"))


def _layers(model: nn.Module, wanted: Sequence[str] | None) -> dict[str, Table]:
    """By the names of their columns."""
    found = {name: module for name, module in model.named_modules() if isinstance(module, Table)}
    if not found:
        raise InputError(Problem("the model has no Embedding or EmbeddingBag layer; TorchScript hides them"))
    if unknown := sorted(set(wanted or ()) - set(found)):
        raise InputError(Problem(f"no embedding layer is named '{unknown[0]}'; there are {', '.join(found)}"))
    layers: dict[str, Table] = {}
    for name in dict.fromkeys(wanted or found):
        column = re.sub(r"\W", "_", name) or "embedding"
        while column.casefold() in ("user", "time", *map(str.casefold, layers)):
            column += "_table"
        layers[column] = found[name]
    return layers


def _shape(layer: Table) -> Layer:
    return Layer(layer.num_embeddings, layer.embedding_dim * layer.weight.element_size(), layer.padding_idx)


def _copy(values: ArrayLike | torch.Tensor) -> NDArray[Any]:
    """The caller may reuse its buffers."""
    return values.numpy(force=True).copy() if isinstance(values, torch.Tensor) else np.array(values)
