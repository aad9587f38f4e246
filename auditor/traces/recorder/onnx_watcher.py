"""Record an ONNX model by running it with the indices of its lookups as further outputs."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing
from auditor.core.onnx_files import inline_functions, parse_proto
from auditor.core.onnx_lookups import GraphLookup, find_lookups, indexes_activations
from auditor.traces.recorder.batches import Batches
from auditor.traces.recorder.lookups import (
    ACTIVATIONS,
    Array,
    EmbeddingTable,
    Lookup,
    rows_of_elements,
    split_by_first_axis,
)
from auditor.traces.recorder.names import select_tables
from auditor.traces.recorder.onnx_taps import Tap, tap_lookup

RUNTIME_ERRORS = tuple(
    error
    for error in vars(onnxruntime.capi.onnxruntime_pybind11_state).values()
    if isinstance(error, type) and issubclass(error, Exception)
)


class OnnxWatcher:
    """Reports the lookups of an ONNX file."""

    def __init__(self, path: Path, batches: Batches, tables: Collection[str] | None) -> None:
        model, files = parse_proto(path)  # external tables may exceed what one message holds
        model = inline_functions(model, path)
        found = find_lookups(model.graph)
        if not found:
            raise InputError(
                Problem("no lookup in this graph depends on its input, so there is no trace", path)
            )
        layers = list(dict.fromkeys(map(_table_name, found)))
        wanted = set(layers) if tables is None else select_tables(layers, tables)
        self.left_out = set(layers) - wanted
        if indexes_activations(model.graph):
            self.left_out.add(ACTIVATIONS.name)
        self._batches, self._outputs = batches, len(model.graph.output)
        self._taps = [
            tap_lookup(model.graph, lookup, _table_name(lookup))
            for lookup in found
            if _table_name(lookup) in wanted
        ]
        self._tables: dict[str, EmbeddingTable] = {}
        self._session = _session(model, path)
        self.sha256 = _sha256(files)

    def watching(self) -> AbstractContextManager[object]:
        """Return a context that does nothing, since only `run` runs the model."""
        return nullcontext()

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Return the model's own outputs, as `InferenceSession.run(None, inputs)` would."""
        self._batches.finish()
        results = self._session.run(None, inputs)
        values = {
            output.name: result for output, result in zip(self._session.get_outputs(), results, strict=True)
        }
        self._batches.current.lookups += [self._lookup(tap, values) for tap in self._taps]
        return list(results[: self._outputs])

    def unread(self) -> list[str]:
        """Return nothing, since a graph shows all that it reads."""
        return []

    def _lookup(self, tap: Tap, values: Mapping[str, Array]) -> Lookup:
        shape, indices = values[tap.shape].tolist(), values[tap.indices]
        axis = tap.axis % len(shape)
        if tap.operator == "GatherND":
            depth = indices.shape[-1]
            size = prod(shape[:depth])
            indices = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), shape[:depth], mode="wrap")
        else:
            size = shape[axis]
            indices = (
                rows_of_elements(indices, axis) if tap.operator == "GatherElements" else indices
            ) % size
        described = EmbeddingTable(name=tap.table, size=size, row_bytes=prod(shape) // size * tap.item_bytes)
        table = self._tables.setdefault(f"{tap.table} {size}", described)
        if not tap.bounds:
            return Lookup(table, *split_by_first_axis(indices))
        starts, ends = values[tap.bounds[0]], values[tap.bounds[-1]]
        bounds = starts if len(tap.bounds) == 1 else np.append(starts[:1], ends)
        return Lookup(table, indices.reshape(-1)[: bounds[-1]], bounds[:-1])


def _table_name(lookup: GraphLookup) -> str:
    """Return the name that the layer had in torch, which quantisation may have extended."""
    return lookup.name.removesuffix("_quantized").removesuffix(".weight")


def _session(model: onnx.ModelProto, path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except RUNTIME_ERRORS as error:
        raise InputError(Problem(f"onnxruntime cannot load it: {error}", path)) from None


def _sha256(files: Collection[Path]) -> str:
    digest = hashlib.sha256()
    for part in files:
        with accessing(part), part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
