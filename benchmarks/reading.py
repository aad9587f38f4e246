"""CPU seconds that reading synthetic files takes: python -m benchmarks.reading [csv] [limit] [tables]"""

import gzip
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd

from auditor import check
from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.tables.sheets import read_sheet
from auditor.traces.engines import open_engine
from auditor.traces.io.recorded import read_target
from auditor.traces.target import TraceTarget

EVENTS = 5_000_000
TIMES = {
    "ISO times": "timestamp '2024-03-01' + to_seconds(hash(i + 1) % 2400000)",
    "epoch times": "1709251200 + hash(i + 1) % 2400000",
}


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"{name}: {time.process_time() - started:.2f}", flush=True)


def csv(folder: Path) -> None:
    path, tables = folder / "events.csv", {name: {"role": "dynamic"} for name in ("item", "brand")}
    target = TraceTarget(kind="trace", trace=path, user="user", time="time", tables=tables)
    for name, times in TIMES.items():
        cells = f"hash(i) % 200000 AS user, {times} AS time, hash(i + 2) % 50000 AS item, i % 300 AS brand"
        duckdb.sql(f"SELECT {cells} FROM range({EVENTS}) AS events(i)").write_csv(str(path))
        for form in ("plain", "under a title"):
            with timed(f"{EVENTS:,} events, {name}, {form}"), open_engine(Settings()) as engine:
                read_target(engine, target)
            path.write_bytes(b"Events\n" + path.read_bytes())


def limit(folder: Path) -> None:
    rows = pd.DataFrame(np.random.default_rng(0).integers(10, size=(10_000, 103))).add_prefix("f")
    header, _, body = rows.to_csv(index=False).encode().partition(b"\n")
    (folder / "rows.csv.gz").write_bytes(gzip.compress(header + b"\n") + gzip.compress(body, 1) * 100)
    with timed("refusing a gzip of 103 million cells"), suppress(InputError):
        read_sheet(folder / "rows.csv.gz")


def tables(folder: Path) -> None:
    rng, path = np.random.default_rng(0), folder / "wide.csv"
    for count in (200, 2000):
        events = pd.DataFrame(rng.integers(30, size=(100, count))).add_prefix("t")
        specs = {name: {"role": "dynamic"} for name in events}
        events.copy().assign(user=rng.integers(20, size=100), time=range(100)).to_csv(path, index=False)
        with timed(f"check of {count:,} tables"):
            check({"kind": "trace", "trace": path, "user": "user", "time": "time", "tables": specs})


if __name__ == "__main__":
    for part in (csv, limit, tables):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with TemporaryDirectory() as name:
                part(Path(name))
