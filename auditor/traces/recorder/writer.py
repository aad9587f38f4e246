"""Batches of lookups as Parquet, one line for each query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing

BUFFERED_ROWS = 1_000_000

Call = tuple[str, int]
"""A table, and which of its calls within a forward pass."""


class Lookup(NamedTuple):
    rows: NDArray[Any]
    offsets: NDArray[Any] | None
    """Where each bag starts. Without them, the first axis of `rows` runs over the bags."""

    @property
    def bags(self) -> int:
        return len(self.offsets) if self.offsets is not None else len(self.rows) if self.rows.ndim else 1


@dataclass(frozen=True)
class Batch:
    size: int
    labels: Mapping[str, NDArray[Any]]
    lookups: Mapping[Call, Lookup]

    @classmethod
    def of(cls, labels: Mapping[str, NDArray[Any]], lookups: Mapping[Call, Lookup]) -> "Batch":
        """One user's batch may read their own rows once, and a row for each candidate."""
        sizes = {values.size for values in labels.values()} - {1}
        bags = {call: lookup.bags for call, lookup in lookups.items()}
        size = max(sizes or bags.values())
        if len(sizes) > 1:
            raise InputError(Problem("`user` and `time` have different lengths"))
        one_user = "user" not in labels or labels["user"].size == 1
        for (table, _), count in bags.items():
            if count != size and not (count == 1 and one_user):
                cause = (
                    f"the batch has {size} queries, but the first axis of the input to {table} has {count}"
                )
                raise InputError(
                    Problem(f"{cause}; if that layer is not about users, leave it out of `tables`")
                )
        return cls(size, labels, lookups)

    def label(self, name: str) -> NDArray[Any]:
        return np.broadcast_to(self.labels[name].reshape(-1), self.size)


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self.columns: dict[Call, str] = {}
        self._path, self._draft = path, path.with_name(f".{path.name}.part")
        self._parquet: pq.ParquetWriter | None = None
        self._batches: list[Batch] = []
        self._buffered = 0

    def add(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._buffered += sum(lookup.rows.size for lookup in batch.lookups.values())
        if self._buffered >= BUFFERED_ROWS:
            self._flush()

    def close(self) -> bool:
        """False if nothing was recorded."""
        self._flush()
        if self._parquet is None:
            return False
        with accessing(self._path):
            self._parquet.close()
            self._draft.replace(self._path)
        return True

    def _flush(self) -> None:
        batches, self._batches, self._buffered = self._batches, [], 0
        if not batches:
            return
        for table, call in dict.fromkeys(call for batch in batches for call in batch.lookups):
            self.columns[table, call] = f"{table}-{call + 1}" if call else table
        lines = pa.table(
            {name: np.concatenate([batch.label(name) for batch in batches]) for name in batches[0].labels}
            | {name: _column(call, batches) for call, name in self.columns.items()}
        )
        with accessing(self._path):
            parquet = self._open_for(lines.schema)
            parquet.write_table(_conformed(lines, parquet.schema))

    def _open_for(self, needed: pa.Schema) -> pq.ParquetWriter:
        """A table that is first read late, or first reads a list late, has the earlier lines written anew."""
        if self._parquet is None:
            self._draft.parent.mkdir(parents=True, exist_ok=True)
            self._parquet = _private_parquet(self._draft, needed)
        kept = self._parquet.schema
        schema = pa.schema(
            kept.field(new.name) if new.name in kept.names and not pa.types.is_list(new.type) else new
            for new in needed
        )
        if schema != kept:
            self._parquet.close()
            earlier = self._draft.replace(self._draft.with_suffix(".old"))
            self._parquet = _private_parquet(self._draft, schema)
            with pq.ParquetFile(earlier) as file:
                for group in range(file.num_row_groups):
                    self._parquet.write_table(_conformed(file.read_row_group(group), schema))
            earlier.unlink()
        return self._parquet


def _private_parquet(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    path.touch(mode=0o600)
    return pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False, compression="lz4")


def _column(call: Call, batches: Sequence[Batch]) -> pa.Array:
    """Plain numbers where each query read one row, else lists."""
    rows, starts, total = [], [], 0
    for batch in batches:
        read, offsets = batch.lookups.get(call) or Lookup(np.empty(0, np.int64), np.empty(0, np.int64))
        if offsets is None:
            bags = Lookup(read, None).bags
            offsets = np.arange(bags) * (read.size // max(bags, 1))
        if len(offsets) < batch.size:  # the remaining queries read nothing
            offsets = np.append(offsets, np.full(batch.size - len(offsets), read.size))
        rows.append(read.reshape(-1))
        starts.append(np.add(offsets, total, dtype=np.int64))
        total += read.size
    bounds, values = np.concatenate([*starts, [total]]), pa.array(np.concatenate(rows, dtype=np.int64))
    counts = np.diff(bounds)
    if counts.max(initial=0) > 1:
        return pa.ListArray.from_arrays(bounds.astype(np.int32), values)
    return values if total == len(counts) else values.take(pa.array(bounds[:-1], mask=counts == 0))


def _conformed(lines: pa.Table, schema: pa.Schema) -> pa.Table:
    def column(field: pa.Field) -> pa.Array:
        if field.name not in lines.column_names:
            return pa.nulls(len(lines), field.type)
        values = lines[field.name]
        if pa.types.is_list(field.type) and not pa.types.is_list(values.type):
            bounds = np.append(0, np.cumsum(values.is_valid().to_numpy()))
            return pa.ListArray.from_arrays(bounds.astype(np.int32), values.drop_null().combine_chunks())
        return values

    return pa.table([column(field) for field in schema], schema=schema)
