"""Reading an ONNX file with its external weights."""

from pathlib import Path

import onnx
from onnx import external_data_helper

from auditor.core.errors import InputError, Problem
from auditor.core.onnx_files import check_size, parse_proto
from auditor.tables.formats import refuse_foreign


def read_proto(path: Path | bytes) -> tuple[onnx.ModelProto, tuple[Path, ...]]:
    """Return the model as it was exported, and its files: the model's own, then its external weights."""
    if isinstance(path, bytes):  # made by the audit itself
        return onnx.load_model_from_string(path), ()
    try:
        proto, files = parse_proto(path)
    except InputError:
        refuse_foreign(path)  # which names the format, where it is a known one
        raise
    check_size(files)
    try:
        external_data_helper.load_external_data_for_model(proto, str(path.parent))
    except (onnx.checker.ValidationError, ValueError, OSError) as error:
        raise InputError(Problem(f"its external weights cannot be read: {error}", path)) from None
    return proto, files
