"""What kind of file a path holds, by its first bytes. Nothing is ever unpickled."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing

Format = Literal["text", "json", "parquet", "workbook"]

GZIP = b"\x1f\x8b"
_SAVE = "save the table as CSV, Parquet or .xlsx"
_FOREIGN = {
    rb"\x80[\x02-\x05]|x[\x01\x9c\xda]|x\^[^\n]{0,9}[\x80-\xff]": (
        f"a pickle, which can run code and is never loaded; export a model with skl2onnx, and {_SAVE}"
    ),
    rb"tree\r?\nversion=": "a native LightGBM model; export it to ONNX with onnxmltools.convert_lightgbm",
    rb'\{\s*"learner"\s*:\s*\{|\{L\0{7}|binf': (
        "a native XGBoost model; export it to ONNX with onnxmltools.convert_xgboost"
    ),
    rb"CBM1": "a native CatBoost model; export it with save_model(..., format='onnx')",
    rb"(?is)PK\x03\x04.{26,200}/data\.pkl": "a pickled PyTorch file; export the model with torch.onnx.export",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|table|\?xml)": f"an HTML or XML page; {_SAVE}",
    rb"\xd0\xcf\x11\xe0": f"an old (.xls) or password-protected workbook; {_SAVE}",
    rb"(?s)PK\x03\x04.{26}mimetype": f"an OpenDocument file; {_SAVE}",
    rb"%PDF-": f"a PDF; {_SAVE}",
    rb"SQLite format 3\0": f"an SQLite database; {_SAVE}",
    rb"ARROW1|\x93NUMPY|\x89HDF|Obj\x01": f"an Arrow, NumPy, HDF5 or Avro file; {_SAVE}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "an archive; unpack it, or use gzip",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, unpacking it if it is gzipped."""
    try:
        with accessing(path), path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
    except zlib.error:
        raise InputError(Problem("the gzip data is damaged", path)) from None


def refuse_foreign(path: Path) -> bytes:
    """Return a file's first bytes, or raise with the name of a format that we know of and do not read."""
    with open_bytes(path) as file:
        start = file.read(512)
    for signature, cause in _FOREIGN.items():
        if re.match(signature, start):
            raise InputError(Problem(f"this is {cause}", path))
    return start


def format_of(path: Path) -> Format:
    """Return the format of a file that should hold a table."""
    start = refuse_foreign(path)
    if not start:
        raise InputError(Problem("the file is empty", path))
    if start.startswith(b"PAR1") or path.suffix.lower() in (".parquet", ".pq"):
        return "parquet"
    if start.startswith(b"PK\x03\x04"):
        return "workbook"
    is_json = suffix(path) in (".jsonl", ".ndjson", ".json") or re.match(rb'(\xef\xbb\xbf)?\{"', start)
    return "json" if is_json else "text"


def suffix(path: Path) -> str:
    """Return the file's suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
