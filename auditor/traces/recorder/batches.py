"""Turn the lookups of each forward pass into one line for each query."""

import time as clock
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from auditor.core.errors import InputError, Problem
from auditor.traces.recorder.alignment import BagMatches, align_lookups, count_queries
from auditor.traces.recorder.column import build_column
from auditor.traces.recorder.lookups import ACTIVATIONS, Array, EmbeddingTable, Lookup
from auditor.traces.recorder.names import column_name
from auditor.traces.recorder.raw_ids import flatten_ids, raw_lookup
from auditor.traces.recorder.unplaced import OTHER, ROWS, UnplacedReads
from auditor.traces.recorder.writer import TraceWriter
from auditor.traces.target import MAX_TABLES

BUFFERED_READS = 1_000_000
"""Finished batches are written once they hold this many reads."""


@dataclass
class TableColumn:
    """A column of the trace. A table that is called several times in a pass has one for each call."""

    name: str
    table: EmbeddingTable
    padding: int | None
    raw: str | None = None
    """The column of its raw ids, if the caller gives them."""


@dataclass
class Batch:
    """One forward pass that is not finished."""

    labels: dict[str, Array] = field(default_factory=dict)
    raw: dict[str, Array] = field(default_factory=dict)
    lookups: list[Lookup] = field(default_factory=list)


class Batches:
    """Gathers finished batches, and hands them to the writer from time to time."""

    def __init__(self, writer: TraceWriter) -> None:
        self.columns: dict[tuple[EmbeddingTable, int], TableColumn] = {}
        self.labels: dict[str, list[Array]] = {}
        self.current = Batch()
        self.unplaced = UnplacedReads()
        self.on_finish: Callable[[], None] = lambda: None
        self._writer = writer
        self._bag_matches: BagMatches = {}
        self._buffered: list[tuple[int, list[str], list[Lookup]]] = []
        """Each finished batch's first line, columns and lookups."""
        self._layouts: dict[tuple[EmbeddingTable, ...], list[TableColumn]] = {}
        """The columns of the last batch, by its tables. The next one nearly always reads the same."""
        self._memory = np.empty(2 * BUFFERED_READS, np.int64)
        """Used again after each write, since page faults in fresh memory cost more than the copying."""
        self._lines = self._reads = self._kept = 0

    def start(self, labels: Mapping[str, Any], raw: Mapping[str, Any]) -> None:
        """Finish the batch so far, and label the next."""
        self.finish()
        self.current.labels = self._checked_labels(labels)
        self.current.raw = {name: flatten_ids(ids, f"`raw` of '{name}'") for name, ids in raw.items()}

    def keep(self, indices: Array) -> Array:
        """Return a copy of flat indices that lasts until their batch is written."""
        start, stop = self._kept, self._kept + len(indices)
        if stop > len(self._memory):
            return indices.copy()
        copy, self._kept = self._memory[start:stop], stop
        copy[:] = indices
        return copy

    def finish(self) -> None:
        """End the current batch, and buffer a line for each query. A batch that is refused adds no line."""
        if not self.current.lookups:
            self.unplaced.end_pass((), 0)
            return
        batch, self.current = self.current, Batch()
        self.on_finish()
        labels = batch.labels or self._checked_labels({})
        size, one_user = count_queries(labels, batch.lookups), len(labels.get("user", ())) <= 1
        lookups, fixed = align_lookups(batch.lookups, size, self._bag_matches, one_user=one_user)
        for lookup in fixed:
            how = OTHER if lookup.table is ACTIVATIONS else ROWS
            self.unplaced.note(lookup.table.name, how, lookup.rows.tobytes())
        self.unplaced.end_pass(lookups, size)
        tables = tuple(lookup.table for lookup in lookups)
        if tables not in self._layouts:
            self._layouts = {tables: self._columns_of(lookups, labels, batch.raw)}
        columns = self._layouts[tables]
        names = [column.name for column in columns]
        if batch.raw or any(column.raw for column in self.columns.values()):
            raw = _raw_lookups(columns, lookups, batch.raw)
            names, lookups = [*names, *raw], [*lookups, *raw.values()]
        self._buffered.append((self._lines, names, lookups))
        self._reads += sum([len(lookup.rows) for lookup in lookups]) + size * len(lookups)
        for name, values in labels.items():
            self.labels.setdefault(name, []).append(values if len(values) == size else values.repeat(size))
        self._lines += size
        if self._reads >= BUFFERED_READS:
            self.flush()

    def flush(self) -> None:
        """Write the batches that are finished."""
        lines, parts = self._lines, defaultdict(list)
        for line, names, lookups in self._buffered:
            for name, lookup in zip(names, lookups, strict=True):
                parts[name].append((line, lookup))
        self._lines, self._reads, self._kept, self._buffered = 0, 0, 0, []
        if lines:
            labels = {name: np.concatenate(values) for name, values in self.labels.items()}
            self.labels = {name: [] for name in labels}
            self._writer.write(pa.table(labels | {name: build_column(p, lines) for name, p in parts.items()}))

    def _checked_labels(self, given: Mapping[str, Any]) -> dict[str, Array]:
        labels = {"time": np.datetime64(clock.time_ns() // 1000, "us"), **given}
        if self.labels and labels.keys() != self.labels.keys():
            cause = (
                "call `batch` with the same `user` and `sensitive` before every forward pass, or before none"
            )
            raise InputError(Problem(cause))
        return {
            name: flatten_ids(each, f"`{name}`", exact=name in ("user", "time"))
            for name, each in labels.items()
        }

    def _columns_of(
        self, lookups: Sequence[Lookup], labels: Collection[str], raw: Collection[str]
    ) -> list[TableColumn]:
        """Return each lookup's column. A table gets one for each call, as for a history and a candidate."""
        calls: Counter[EmbeddingTable] = Counter()
        columns = []
        for lookup in lookups:
            calls[lookup.table] += 1
            call = calls[lookup.table]
            columns.append(
                self.columns.get((lookup.table, call)) or self._new_column(lookup, call, labels, raw)
            )
        return columns

    def _new_column(
        self, lookup: Lookup, call: int, labels: Collection[str], raw: Collection[str]
    ) -> TableColumn:
        if len(self.columns) >= MAX_TABLES:
            cause = f"one batch made more than {MAX_TABLES:,} lookups; call `batch` before every forward pass"
            raise InputError(Problem(cause))
        table, taken = lookup.table, {"user", *labels, *(column.name for column in self.columns.values())}
        name = column_name(table.name) if call == 1 else f"{self.columns[table, 1].name}-{call}"
        while name.casefold() in map(str.casefold, taken):
            name += "_table"
        has_raw = name in raw or (call == 1 and table.name in raw)
        self.columns[table, call] = TableColumn(
            name, table, lookup.padding, f"{name}-raw" if has_raw else None
        )
        return self.columns[table, call]


def _raw_lookups(
    columns: Sequence[TableColumn], lookups: Sequence[Lookup], raw: Mapping[str, Array]
) -> dict[str, Lookup]:
    """Return the caller's raw ids by the column that they go to."""
    unused, found = dict(raw), {}
    for column, lookup in zip(columns, lookups, strict=True):
        if column.raw:
            ids = unused.pop(column.name if column.name in unused else column.table.name, None)
            found[column.raw] = raw_lookup(column.name, lookup, ids)
    if unused:
        cause = f"`raw` names '{next(iter(unused))}', which this pass did not read, or first read without it"
        raise InputError(Problem(f"{cause}; the pass read {', '.join(column.name for column in columns)}"))
    return found
