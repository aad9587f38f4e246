"""The embedded engine: DuckDB, without extensions or network, spilling into a private folder."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import narwhals as nw
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.errors import InputError, Problem
from auditor.tables.layout import Layout
from auditor.traces.engines import DISK_FULL, OUT_OF_MEMORY, Columns, Frame, Function

SMALL_TABLE = 100
BYTES_PER_THREAD = 200_000_000
"""Each thread holds buffers that cannot spill, so many cores and little memory would fail."""

# Spark's functions that DuckDB lacks, as far as this package uses them.
MACROS = {
    "pmod(a, n)": "(a % n + n) % n",
    "div(a, n)": "a // n",
    "shiftleft(a, n)": "a << n",
    "conv(digits, _from, _to)": "try_cast('0x' || digits AS ubigint)",
    "rlike(text, pattern)": "regexp_matches(text, pattern)",
    "array_size(items)": "len(items)",
    "array_compact(items)": "list_filter(items, lambda x: x IS NOT NULL)",
    "array_min(items)": "list_min(items)",
    "array_max(items)": "list_max(items)",
    "array_join(items, glue)": "list_aggregate(items, 'string_agg', glue)",
}
FUNCTIONS: dict[Function, str] = {
    "each": "list_transform({0}, lambda x: {1})",
    "list": "[{0}]",
    "placed": "{{'place': {0}, 'entry': {1}}}",
    "split": "string_split({0}, {1})",
    "utf8": "decode({0})",
    "try_utf8": "try(decode({0}))",
    "micros": "epoch_us({0})",
    "iso_time": "epoch_us(try_cast({0} AS timestamp))",
    "iso_time_with_zone": "epoch_us(try_cast({0} AS timestamptz))",
}

FILE_FAULTS = {
    "JSON": "expected one JSON object on each line, with the same kinds of fields; is the file cut off?",
    "CSV (Error|Parser)": "a file changed while it was read",
    "(?i)gzip|parquet|thrift|snappy|zstd|utf-?8": "a file is damaged or cut off",
}


class _DuckEngine:
    """The `Engine` protocol on one DuckDB connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.folder = folder
        self._connection = connection
        self._names = (f"cache_{number}" for number in count())
        self._cached: list[str] = []

    def from_arrow(self, table: pa.Table) -> Frame:
        frame: Frame = nw.from_native(self._connection.from_arrow(table))
        # As a table of its own it has statistics, by which the smaller side of a join is chosen.
        return self.cache(frame) if len(table) > SMALL_TABLE else frame

    def collect(self, frame: Frame) -> pa.Table:
        with _translating_errors(self.folder):
            return frame.to_native().to_arrow_table()

    def cache(self, frame: Frame, *, large: bool = False) -> Frame:
        name = next(self._names)
        self._cached.append(name)
        with _translating_errors(self.folder):
            if large:
                frame.to_native().to_parquet(str(self.folder / name))
                return nw.from_native(self._connection.read_parquet(_escaped_paths([self.folder / name])))
            frame.to_native().to_table(name)
        return nw.from_native(self._connection.table(name))

    @contextmanager
    def scope(self) -> Iterator[None]:
        first = len(self._cached)
        yield
        while len(self._cached) > first:
            name = self._cached.pop()
            self._connection.execute(f"DROP TABLE IF EXISTS {name}")
            (self.folder / name).unlink(missing_ok=True)

    def compute(self, frame: Frame, columns: Columns, *, keep: Sequence[str] | None = None) -> Frame:
        if not columns and keep is None:  # each step makes DuckDB plan all those before it again
            return frame
        kept = {name: f"`{name}`" for name in (frame.columns if keep is None else keep)}
        lines: duckdb.DuckDBPyRelation = frame.to_native()
        return nw.from_native(lines.project(_select({**kept, **columns})))

    def aggregate(self, frame: Frame, by: Sequence[str], columns: Columns) -> Frame:
        selected = _select({**{name: f"`{name}`" for name in by}, **columns})
        lines: duckdb.DuckDBPyRelation = frame.to_native()
        return nw.from_native(lines.aggregate(selected, ", ".join(map(_quoted, by))))

    def explode(self, frame: Frame, column: str) -> Frame:
        items = f"CASE WHEN len(`{column}`) > 0 THEN `{column}` ELSE [NULL] END"
        ages = f"range(greatest(len(`{column}`), 1) - 1, -1, -1)"
        return self.compute(frame, {column: f"unnest({items})", "age": f"unnest({ages})"})

    def call(self, function: Function, *arguments: str) -> str:
        return FUNCTIONS[function].format(*arguments)

    def parse_time(self, text: str, pattern: str) -> str:
        return f"epoch_us(try_strptime({text}, '{pattern}'))"

    def read_parquet(self, files: Sequence[Path], columns: Columns) -> Frame:
        # Parquet's statistics leave NaN out, and without `can_have_nan` DuckDB concludes that there is none.
        paths = ", ".join("'" + path.replace("'", "''") + "'" for path in _escaped_paths(files))
        scan = f"FROM read_parquet([{paths}], hive_partitioning = false, can_have_nan = true)"
        with _translating_errors(self.folder):
            lines = self._connection.sql(scan)
        # DuckDB renames columns that differ only in case.
        own = dict(zip(pq.read_schema(files[0]).names, lines.columns, strict=True))
        return _renamed(lines, {new: own[old] for new, old in columns.items()})

    def read_delimited(self, files: Sequence[Path], layout: Layout, columns: Columns) -> Frame:
        with _translating_errors(self.folder):
            lines = self._connection.read_csv(
                _escaped_paths(files),
                auto_detect=False,
                header=False,
                skiprows=layout.skip,
                sep=layout.delimiter,
                quotechar='"',
                escapechar='"',
                columns={f"c{number}": "VARCHAR" for number in range(len(layout.columns))},
                hive_partitioning=False,
            )
        return _renamed(lines, columns)

    def read_json(self, files: Sequence[Path], columns: Columns, lists: frozenset[str]) -> Frame:
        types = {field: "VARCHAR[]" if field in lists else "VARCHAR" for field in columns.values()}
        with _translating_errors(self.folder):
            lines = self._connection.read_json(
                _escaped_paths(files), columns=types, format="newline_delimited", hive_partitioning=False
            )
        return _renamed(lines, columns)


@contextmanager
def open_duckdb(memory_limit: int) -> Iterator[_DuckEngine]:
    """Open an in-memory database that spills into a private folder."""
    with TemporaryDirectory(prefix="auditor-") as name, _translating_errors(Path(name)):
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "allow_persistent_secrets": False,
            "temp_directory": str(Path(name, "spill")),
            "memory_limit": f"{memory_limit}B",
            "preserve_insertion_order": False,
            "perfect_ht_threshold": 18,  # bits: buckets of a few static tables are counted in a plain array
        }
        with duckdb.connect(config=config) as connection:
            macros = "".join(f"CREATE MACRO {head} AS {body};" for head, body in MACROS.items())
            connection.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; {macros}")
            threads = f"least(current_setting('threads'), {max(memory_limit // BYTES_PER_THREAD, 1)})"
            connection.execute(f"SET threads = {threads}")
            yield _DuckEngine(connection, Path(name))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _select(columns: Columns) -> str:
    return ", ".join(f"{sql.replace('`', chr(34))} AS {_quoted(name)}" for name, sql in columns.items())


def _renamed(lines: duckdb.DuckDBPyRelation, columns: Columns) -> Frame:
    return nw.from_native(
        lines.project(", ".join(f"{_quoted(old)} AS {new}" for new, old in columns.items()))
    )


def _escaped_paths(files: Sequence[Path]) -> list[str]:
    return [glob.escape(str(path.absolute())) for path in files]


@contextmanager
def _translating_errors(folder: Path) -> Iterator[None]:
    """Turn DuckDB's errors into problems. They quote the data, so only their file and kind are kept."""
    try:
        yield
    except (duckdb.Error, RuntimeError, MemoryError) as error:
        if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if problem := _problem(error, folder):
            raise InputError(problem) from None
        raise


def _problem(error: Exception, folder: Path) -> Problem | None:
    text = str(error)
    if re.search("No space left|max_temp_directory_size|quota exceeded|File too large", text):
        return Problem(DISK_FULL.format(folder.parent))
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
        return Problem(OUT_OF_MEMORY)
    if not isinstance(error, duckdb.Error) or isinstance(
        error, duckdb.BinderException | duckdb.ParserException
    ):
        return None
    named = re.search(r"""^\s*file = (.+)$|[fF]ile:? ["'](.+?)["']""", text, re.MULTILINE)
    file = Path(named[1] or named[2]) if named else None
    cause = next((cause for sign, cause in FILE_FAULTS.items() if re.search(sign, text)), None)
    return Problem(cause, file if file and folder not in file.parents else None) if cause else None
