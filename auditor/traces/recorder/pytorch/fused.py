"""Split a lookup of FBGEMM's table-batched layers, which serves many features at once."""

from collections.abc import Iterator
from typing import Any

from auditor.traces.recorder.lookups import Array, EmbeddingTable, Lookup, refusal

UNEVEN_BATCHES = "its features have batches of different sizes"


def fused_tables(name: str, layer: Any) -> list[EmbeddingTable]:
    """Return the table of each feature. Only inference layers name their tables; others are numbered."""
    tables = []
    for place, spec in enumerate(layer.embedding_specs):
        if isinstance(spec[0], str):
            label, (rows, width, precision) = spec[0] or place, spec[1:4]
        else:
            label, (rows, width), precision = place, spec[:2], layer.weights_precision
        row_bytes = -(-width * precision.bit_rate() // 8)
        tables.append(EmbeddingTable(name=f"{name}.{label}".lstrip("."), size=rows, row_bytes=row_bytes))
    return [tables[place] for place in layer.feature_table_map]


def split_features(name: str, tables: list[EmbeddingTable], rows: Array, offsets: Array) -> Iterator[Lookup]:
    """Yield each feature's lookup. `offsets` holds the bags feature by feature, and then the end."""
    queries, rest = divmod(len(offsets) - 1, len(tables))
    if rest:
        raise refusal(name, UNEVEN_BATCHES)
    for place, table in enumerate(tables):
        bounds = offsets[place * queries : (place + 1) * queries + 1]
        yield Lookup(table, rows[bounds[0] : bounds[-1]], bounds[:-1] - bounds[0])
