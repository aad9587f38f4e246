"""The little that differs between DuckDB and Spark. All else is written once, in Narwhals."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import narwhals as nw
import pyarrow as pa

from auditor.core.kinds import Settings
from auditor.tables.layout import Layout
from auditor.traces.engines.memory import default_memory_limit, prepare_address_space

Frame: TypeAlias = nw.LazyFrame[Any]

DISK_FULL = "the disk of {} is full; set TMPDIR to a folder with more room"
OUT_OF_MEMORY = (
    "the audit ran out of memory; raise --memory-limit, or the limit of its container or `ulimit -v`"
)

HASHES = 2**60
"""The number of values that `seeded_hash` gives."""

Columns = Mapping[str, str]
"""New names, each with the column or expression that it stands for."""

Function = Literal[
    "each",  # (list, expression in x): the expression for each entry
    "list",  # (entries, with commas)
    "placed",  # (place, entry): a pair with fields of those names
    "split",  # (text, separator)
    "utf8",  # (bytes)
    "try_utf8",  # (bytes): text, or null
    "micros",  # (date or timestamp)
    "iso_time",  # (text): microseconds, or null
    "iso_time_with_zone",
]


class Engine(Protocol):
    """A query engine for lazy frames.

    Expressions are in Spark's SQL, with names in backticks. Users' text enters through `literal` alone.
    """

    folder: Path
    """A private folder that is removed at the end."""

    def from_arrow(self, table: pa.Table) -> Frame:
        """Return a frame of an in-memory table."""

    def collect(self, frame: Frame) -> pa.Table:
        """Compute an aggregate or a bounded sample. Rows come in any order unless the frame is sorted."""

    def cache(self, frame: Frame, *, large: bool = False) -> Frame:
        """Compute the frame once. A `large` one is kept compressed on disk."""

    def scope(self) -> AbstractContextManager[None]:
        """Free on exit what was cached inside. Frames made from those caches must not outlive it."""

    def compute(self, frame: Frame, columns: Columns, *, keep: Sequence[str] | None = None) -> Frame:
        """Add or replace columns. Beside common SQL there are the functions of `duck.MACROS`.

        `keep` names the only other columns to keep. Unlike Narwhals' `select`, it is quick for thousands.
        """

    def aggregate(self, frame: Frame, by: Sequence[str], columns: Columns) -> Frame:
        """Group by some columns, or by none, and compute SQL aggregates."""

    def explode(self, frame: Frame, column: str) -> Frame:
        """Give each entry of a list a row, with its `age`: 0 for the last. An empty list gives a null."""

    def call(self, function: Function, *arguments: str) -> str:
        """Return SQL for a function that the engines spell differently."""

    def parse_time(self, text: str, pattern: str) -> str:
        """Return SQL for the microseconds of a date in this strptime pattern; null where it does not fit."""

    def read_parquet(self, files: Sequence[Path], columns: Columns) -> Frame:
        """Scan some columns of Parquet files that share a schema."""

    def read_delimited(self, files: Sequence[Path], layout: Layout, columns: Columns) -> Frame:
        """Scan the columns c0, c1 and so on as text, of files that `count_plain_rows` has accepted."""

    def read_json(self, files: Sequence[Path], columns: Columns, lists: frozenset[str]) -> Frame:
        """Scan fields of JSON Lines as text, or as lists of text."""


def open_engine(settings: Settings) -> AbstractContextManager[Engine]:
    """Start the engine that the settings name. Its temporary files are removed on exit."""
    prepare_address_space()
    memory_limit = settings.memory_limit or default_memory_limit()
    if settings.engine == "spark":
        from auditor.traces.engines.spark import open_spark

        return open_spark(memory_limit)
    from auditor.traces.engines.duck import open_duckdb

    return open_duckdb(memory_limit)


def only_line(engine: Engine, frame: Frame) -> dict[str, Any]:
    """Compute an aggregate over a whole frame, and return its one row."""
    line: dict[str, Any] = engine.collect(frame).to_pylist()[0]
    return line


def count_lines(engine: Engine, frame: Frame) -> int:
    """Count a frame's rows."""
    return int(only_line(engine, engine.aggregate(frame, [], {"lines": "count(*)"}))["lines"])


def distinct(engine: Engine, frame: Frame, columns: Sequence[str]) -> Frame:
    """Return the distinct rows of some columns. Narwhals' `unique` numbers all rows, which is slower."""
    return engine.aggregate(frame, columns, {"rows": "count(*)"}).drop("rows")


def seeded_hash(engine: Engine, frame: Frame, column: str, seed: int, name: str = "hash") -> Frame:
    """Add the first 60 bits of md5('seed:value'): the same on both engines, and for 7 and '7'."""
    return engine.compute(frame, {name: hash_of(f"'{seed:d}:' || cast(`{column}` AS string)")})


def hash_of(text: str) -> str:
    """Return SQL for the first 60 bits of a text's MD5 digest."""
    return f"cast(conv(substr(md5({text}), 1, 15), 16, 10) AS bigint)"


def floor_div(number: str, divisor: int) -> str:
    """Return SQL for exact division that rounds down; Narwhals' `//` goes through floats on Spark."""
    return f"div({number} - pmod({number}, {divisor:d}), {divisor:d})"


def literal(engine: Engine, text: str) -> str:
    """Return SQL for any text. In hexadecimal it needs no escaping, which differs between engines."""
    return engine.call("utf8", f"unhex('{text.encode().hex()}')")
