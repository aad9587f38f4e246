"""The engine for clusters: Spark, made to read and compute as DuckDB does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem
from auditor.tables.layout import Layout
from auditor.tables.text import Text
from auditor.traces.engines import DISK_FULL, OUT_OF_MEMORY, Columns, Frame, Function
from auditor.traces.engines.spark_session import open_session

FUNCTIONS: dict[Function, str] = {
    "each": "transform({0}, x -> {1})",
    "list": "array({0})",
    "placed": "named_struct('place', {0}, 'entry', {1})",
    "split": r"split({0}, '\Q' || {1} || '\E')",
    "utf8": "cast({0} AS string)",
    "try_utf8": "try_validate_utf8(cast({0} AS string))",
    "micros": "unix_micros(cast({0} AS timestamp))",
    "iso_time": "unix_micros(try_cast({0} AS timestamp))",
    "iso_time_with_zone": "unix_micros(try_cast({0} AS timestamp))",
}
PATTERN = dict(zip("YymdbBHIMSfpz", "yyyy yy M d MMM MMMM H h m s SSSSSS a [XXX][X]".split(), strict=True))  # noqa: SIM905
CENTURY, YEAR_1969 = 36_525 * 86_400 * 10**6, -365 * 86_400 * 10**6
"""In microseconds."""


class _SparkEngine:
    """The `Engine` protocol on one Spark session."""

    def __init__(self, session: Any, folder: Path) -> None:
        self.folder = folder
        self._session = session
        self._cached: list[Any] = []

    def from_arrow(self, table: pa.Table) -> Frame:
        return _frame(self._session.createDataFrame(table))

    def collect(self, frame: Frame) -> pa.Table:
        with _translating_errors(self.folder):
            return frame.to_native().toArrow()

    def cache(self, frame: Frame, *, large: bool = False) -> Frame:
        # Unlike `persist`, a checkpoint cuts the plan, whose analysis would come to cost more than the work.
        with _translating_errors(self.folder):
            self._cached.append(frame.to_native().localCheckpoint(eager=True))
        return _frame(self._cached[-1])

    @contextmanager
    def scope(self) -> Iterator[None]:
        first = len(self._cached)
        try:
            yield
        finally:
            while len(self._cached) > first:
                # `unpersist` of the frame does not reach a checkpoint. Spark Connect frees it by itself.
                if handle := vars(self._cached.pop()).get("_jdf"):
                    handle.logicalPlan().rdd().unpersist(False)

    def compute(self, frame: Frame, columns: Columns, *, keep: Sequence[str] | None = None) -> Frame:
        kept = {name: f"`{name}`" for name in (frame.columns if keep is None else keep)}
        return _frame(frame.to_native().selectExpr(*_select({**kept, **columns})))

    def aggregate(self, frame: Frame, by: Sequence[str], columns: Columns) -> Frame:
        from pyspark.sql.functions import expr

        return _frame(frame.to_native().groupBy(*by).agg(*map(expr, _select(columns))))

    def explode(self, frame: Frame, column: str) -> Frame:
        others = [f"`{name}`" for name in frame.columns if name != column]
        entries = frame.to_native().selectExpr(
            *others, f"posexplode_outer(reverse(`{column}`)) AS (age, `{column}`)"
        )
        return self.compute(_frame(entries), {"age": "cast(coalesce(age, 0) AS bigint)"})

    def call(self, function: Function, *arguments: str) -> str:
        return FUNCTIONS[function].format(*arguments)

    def parse_time(self, text: str, pattern: str) -> str:
        def letters(match: re.Match[str]) -> str:
            # A number that touches another field needs a fixed width.
            touching = match[2] == "%" or pattern[: match.start()][-2:-1] == "%"
            return PATTERN[match[1]] * (2 if touching and match[1] in "mdHIMS" else 1)

        java = re.sub("%(.)(?=(.?))", letters, pattern).replace("T", "'T'")
        micros = f'unix_micros(try_to_timestamp({text}, "{java}"))'
        # Spark puts every two-digit year in this century, while POSIX and DuckDB start at 1969.
        return f"(pmod({micros} - {YEAR_1969}, {CENTURY}) + {YEAR_1969})" if "%y" in pattern else micros

    def read_parquet(self, files: Sequence[Path], columns: Columns) -> Frame:
        import pyarrow.parquet as pq
        from pyspark.sql.pandas.types import from_arrow_schema

        # Stating the schema keeps Spark from failing on a type that it lacks, in this column or another.
        stored = pq.ParquetFile(
            files[0], arrow_extensions_enabled=True, coerce_int96_timestamp_unit="us"
        ).schema_arrow
        types, cells = {}, {}
        for new, old in columns.items():
            types[old], expression = _readable(stored.field(old).type)
            cells[new] = expression.format(_quoted(old))
        with _translating_errors(self.folder):
            schema = from_arrow_schema(pa.schema(types))
            lines = self._session.read.schema(schema).parquet(*self._paths(files))
        return _frame(lines.selectExpr(*_select(cells)))

    def read_delimited(self, files: Sequence[Path], layout: Layout, columns: Columns) -> Frame:
        from pyspark.sql import functions as f

        # Spark cannot skip a file's first line, but can drop those that equal a header.
        headers = {next(Text(path).blocks()).text.partition("\n")[0] for path in files if layout.skip}
        lines = self._session.read.text(self._paths(files)).filter(~f.col("value").isin("", *headers))
        schema = ", ".join(f"c{number} string" for number in range(len(layout.columns)))
        options = {"sep": layout.delimiter, "escape": '"', "mode": "FAILFAST"}
        # As a generator the parser runs once for each line, not once for each use of a cell.
        cells = lines.select(f.inline(f.array(f.from_csv("value", schema, options))))
        return _frame(cells.selectExpr(*_select(columns)))

    def read_json(self, files: Sequence[Path], columns: Columns, lists: frozenset[str]) -> Frame:
        types = {
            _quoted(field): "array<string>" if field in lists else "string" for field in columns.values()
        }
        reader = self._session.read.schema(", ".join(f"{field} {kind}" for field, kind in types.items()))
        lines = reader.json(self._paths(files), mode="FAILFAST")
        return _frame(lines.selectExpr(*_select({new: _quoted(old) for new, old in columns.items()})))

    def _paths(self, files: Sequence[Path]) -> list[str]:
        """Return URLs, through a link where Spark would skip a file for its name or fail on a colon."""
        paths = []
        for path in map(Path.absolute, files):
            if path.name.startswith(("_", ".")) or path.name.endswith("._COPYING_") or ":" in str(path):
                link = self.folder / (uuid4().hex + (".gz" if path.suffix == ".gz" else ""))
                link.symlink_to(path)
                path = link
            paths.append("file://" + re.sub(r"([][{}*?\\])", r"\\\1", path.as_posix()))
        return paths


@contextmanager
def open_spark(memory_limit: int) -> Iterator[_SparkEngine]:
    """Join the user's session, or start a local one that stops on exit."""
    with TemporaryDirectory(prefix="auditor-") as name, open_session(Path(name), memory_limit) as session:
        engine = _SparkEngine(session, Path(name))
        with _translating_errors(engine.folder), engine.scope():
            yield engine


def _frame(native: Any) -> Frame:
    frame: Frame = nw.from_native(native)
    return frame


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _select(columns: Columns) -> list[str]:
    return [f"{sql} AS {_quoted(name)}" for name, sql in columns.items()]


def _readable(stored: pa.DataType) -> tuple[pa.DataType, str]:
    """Return the type under which Spark reads a Parquet column, and SQL that gives DuckDB's value of it."""
    if pa.types.is_dictionary(stored):
        return _readable(stored.value_type)
    if pa.types.is_list(stored) or pa.types.is_large_list(stored) or pa.types.is_fixed_size_list(stored):
        entry, expression = _readable(stored.value_type)
        return pa.list_(
            entry
        ), "{0}" if expression == "{0}" else f"transform({{0}}, x -> {expression.format('x')})"
    if stored == pa.uuid():
        return (
            pa.binary(),
            "regexp_replace(lower(hex({0})), '(.{{8}})(.{{4}})(.{{4}})(.{{4}})', '$1-$2-$3-$4-')",
        )
    if pa.types.is_timestamp(stored) and stored.unit == "ns":
        return pa.int64(), "timestamp_micros(div({0}, 1000))"
    if pa.types.is_unsigned_integer(stored):
        return {8: pa.int16(), 16: pa.int32(), 32: pa.int64()}.get(stored.bit_width, pa.decimal128(20)), "{0}"
    return pa.binary() if pa.types.is_fixed_size_binary(stored) else stored, "{0}"


@contextmanager
def _translating_errors(folder: Path) -> Iterator[None]:
    """Turn Spark's errors into problems. They quote the data, so only their kind is kept."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        causes = {
            "UNSUPPORTED_DATA_TYPE|PARQUET_.*TYPE_": "Spark cannot read a column's type; use DuckDB",
            "No space left": DISK_FULL.format(folder.parent),
            "OutOfMemoryError|maxResultSize": OUT_OF_MEMORY,
            "MALFORMED_RECORD|MALFORMED_CSV": "a line differs in form from the others; is a file cut off?",
            "FAILED_READ_FILE|EOFException": "a file is damaged, or the executors cannot reach it or TMPDIR",
        }
        if cause := next((cause for sign, cause in causes.items() if re.search(sign, str(error))), None):
            raise InputError(Problem(cause)) from None
        raise
