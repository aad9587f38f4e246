"""The engine for clusters. It joins the user's session or master, and else runs locally on loopback."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem
from auditor.tables.layout import Layout, open_text
from auditor.traces.engines import DISK_FULL, OUT_OF_MEMORY

if TYPE_CHECKING:
    from auditor.traces.engines import Columns, Frame, Function

FUNCTIONS: dict[Function, str] = {
    "each": "transform({0}, x -> {1})",
    "list": "array({0})",
    "placed": "named_struct('place', {0}, 'entry', {1})",
    "split": r"split({0}, '\Q' || {1} || '\E')",
    "utf8": "cast({0} AS string)",
    "micros": "unix_micros(cast({0} AS timestamp))",
    "iso_time": "unix_micros(try_cast({0} AS timestamp))",
    "iso_time_with_zone": "unix_micros(try_cast({0} AS timestamp))",
}
PATTERN = dict(zip("YymdbBHIMSfpz", "yyyy yy M d MMM MMMM H h m s SSSSSS a XX".split(), strict=True))  # noqa: SIM905
# What the results depend on. A session of the user's gets its own values back afterwards.
SESSION = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
}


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

    def compute(self, frame: Frame, columns: Columns) -> Frame:
        kept = {name: f"`{name}`" for name in frame.columns}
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
            short, touching = (
                PATTERN[match[1]],
                "%" in (match[2], pattern[match.start() - 2 : match.start() - 1]),
            )
            return short * 2 if touching and short in "MdHhms" else short

        java = re.sub("%(.)(?=(.?))", letters, pattern).replace("T", "'T'")
        return f'unix_micros(try_to_timestamp({text}, "{java}"))'

    def read_parquet(self, files: Sequence[Path], columns: Columns) -> Frame:
        import pyarrow.parquet as pq

        with _translating_errors(self.folder):
            lines = self._session.read.parquet(*_escaped_paths(files))
        # Spark has no nanoseconds, and reads them as plain numbers.
        nanos = [
            field.name for field in pq.read_schema(files[0]) if str(field.type).startswith("timestamp[ns")
        ]
        cells = {
            new: f"timestamp_micros(div({_quoted(old)}, 1000))"
            if old in nanos and dict(lines.dtypes)[old] == "bigint"
            else _quoted(old)
            for new, old in columns.items()
        }
        return _frame(lines.selectExpr(*_select(cells)))

    def read_delimited(self, files: Sequence[Path], layout: Layout) -> Frame:
        from pyspark.sql import functions as f

        # Spark cannot skip lines, but can drop those that equal a title or the header.
        above = {""}
        for path in files:
            with open_text(path) as file:
                above |= {line.rstrip("\r\n") for line in islice(file, layout.skip)}
        lines = self._session.read.text(_escaped_paths(files)).filter(~f.col("value").isin(*above))
        schema = ", ".join(f"c{number} string" for number in range(len(layout.columns)))
        options = {
            "sep": layout.delimiter,
            "escape": '"',
            "mode": "FAILFAST",
            "ignoreLeadingWhiteSpace": "true",
        }
        # As a generator the parser runs once for each line, not once for each use of a cell.
        return _frame(lines.select(f.inline(f.array(f.from_csv("value", schema, options)))))

    def read_json(self, files: Sequence[Path], columns: Columns, lists: frozenset[str]) -> Frame:
        types = {
            _quoted(field): "array<string>" if field in lists else "string" for field in columns.values()
        }
        reader = self._session.read.schema(", ".join(f"{field} {kind}" for field, kind in types.items()))
        lines = reader.json(_escaped_paths(files), mode="FAILFAST")
        return _frame(lines.selectExpr(*_select({new: _quoted(old) for new, old in columns.items()})))


@contextmanager
def open_spark(memory_limit: int) -> Iterator[_SparkEngine]:
    """Join the user's session, or start a local one that stops on exit."""
    # Frames cross as Arrow, never as pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with TemporaryDirectory(prefix="auditor-") as name, _session(Path(name), memory_limit) as session:
        before = {key: session.conf.get(key) for key in SESSION}
        engine = _SparkEngine(session, Path(name))
        try:
            for key, value in SESSION.items():
                session.conf.set(key, value)
            with _translating_errors(engine.folder), engine.scope():
                yield engine
        finally:
            for key, value in before.items():
                session.conf.set(key, value)


@contextmanager
def _session(folder: Path, memory_limit: int) -> Iterator[Any]:
    try:
        from pyspark import SparkContext
        from pyspark.errors import PySparkRuntimeError
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError(Problem("the Spark engine needs the extra spark: pip install pyspark")) from None
    # The active session is per thread. `active()` also finds the one that another thread started.
    joined = None
    with suppress(PySparkRuntimeError):
        joined = SparkSession.active()
    if joined or SparkContext._active_spark_context:
        yield joined or SparkSession.builder.getOrCreate()
        return
    config = {
        "spark.app.name": "privacy-auditor",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",  # its log quotes lines of the data
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.memory": f"{max(memory_limit >> 20, 512)}m",
    }
    # spark-submit, or the user's arguments for it, name a master of their own.
    if not any(
        os.environ.get(name) for name in ("PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS", "SPARK_REMOTE")
    ):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        config |= {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.local.dir": str(folder),
            "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        }
    try:
        session = SparkSession.builder.config(map=config).getOrCreate()
    except PySparkRuntimeError:
        raise InputError(Problem("Spark did not start; it needs Java 17 or later")) from None
    try:
        yield session
    finally:
        session.stop()


def _frame(native: Any) -> Frame:
    frame: Frame = nw.from_native(native)
    return frame


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _select(columns: Columns) -> list[str]:
    return [f"{sql} AS {_quoted(name)}" for name, sql in columns.items()]


def _escaped_paths(files: Sequence[Path]) -> list[str]:
    return ["file://" + re.sub(r"([][{}*?\\])", r"\\\1", path.absolute().as_posix()) for path in files]


@contextmanager
def _translating_errors(folder: Path) -> Iterator[None]:
    """Turn Spark's errors into problems. They quote the data, so only their kind is kept."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        causes = {
            "No space left": DISK_FULL.format(folder.parent),
            "OutOfMemoryError|maxResultSize": OUT_OF_MEMORY,
            "MALFORMED_RECORD|MALFORMED_CSV": "a line differs in form from the others; is a file cut off?",
            "FAILED_READ_FILE|EOFException": "a file is damaged or cut off, or the executors cannot reach it",
        }
        if cause := next((cause for sign, cause in causes.items() if re.search(sign, str(error))), None):
            raise InputError(Problem(cause)) from None
        raise
