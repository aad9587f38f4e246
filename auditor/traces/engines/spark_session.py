"""Joining the user's Spark session or master, and else running Spark locally on loopback."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from auditor.core.errors import InputError, Problem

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


@contextmanager
def open_session(folder: Path, memory_limit: int) -> Iterator[Any]:
    """Yield a session with the audit's settings. Only one that the audit started is stopped on exit."""
    # Frames cross as Arrow, never as pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with _session(folder, memory_limit) as session:
        before = {key: session.conf.get(key) for key in SESSION}
        try:
            for key, value in SESSION.items():
                session.conf.set(key, value)
            yield session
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
