"""Hooks on a model's `Embedding` and `EmbeddingBag` layers."""

import re
import time as clock
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike, NDArray
from torch import nn

from auditor.core.errors import InputError, Problem
from auditor.core.files import write_files
from auditor.traces.recorder.column import ColumnBuffer
from auditor.traces.recorder.draft import Layer, draft_target
from auditor.traces.recorder.writer import TraceWriter

Table = nn.Embedding | nn.EmbeddingBag
Labels = ArrayLike | torch.Tensor | None

BUFFERED_READS = 1_000_000


class Recorder:
    """Turns the lookups of each forward pass into one line for each query."""

    def __init__(self, writer: TraceWriter) -> None:
        self.tables: dict[str, str] = {}
        """For each column so far, the layer that fills it."""
        self._writer = writer
        self._columns: dict[str, ColumnBuffer] = {}
        self._labels: dict[str, list[NDArray[Any]]] = {}
        self._lines = 0
        self._batch: dict[str, NDArray[Any]] = {}
        self._lookups: list[tuple[str, Table, torch.Tensor, torch.Tensor | None]] = []
        self._bags: dict[str, int] = {}
        self._in_forward = False
        self._inputs_last: bool | None = None
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def batch(self, user: Labels = None, time: Labels = None) -> None:
        """Say whose queries the next forward pass holds, and when they ran.

        Each is one value, or one for each query. Times are dates or epoch times; the default is now.
        """
        self.finish_batch()
        now = np.datetime64(clock.time_ns() // 1000, "us")
        labels = {"time": now if time is None else time} | ({} if user is None else {"user": user})
        if self._labels and labels.keys() != self._labels.keys():
            raise InputError(Problem("call `batch(user=...)` before every forward pass, or before none"))
        self._batch = {
            name: np.ravel(values.numpy(force=True) if isinstance(values, torch.Tensor) else values).copy()
            for name, values in labels.items()
        }

    def before_forward(self, _model: nn.Module, _args: object) -> None:
        """Start a forward pass."""
        self.finish_batch()
        self._in_forward = True

    def on_lookup(
        self, name: str, layer: Table, args: Sequence[Any], kwargs: Mapping[str, Any], _output: object
    ) -> None:
        """Note a lookup. Its inputs are read after the pass, since work inside the pass costs most.

        The first pass shows whether they are still the same by then. If not, they are read at once.
        """
        if not self._batch:
            self.batch()
        rows = args[0] if args else kwargs["input"]
        offsets = args[1] if len(args) > 1 else kwargs.get("offsets")
        self._lookups.append((name, layer, rows, offsets))
        if self._in_forward and self._inputs_last is None:
            self._copies += [(tensor, tensor.clone()) for tensor in (rows, offsets) if tensor is not None]
        if not (self._in_forward and self._inputs_last):
            self._read_lookups()

    def after_forward(self, _model: nn.Module, _args: object, _output: object) -> None:
        """End a forward pass, and read the inputs of its lookups."""
        self._in_forward = False
        if self._copies:
            self._inputs_last = all(torch.equal(*pair) for pair in self._copies)
            self._copies = []
        self._read_lookups()

    def _read_lookups(self) -> None:
        lookups, self._lookups = self._lookups, []
        for name, layer, rows, offsets in lookups:
            column, calls = name, 1
            while column in self._bags:  # one layer may serve both the history and the candidate
                calls += 1
                column = f"{name}-{calls}"
            if column not in self._columns:
                self._columns[column], self.tables[column] = ColumnBuffer(layer.num_embeddings), name
            self._bags[column] = self._columns[column].put(self._lines, *_as_arrays(layer, rows, offsets))

    def finish_batch(self) -> None:
        """Give the lookups so far their users and times."""
        if not self._bags:
            return
        size = _queries(self._batch, self._bags)
        for name, values in self._batch.items():
            self._labels.setdefault(name, []).append(values if len(values) == size else values.repeat(size))
        self._batch, self._bags, self._lines = {}, {}, self._lines + size
        if sum(column.reads for column in self._columns.values()) >= BUFFERED_READS:
            self.flush()

    def flush(self) -> None:
        """Write the batches that are finished."""
        lines, self._lines = self._lines, 0
        if lines:
            labels = {name: np.concatenate(parts) for name, parts in self._labels.items()}
            self._labels = {name: [] for name in labels}
            self._writer.write(pa.table(labels | {name: c.take(lines) for name, c in self._columns.items()}))


def _as_arrays(
    layer: Table, rows: torch.Tensor, offsets: torch.Tensor | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if offsets is None:
        return rows.cpu().numpy(), None
    if not rows.is_cpu:
        rows, offsets = rows.cpu(), offsets.cpu()
    read, starts = rows.numpy(), offsets.numpy()
    return (read[: starts[-1]], starts[:-1]) if layer.include_last_offset else (read, starts)


def _queries(labels: Mapping[str, NDArray[Any]], bags: Mapping[str, int]) -> int:
    """Return the batch's size. One user's batch may read their rows once, and a row for each candidate."""
    sizes = {len(values) for values in labels.values()} - {1}
    if len(sizes) > 1:
        raise InputError(Problem("`user` and `time` have different lengths"))
    size = max(sizes or bags.values())
    one_user = len(labels.get("user", ())) <= 1
    for table, count in bags.items():
        if count != size and not (count == 1 and one_user):
            cause = f"the batch has {size} queries, but the first axis of the input to {table} has {count}"
            raise InputError(Problem(f"{cause}; if that layer is not about users, leave it out of `tables`"))
    return size


@contextmanager
def record(model: nn.Module, out: str | Path, *, tables: Sequence[str] | None = None) -> Iterator[Recorder]:
    """Write `events.parquet` and a draft of `target.yaml` to the folder `out`.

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
            hooks.enter_context(model.register_forward_pre_hook(recorder.before_forward))
            for name, layer in layers.items():
                hook = partial(recorder.on_lookup, name)
                hooks.enter_context(layer.register_forward_hook(hook, with_kwargs=True))
            hooks.enter_context(model.register_forward_hook(recorder.after_forward, always_call=True))
            yield recorder
        recorder.finish_batch()
    finally:
        recorder.flush()
        if writer.close():
            shapes = {column: _shape(layers[name]) for column, name in recorder.tables.items()}
            write_files({target: draft_target(events, shapes).encode()}, overwrite=False)
    if not events.exists():
        raise InputError(Problem("no embedding layer was called; run the model inside the `with` block"))


def _layers(model: nn.Module, wanted: Sequence[str] | None) -> dict[str, Table]:
    """Return the layers to record, by the names of their columns."""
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
