"""From a table's values to the rows that the observer sees: hashing, paging and protection."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.errors import InputError, Problem
from auditor.stats.intervals import Ints
from auditor.traces.engines import floor_div
from auditor.traces.hashes import UNLISTED, hash_values, shift_of, table_size

if TYPE_CHECKING:
    from auditor.traces.table_spec import HashSpec, TableSpec
    from auditor.traces.target import TraceTarget


@dataclass(frozen=True, eq=False)
class RowMapping:
    """All that decides which row the observer sees for a value of one table. Equal ones share results."""

    name: str
    spec: TableSpec
    hash: HashSpec | None
    """None where the values are rows already."""
    lookup: pa.Table | None
    row_bytes: int
    page_bytes: int

    @property
    def size(self) -> int | None:
        """The table's number of rows, where it is known."""
        if self.spec.physical:  # a tree has more nodes than its table has rows
            return None
        return table_size(self.spec.hash, self.lookup) if self.spec.hash else self.spec.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowMapping) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> Hashable:
        # A dump of the table leaves out its key.
        table = self.spec.model_dump_json(), self.spec.hash and self.spec.hash.secret()
        return self.name, table, self.hash is None, self.row_bytes, self.page_bytes

    @property
    def protected(self) -> bool:
        """Every read shows the same row."""
        return self.spec.hides_rows

    def table_row_sql(self, value: str) -> str | None:
        """Return SQL for the table row of an integer value; None where the hash needs Python."""
        if self.hash is None:
            return value
        if self.hash.scheme in ("modulo", "shift"):
            value = floor_div(value, self.hash.divisor) if self.hash.divisor > 1 else value
            return f"(pmod({value}, {self.size}) + {shift_of(self.hash)}) % {self.size}"
        return None

    def observed_sql(self, table_row: str) -> str:
        """Return SQL for what the observer sees of a table row: the row, its page, or 0 under protection."""
        if self.protected:
            return f"CASE WHEN {table_row} IS NOT NULL THEN cast(0 AS bigint) END"
        if self.row_bytes == self.page_bytes:
            return table_row
        # In two parts, as the product of a 64-bit id and the row's width would overflow.
        whole, rest = floor_div(f"({table_row})", self.page_bytes), f"pmod({table_row}, {self.page_bytes})"
        return f"{whole} * {self.row_bytes} + div({rest} * {self.row_bytes}, {self.page_bytes})"

    def observed(self, table_rows: Ints) -> Ints:
        """Return what the observer sees of each table row, as `observed_sql` does."""
        whole, rest = np.divmod(table_rows, self.page_bytes)
        pages: Ints = whole * self.row_bytes + rest * self.row_bytes // self.page_bytes
        return np.zeros_like(pages) if self.protected else pages

    def table_rows(self, values: pa.Array, period: int = 0) -> Ints:
        """Return the table row of each of these values, which are distinct and not null."""
        if self.hash is not None:
            return self._hashed(self.hash, values, period)
        if pa.types.is_integer(values.type):
            rows = np.asarray(values, np.int64)
            self.check_range(rows.min(initial=0), rows.max(initial=0))
            return rows
        if self.spec.hash is not None and not self.spec.physical:
            raise self._error("under `values: rows` it must hold whole numbers; are its values raw?")
        self.check_range(0, len(values) - 1)
        return np.asarray(pc.rank(values), np.int64) - 1

    def check_range(self, low: int, high: int) -> None:
        """Refuse recorded rows that lie outside the table's stated size."""
        if self.hash is None and self.size is not None and not 0 <= low <= high < self.size:
            hint = "are its values raw?" if self.spec.hash and low >= 0 else "is one of them `padding`?"
            raise self._error(f"the trace holds a row outside the table's size of {self.size:,}; {hint}")

    def _hashed(self, spec: HashSpec, values: pa.Array, period: int) -> Ints:
        try:
            rows = hash_values(spec, values, period, self.lookup)
        except ValueError as error:
            raise self._error(str(error)) from None
        if unlisted := int((rows == UNLISTED).sum()):
            raise self._error(
                f"its lookup lacks {unlisted:,} of the trace's values; give their row as `default`"
            )
        return rows

    def _error(self, cause: str) -> InputError:
        return InputError(Problem(cause, key=("tables", self.name)))


def row_mapping(target: TraceTarget, name: str, lookup: pa.Table | None) -> RowMapping:
    """Return the mapping of one table of a target."""
    spec, page_bytes = target.tables[name], target.observer.page_bytes
    if spec.physical:
        return RowMapping(name, spec, None, None, 1, 1)
    # Rows as wide as a page, or wider, are told apart as well as at row granularity.
    paged = target.observer.granularity == "page" and spec.row_bytes and spec.row_bytes < page_bytes
    return RowMapping(
        name,
        spec,
        spec.hash if target.raw else None,
        lookup if spec.hash and spec.hash.scheme == "lookup" else None,
        *((spec.row_bytes or 1, page_bytes) if paged else (1, 1)),
    )
