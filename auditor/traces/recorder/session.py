"""`auditor.record`: watch a model, and write the trace and its target file."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from auditor.core.errors import InputError, Problem
from auditor.core.files import write_files
from auditor.traces.recorder.batches import Batches
from auditor.traces.recorder.draft import draft_target
from auditor.traces.recorder.provenance import FOOTER_KEY, RecordedColumn, Recording
from auditor.traces.recorder.writer import TraceWriter

if TYPE_CHECKING:
    from torch import nn


class Watcher(Protocol):
    """Reports a model's lookups to `Batches`."""

    sha256: str
    left_out: set[str]
    """Tables that were read, and that the caller did not ask for."""

    def watching(self) -> AbstractContextManager[object]:
        """Return the context within which lookups are reported."""

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Run the model on one batch."""

    def unread(self) -> list[str]:
        """Return the model's tensors that could be tables, and of which no read was seen."""


class Recorder:
    """What `auditor.record` yields. It labels each forward pass, and runs an ONNX model."""

    def __init__(self, batches: Batches, watcher: Watcher) -> None:
        self._batches, self._watcher = batches, watcher

    def batch(
        self,
        user: Any = None,
        time: Any = None,
        *,
        raw: Mapping[str, Any] | None = None,
        sensitive: Mapping[str, Any] | None = None,
    ) -> None:
        """Say whose queries the next forward pass holds, and when they ran.

        `user`, `time` and each attribute in `sensitive` are one value, or one for each query. Times are dates
        or epoch times; the default is now. `raw` gives a table's ids before hashing, one for each row read.
        """
        if {"user", "time"} & {name.casefold() for name in sensitive or ()}:
            raise InputError(Problem("a `sensitive` attribute cannot be named user or time"))
        labels = {name: values for name, values in {"time": time, "user": user}.items() if values is not None}
        self._batches.start({**labels, **(sensitive or {})}, raw or {})

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Run the model and return its outputs. An ONNX model takes a dictionary of its inputs."""
        return self._watcher.run(*args, **kwargs)


@contextmanager
def record(
    model: nn.Module | str | Path, out: str | Path, *, tables: Collection[str] | None = None
) -> Iterator[Recorder]:
    """Record the lookups of a torch module or an ONNX file as `events.parquet` and `target.yaml` in `out`.

    `tables` names the layers or parameters to record; the default is all that are read by row. Nothing is
    overwritten. If the block raises, the batches that were complete are kept. Raises `InputError`, with its
    name, for a table whose reads cannot be recorded.
    """
    events, target = Path(out) / "events.parquet", Path(out) / "target.yaml"
    if taken := [path for path in (events, target, *Path(out).glob("*.lookup.parquet")) if path.exists()]:
        raise InputError(*(Problem("already exists; move it, or record to another folder", p) for p in taken))
    writer = TraceWriter(events)
    batches = Batches(writer)
    watcher = _watcher(model, batches, tables or None)
    try:
        with watcher.watching():
            yield Recorder(batches, watcher)
        batches.finish()
    finally:
        batches.flush()
        if writer.close({FOOTER_KEY: _recording(watcher, batches).model_dump_json()}):
            sensitive = [name for name in batches.labels if name not in ("user", "time")]
            text = draft_target(events, list(batches.columns.values()), sensitive)
            write_files({target: text.encode()}, overwrite=False)
    if not events.exists():
        raise InputError(Problem("no embedding layer was called; run the model inside the `with` block"))


def _watcher(model: nn.Module | str | Path, batches: Batches, tables: Collection[str] | None) -> Watcher:
    if isinstance(model, str | Path):
        from auditor.traces.recorder.onnx_watcher import OnnxWatcher

        return OnnxWatcher(Path(model), batches, tables)
    from auditor.traces.recorder.pytorch.watcher import TorchWatcher

    return TorchWatcher(model, batches, tables)


def _recording(watcher: Watcher, batches: Batches) -> Recording:
    columns = tuple(
        RecordedColumn(name=column.name, size=column.table.size, padding=column.padding, raw=column.raw)
        for column in batches.columns.values()
    )
    left_out, unread = (
        tuple(name or "weight" for name in names)  # that of the model itself has no other name
        for names in (sorted(watcher.left_out | batches.unplaced.left_out()), watcher.unread())
    )
    return Recording(model_sha256=watcher.sha256, columns=columns, left_out=left_out, unread=unread)
