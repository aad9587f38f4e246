"""Whole timelines of users as arrays, in batches of bounded size.

Users are ordered by a seeded hash of their id, called `unit`, and a batch is a range of units. Any run of
batches from the first is therefore a uniform sample of users, on either engine and in any order of lines.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import mmh3
import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.stats.intervals import Ints
from auditor.traces.engines import HASHES, distinct, seeded_hash
from auditor.traces.io.ids import id_bytes
from auditor.traces.io.people import flattened
from auditor.traces.segments import Flags, Hashes, SequenceHashes, mix, offsets_of, run_starts
from auditor.traces.trace import period_length

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses, Trace

BATCH_EVENTS, BATCH_READS = 500_000, 6_000_000
"""The size of the first batch, which keeps the arrays made from it within a few hundred MB."""
MAX_GROWTH = 4
"""Batches double, up to this many times the first."""
SCAN_GROWTH = 8
"""One scan of the trace collects up to this many times the first batch."""
MIN_USERS = 1000
"""The first batch grows to hold this many users, which gives a share to about 0.03."""


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """The queries of some users, ordered by user and time."""

    user: Ints
    """The unit of each query's user."""
    time: Ints
    """Each query's time; without a time column, a number that only tells queries apart."""
    lines: pa.Table
    """The recorded lines, in the order of their queries. Static cells are text in a dictionary."""
    line_offsets: Ints
    """Where each query's lines start, followed by the number of lines."""


@dataclass(frozen=True, eq=False)
class Reads:
    """The rows that each query of a batch reads from one table, oldest first."""

    rows: Ints
    offsets: Ints
    """Where each query's rows start, followed by the number of rows."""
    joins: Flags
    """For each row: it enters the user's history."""

    @cached_property
    def counts(self) -> Ints:
        """The number of rows that each query reads."""
        return np.diff(self.offsets)

    @cached_property
    def set_hashes(self) -> Hashes:
        """A hash of each query's rows in any order; 0 for none."""
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(mix(self.rows))])[self.offsets])


def batch_shares(recorded: Recorded) -> list[tuple[float, float]]:
    """Cut the users into batches, each given as the shares of all users at which it starts and ends."""
    size = _first_size(recorded)
    largest, edges = MAX_GROWTH * size, [0.0]
    if largest < 1:
        edges.append(min(max(size, MIN_USERS / max(recorded.people.users, 1)), largest))
        while (edge := edges[-1] + min(edges[-1], largest)) < 1:
            edges.append(edge)
    return list(zip(edges, [*edges[1:], 1.0], strict=True))


def read_batch(engine: Engine, recorded: Recorded, shares: tuple[float, float], seed: int) -> QueryBatch:
    """Collect the queries of one batch. Lines that lack their user or their time stay out."""
    return next(_scan(engine, recorded, [shares], seed))


def later_batches(engine: Engine, recorded: Recorded, seed: int) -> Iterator[QueryBatch]:
    """Yield every batch but the first. Each scan of the trace serves several."""
    shares, size = batch_shares(recorded)[1:], _first_size(recorded)
    while shares:
        count = sum(round((end - shares[0][0]) / size) <= SCAN_GROWTH for _, end in shares)
        yield from _scan(engine, recorded, shares[:count], seed)
        shares = shares[count:]


def dynamic_reads(
    engine: Engine, recorded: Recorded, batch: QueryBatch, name: str, table: TableAccesses
) -> Reads:
    """Return the observed rows of a dynamic table. The lines of one query are ordered by their rows."""
    cells = batch.lines[recorded.columns[name]].combine_chunks()
    if cells.type.num_fields:  # a list
        values, lengths = pc.list_flatten(cells), np.asarray(pc.list_value_length(cells).fill_null(0))
    else:
        values, lengths = cells.drop_null(), np.asarray(cells.is_valid(), np.int64)
    offsets, queries = offsets_of(lengths), np.arange(len(batch.user)).repeat(np.diff(batch.line_offsets))
    period = np.zeros(len(values), np.int64)
    if table.periods > 1 and recorded.span and (lifetime := period_length(table.spec)):
        period = ((batch.time - recorded.span[0]) // lifetime)[queries].repeat(lengths)
    whole = len(values) == recorded.accesses[name]
    rows = (
        np.zeros_like(period)
        if table.spec.hides_rows
        else _observed(engine, table, values, period, whole=whole)
    )
    joins = np.asarray(batch.lines["joins"], bool).repeat(lengths)
    if len(queries) > len(batch.user):
        content = SequenceHashes(rows).between(offsets[:-1], offsets[1:]).view(np.int64)
        content[lengths == 1] = rows[offsets[:-1][lengths == 1]]
        order = np.arange(len(queries))
        tied = np.flatnonzero(np.diff(batch.line_offsets)[queries] > 1)
        order[tied] = tied[np.lexsort((content[tied], queries[tied]))]
        moved = offsets[order] - offsets_of(lengths[order])[:-1]
        taken = np.arange(len(rows)) + moved.repeat(lengths[order])
        rows, joins = rows[taken], joins[taken]
    return Reads(rows, offsets[batch.line_offsets], joins)


def static_rows(trace: Trace, batch: QueryBatch, name: str) -> Ints:
    """Return the observed row of a static table in each query."""
    known, spec = trace.static_values[name], trace.target.tables[name]
    cells = batch.lines[trace.static[name]].combine_chunks()
    rows = known["row"].take(pc.index_in(cells.dictionary, known["value"].combine_chunks())).to_pylist()
    # A cell that only users without a profile hold has no known row, and gets one of its own.
    texts = zip(cells.dictionary.to_pylist(), rows, strict=True)
    rows = [(0 if spec.hides_rows else _text_hash(text)) if row is None else row for text, row in texts]
    by_line = np.array(rows, np.int64)[np.asarray(cells.indices)]
    return np.maximum.reduceat(by_line, batch.line_offsets[:-1])


def user_units(engine: Engine, users: Frame, seed: int) -> Frame:
    """Add the `unit` of each `user`."""
    return seeded_hash(engine, users, "user", seed, "unit")


def _first_size(recorded: Recorded) -> float:
    return min(BATCH_EVENTS / recorded.events, BATCH_READS / max(sum(recorded.accesses.values()), 1))


def _scan(
    engine: Engine, recorded: Recorded, shares: Sequence[tuple[float, float]], seed: int
) -> Iterator[QueryBatch]:
    """Yield some consecutive batches from one pass over the trace."""
    static = [recorded.columns[name] for name in recorded.static_values]
    in_lines = [column for column in recorded.columns.values() if column in recorded.lines.columns]
    in_profiles = [column for column in static if column not in in_lines]
    lines = flattened(engine, recorded.lines, [column for column in static if column in in_lines])
    lines = lines.select("user", "query", "joins", *in_lines).drop_nulls("query")

    def collect(frame: Frame) -> pa.Table:
        text = [column for column in static if column in frame.columns]
        frame = frame.drop("user").with_columns(nw.col(c).cast(nw.String) for c in text)
        table = engine.collect(frame)
        coded = {c: table[c].fill_null("").combine_chunks().dictionary_encode() for c in text}
        return pa.table({name: coded.get(name, table[name]) for name in table.column_names})

    with engine.scope():
        users = engine.cache(_users_in(engine, recorded, (shares[0][0], shares[-1][1]), seed))
        table = collect(lines.join(users, on="user"))
        if in_profiles:  # they are added here, which is far quicker than collecting them for each line
            known = recorded.people.frame.join(users, on="user", how="semi")
            known = known.group_by("user").agg(nw.col(in_profiles).max())
            profiles = collect(users.join(known, on="user", how="left"))
            lines_profiles = profiles.take(pc.index_in(table["unit"], profiles["unit"].combine_chunks()))
            for column in in_profiles:
                table = table.append_column(column, lines_profiles[column])
    unit, query = (np.asarray(table[name], np.int64) for name in ("unit", "query"))
    table = table.drop_columns(["unit", "query"])
    for start, end in shares:
        own = np.flatnonzero((unit >= int(start * HASHES)) & (unit < int(end * HASHES)))
        order = own[np.lexsort((query[own], unit[own]))]
        first = np.flatnonzero(run_starts(unit[order], query[order]))
        yield QueryBatch(
            unit[order[first]], query[order[first]], table.take(order), np.append(first, len(own))
        )


def _text_hash(text: str) -> int:
    return mmh3.hash64(id_bytes(text))[0]


def _users_in(engine: Engine, recorded: Recorded, shares: tuple[float, float], seed: int) -> Frame:
    everyone = recorded.lines if recorded.people.users_without_profile else recorded.people.frame
    users = user_units(engine, distinct(engine, everyone, ["user"]).drop_nulls(), seed)
    first, end = (int(share * HASHES) for share in shares)
    return users.filter(nw.col("unit").is_between(first, end, closed="left"))


def _observed(engine: Engine, table: TableAccesses, values: pa.Array, period: Ints, *, whole: bool) -> Ints:
    """Look up the observed row of each value in the table's vocabulary.

    A value that is its own row stands for it, so that it is the same in every table. With `whole`, these are
    all of the table's values.
    """
    own_row = table.spec.physical or (table.spec.hash is None and table.rows_per_page == 1)
    if own_row and pa.types.is_integer(values.type):
        return np.asarray(values, np.int64)
    coded = values.dictionary_encode()
    if own_row:
        hashes: Ints = np.array([_text_hash(text) for text in coded.dictionary.to_pylist()], np.int64)
        return hashes[np.asarray(coded.indices, np.int64)]
    with engine.scope():
        wanted = None if whole else engine.from_arrow(pa.table({"value": coded.dictionary}))
        found = engine.collect(
            table.vocabulary if wanted is None else table.vocabulary.join(wanted, on="value")
        )
    codes = np.asarray(pc.index_in(found["value"], coded.dictionary), np.int64)
    rows: Ints = np.asarray(found["row"], np.int64)
    if table.periods == 1:
        return rows[np.argsort(codes)][np.asarray(coded.indices, np.int64)]
    codes = codes * table.periods + np.asarray(found["period"])
    order = np.argsort(codes)
    return rows[order][
        np.searchsorted(codes[order], np.asarray(coded.indices, np.int64) * table.periods + period)
    ]
