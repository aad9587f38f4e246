"""A loaded trace target: lazy frames of what the observer sees, beside the truth that scores attacks.

Columns of the frames:

- `user`: Int64 or String, and opaque. Null where the event has none, or the target names no user column.
- `time`: Int64 microseconds. Null where the target names no time column.
- `query`: Int64, equal for the accesses that one query made, in all tables. With user and time it is the
  time, and a query is a (user, query) pair; otherwise it stands for the line. Never depends on line order.
- `value`: Int64 or String, as recorded: raw, or under `values: rows` the embedding row.
- `row`: Int64, what the observer sees after hashing, paging and protection. Without a hash, rows are
  ordered as their values are (text by code point). An empty cell of a static table is a row of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.core.cache import Cache
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.recorder.provenance import Recording
    from auditor.traces.table_spec import TableSpec
    from auditor.traces.target import TraceTarget


SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
"""In microseconds, as all times of a trace are."""


@dataclass(frozen=True)
class Verification:
    """Whether the recorded reads of a table are independent of what the model asked for."""

    method: Literal["scan", "tree_oram"]
    reads: int
    """The queries of a scan, or the paths of a tree, that were tested."""
    faults: tuple[str, ...] = ()
    """A sentence for each test that failed."""
    undecided: str | None = None
    """Why the trace is not enough to verify the protection, and what would be."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TableAccesses:
    """Every read of one table, with the row that the observer sees."""

    spec: TableSpec
    accesses: Frame
    """user, time, query, value, row. One line for each access."""
    vocabulary: Frame
    """value, table_row (after hashing alone), row, count. One line for each distinct value."""
    prior: pa.Table | None
    """value (of the vocabulary's type where the trace is raw), count: the `prior` file."""
    rows_per_page: float
    """The observer sees floor(table_row / rows_per_page); 1 at row granularity."""
    lookup: pa.Table | None = None
    """value, row: the file of a `lookup` hash."""
    periods: int = 1
    """Under `rotate_days`, the number of secrets in turn.

    With several, the vocabulary has one line for each `period` and value. The observer knows when secrets
    change, so `row` is period * size + the observed row.
    """
    verification: Verification | None = None
    """For a table that was recorded beneath a protection, or that turned out to be scanned."""

    @property
    def verified(self) -> bool:
        """The recorded rows passed every test of obliviousness."""
        found = self.verification
        return found is not None and not found.faults and not found.undecided


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """What the observer sees of a trace under one target, and the ground truth that scores attacks."""

    target: TraceTarget
    engine: Engine
    cache: Cache
    """The audit's cache. The records of this module count by identity in its keys."""
    dynamic: Mapping[str, TableAccesses]
    """The dynamic tables, and those of any role that were recorded beneath a protection."""
    static: Mapping[str, str]
    """Each static table's column in `profiles`."""
    static_values: Mapping[str, pa.Table]
    """For each static table: value (String; '' for an empty cell), row."""
    static_reads: Mapping[str, TableAccesses]
    """The static tables in the form of dynamic ones, without their empty cells.

    With a user column there is one access for each user and value, and else one for each event.
    """
    profiles: Frame | None
    """user, events, and the observed row of each static table. One line for each distinct combination."""
    recorded: Recorded
    """What the files hold, from which `observe` builds the view of a changed target."""
    recordings: Mapping[Path, Recording | None]
    """Each file of events, with what the recorder says of it."""
    unrecorded: bool = False
    """The observer also sees reads that the files lack, so nothing can be measured."""

    @property
    def groups(self) -> Mapping[str, Frame]:
        """For each sensitive attribute: user, group (String). One line for each user whose group is known."""
        return self.recorded.groups

    @property
    def events(self) -> int:
        """The number of lines in `recorded.lines`."""
        return self.recorded.events

    @property
    def events_without_user(self) -> int:
        """Those of them that name no user."""
        return self.recorded.events_without_user

    @property
    def users(self) -> int:
        """The number of distinct users."""
        return self.recorded.people.users

    @property
    def tables(self) -> dict[str, TableAccesses]:
        """Static and dynamic ones, in the order of the target file."""
        tables = {**self.static_reads, **self.dynamic}
        return {name: tables[name] for name in self.target.tables if name in tables}


def basis_of(tables: Iterable[TableAccesses]) -> Literal["measured", "by_construction", "verified"]:
    """Return what a finding about the rows of these tables rests on."""
    bases = {"verified" if t.verified else "declared" if t.spec.hides_rows else "open" for t in tables}
    if "open" in bases:
        return "measured"
    return "verified" if bases == {"verified"} else "by_construction"


def period_length(spec: TableSpec) -> int | None:
    """Return the lifetime of a table's rotating secret in microseconds; None if the trace shows none."""
    days = spec.hash.rotate_days if spec.hash and not spec.physical else None
    return round(days * DAY) if days else None
