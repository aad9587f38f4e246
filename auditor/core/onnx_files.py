"""Parsing an ONNX file, within limits of size and place."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, inliner

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing
from auditor.core.onnx_lookups import subgraphs

MAX_BYTES = 2_000_000_000
"""Protocol Buffers cannot serialise more, and onnxruntime gets the model as one message."""
MAX_INLINED_BYTES = 100_000_000
"""A few functions that each call the next twice would otherwise expand without bound."""


def parse_proto(path: Path) -> tuple[onnx.ModelProto, tuple[Path, ...]]:
    """Return the model without its external weights, and its files: its own, then those of the weights."""
    check_size([path])
    try:
        with accessing(path):
            proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.node:
        raise InputError(Problem("not an ONNX model: it is empty, cut off or in another format", path))
    external = filter(external_data_helper.uses_external_data, _weights(proto))
    locations = {e.value for tensor in external for e in tensor.external_data if e.key == "location"}
    files = (path, *(path.parent / location for location in sorted(locations)))
    if any(not file.resolve().is_relative_to(path.parent.resolve()) for file in files[1:]):
        raise InputError(Problem("its external weights lie outside its own folder", path))
    return proto, files


def inline_functions(proto: onnx.ModelProto, path: Path | None) -> onnx.ModelProto:
    """Return the model with the nodes of its local functions in its graph, where they can be read."""
    bodies = {(each.domain, each.name, each.overload): each for each in proto.functions}

    @cache
    def size(function: tuple[str, str, str]) -> int:
        return expanded_size(bodies[function]) if function in bodies else 0

    def expanded_size(body: onnx.GraphProto | onnx.FunctionProto) -> int:
        return sum(
            node.ByteSize() + size((node.domain, node.op_type, node.overload)) for node in _nodes(body)
        )

    if not bodies:
        return proto
    try:
        if expanded_size(proto.graph) <= proto.ByteSize() + MAX_INLINED_BYTES:
            return inliner.inline_local_functions(proto)
        cause = f"they expand past the limit of {MAX_INLINED_BYTES // 10**6} MB"
    except (RuntimeError, onnx.checker.ValidationError):  # also RecursionError
        cause = "they call themselves, or do not fit their calls"
    raise InputError(Problem(f"its local functions cannot be read: {cause}", path))


def check_size(files: Iterable[Path]) -> None:
    """Refuse files that together exceed what one message can hold."""
    total = 0
    for file in files:
        with accessing(file):
            total += file.stat().st_size
        if total > MAX_BYTES:
            cause = f"the model is larger than the limit of {MAX_BYTES // 10**6:,} MB"
            raise InputError(Problem(cause, file))


def _nodes(body: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in body.node:
        yield node
        for inner in subgraphs(node):
            yield from _nodes(inner)


def _weights(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from proto.graph.initializer
    for node in chain(_nodes(proto.graph), *map(_nodes, proto.functions)):
        for each in node.attribute:
            yield from (each.t, *each.tensors, *each.g.initializer)
