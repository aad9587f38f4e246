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

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.core.cache import Cache
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.target import TableSpec, TraceTarget


SECOND = 10**6
DAY = 86_400 * SECOND
"""In microseconds, as all times of a trace are."""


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


@dataclass(frozen=True, kw_only=True, eq=False)
class History:
    """The table whose last accesses every query of a user reads again."""

    table: str
    length: int | None
    events: Frame
    """user, time, row, joins. Every event with a user and a time; `joins` marks those that enter the history.

    An event that does not access the table has a null `row`, and does not join.
    """
    lists: Frame | None
    """user, time, query, age, row, where the trace records the history as a list; the newest has age 0."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """What the observer sees of a trace under one target, and the ground truth that scores attacks."""

    target: TraceTarget
    engine: Engine
    cache: Cache
    """The audit's cache. The records of this module count by identity in its keys."""
    dynamic: Mapping[str, TableAccesses]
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
    groups: Mapping[str, Frame]
    """For each sensitive attribute: user, group (String). One line for each user whose group is known."""
    histories: Mapping[str, History]
    """The target's `history`, or the first and the finest dynamic table. Empty without user and time."""
    events: int
    users: int
    events_without_user: int
    users_without_profile: int
    files: tuple[Path, ...]
    recorded: Recorded
    """What the files hold, from which `observe` builds the view of a changed target."""

    @property
    def tables(self) -> dict[str, TableAccesses]:
        """Static and dynamic ones, in the order of the target file."""
        tables = {**self.static_reads, **self.dynamic}
        return {name: tables[name] for name in self.target.tables if name in tables}
