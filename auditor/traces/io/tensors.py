"""The tensor file of Meta's dlrm_datasets: `torch.save((indices, offsets, lengths))`, usually gzipped."""

import gzip
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing

ACCESSES_PER_GROUP = 8_000_000


def to_parquet(path: Path, out: Path, names: Sequence[str]) -> None:
    """Write a row for each query, with a list for each table: table_0, table_1 and so on, or `names`."""
    unpacked = out.with_suffix(".pt")
    indices, offsets, lengths = _load(path, unpacked)
    tables, queries = lengths.shape
    if names and len(names) != tables:
        raise InputError(Problem(f"`read.columns` names {len(names)} tables, but there are {tables}", path))
    names = names or [f"table_{number}" for number in range(tables)]
    schema = pa.schema([(name, pa.large_list(pa.int64())) for name in names])
    step = max(1, ACCESSES_PER_GROUP * queries // max(len(indices), 1))
    with accessing(out), pq.ParquetWriter(out, schema) as writer:
        for first in range(0, queries, step):
            last = min(first + step, queries)
            bounds = (
                offsets[table * queries + first : table * queries + last + 1] for table in range(tables)
            )
            lists = [pa.LargeListArray.from_arrays(b - b[0], indices[b[0] : b[-1]]) for b in bounds]
            writer.write_table(pa.table(lists, names=names).cast(schema))
    unpacked.unlink(missing_ok=True)


def _load(path: Path, unpacked: Path) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    import torch

    plain = unpacked if path.suffix.lower() == ".gz" else path
    try:
        if plain != path:
            with accessing(path), gzip.open(path) as packed, unpacked.open("wb") as file:
                shutil.copyfileobj(packed, file)
        # weights_only refuses every pickled call but those that rebuild tensors.
        tensors = torch.load(plain, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(plain))
        indices, offsets, lengths = (tensor.numpy() for tensor in tensors)
    except InputError:
        raise
    except Exception:  # what unpickling raises depends on the bytes
        cause = "not a whole file of three plain tensors (indices, offsets, lengths); nothing else is loaded"
        raise InputError(Problem(cause, path)) from None
    agree = (
        all(array.dtype.kind in "iu" for array in (indices, offsets, lengths))
        and (indices.ndim, lengths.ndim, offsets.shape) == (1, 2, (lengths.size + 1,))
        and lengths.size
        and (offsets[0], offsets[-1]) == (0, len(indices))
        and lengths.min() >= 0
        and np.array_equal(np.diff(offsets), lengths.ravel())
    )
    if not agree:
        raise InputError(Problem("indices, offsets and lengths (tables x batch) do not agree", path))
    return indices, offsets.astype(np.int64, copy=False), lengths
