"""Stream lines to a Parquet file whose columns may still change."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.files import accessing


class TraceWriter:
    """Writes Parquet on a second thread. The file gets its name once it is complete."""

    def __init__(self, path: Path) -> None:
        self._path, self._partial = path, path.with_name(f".{path.name}.part")
        self._parquet: pq.ParquetWriter | None = None
        self._background = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def write(self, lines: pa.Table) -> None:
        """Queue the lines, once the previous ones are written; raise if writing those failed."""
        self._wait()
        self._pending = self._background.submit(self._append, lines)

    def close(self, footer: Mapping[str, str]) -> bool:
        """Finish the file, and tell whether anything was written."""
        self._background.shutdown()
        self._wait()
        if self._parquet is None:
            return False
        with accessing(self._path):
            self._parquet.add_key_value_metadata(dict(footer))
            self._parquet.close()
            self._partial.replace(self._path)
        return True

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _append(self, lines: pa.Table) -> None:
        with accessing(self._path):
            parquet = self._open_for(lines.schema)
            parquet.write_table(_conformed(lines, parquet.schema))

    def _open_for(self, needed: pa.Schema) -> pq.ParquetWriter:
        """Return the writer, after rewriting the earlier lines if a column is new or has become a list."""
        if self._parquet is None:
            self._partial.parent.mkdir(parents=True, exist_ok=True)
            self._parquet = _private_parquet(self._partial, needed)
        kept = self._parquet.schema
        if needed == kept:
            return self._parquet
        fields = {field.name: field for field in kept}
        for new in needed:
            fields[new.name] = _widened(fields.get(new.name, new), new)
        schema = pa.schema(fields.values())
        if schema != kept:
            self._parquet.close()
            earlier = self._partial.replace(self._partial.with_suffix(".old"))
            self._parquet = _private_parquet(self._partial, schema)
            with pq.ParquetFile(earlier) as file:
                for group in range(file.num_row_groups):
                    self._parquet.write_table(_conformed(file.read_row_group(group), schema))
            earlier.unlink()
        return self._parquet


def write_private(path: Path, table: pa.Table) -> None:
    """Write a table to a Parquet file that only its owner may read."""
    with accessing(path), _private_parquet(path, table.schema) as file:
        file.write_table(table)


def _widened(kept: pa.Field, new: pa.Field) -> pa.Field:
    """Return the field that holds the values of both."""
    lists = [pa.types.is_list(field.type) for field in (kept, new)]
    entries = [pa.schema([("entry", getattr(field.type, "value_type", field.type))]) for field in (kept, new)]
    entry = pa.unify_schemas(entries, promote_options="permissive").types[0]
    return kept.with_type(pa.list_(entry) if any(lists) else entry)


def _private_parquet(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    path.touch(mode=0o600)
    # Encoding and compressing numbers would double the processor time that writing takes from the model.
    # Text is another matter: a scan writes the same run of rows for every read.
    texts = [field.name for field in schema if field.type == pa.string()]
    texts += [f"{field.name}.list.element" for field in schema if field.type == pa.list_(pa.string())]
    return pq.ParquetWriter(
        path, schema, use_dictionary=texts, write_statistics=False, compression="none", write_batch_size=2**16
    )


def _conformed(lines: pa.Table, schema: pa.Schema) -> pa.Table:
    if lines.schema == schema:
        return lines
    names = set(lines.column_names)

    def column(field: pa.Field) -> pa.Array:
        if field.name not in names:
            return pa.nulls(len(lines), field.type)
        values = lines[field.name]
        if pa.types.is_list(field.type) and not pa.types.is_list(values.type):
            bounds = np.append(0, np.cumsum(values.is_valid().to_numpy()))
            return pa.ListArray.from_arrays(bounds.astype(np.int32), values.drop_null().combine_chunks())
        return values

    return pa.table([column(field) for field in schema], schema=schema)
