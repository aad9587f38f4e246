"""One side of a comparison, in a process of its own. Prints its figures and its time without imports."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import narwhals as nw
import pyarrow.parquet as pq

from auditor.core.kinds import Settings
from auditor.targets import read_target
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.attacks.sensitive_attribute.ambiguity import ambiguities
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from benchmarks.peers import Figures, thrice, with_pandas, with_pycanon
from benchmarks.synthetic import SENSITIVE


def three_measures(target: TraceTarget) -> Figures:
    with load(target, Settings()) as trace:
        (buckets,), (links, _) = (
            attack.run(trace, Settings()) for attack in (IDENTIFICATION, REIDENTIFICATION)
        )
        accesses = trace.dynamic["table0"].accesses.with_columns(table=nw.lit(0))
        (rows,) = ambiguities(trace.engine, accesses, trace.groups[SENSITIVE[0]], [False])
    figures = {name: metric.value or 0 for name, metric in (buckets.metrics | rows.metrics()).items()}
    for name, f1 in {"f1": links.metrics["f1"], "timing": links.baseline["f1"]}.items():
        figures |= {name: f1.value or 0, f"{name}_low": f1.low or 0, f"{name}_high": f1.high or 1}
    return figures


def smallest_bucket(profiles: Path) -> Figures:
    started = time.perf_counter()
    tables = {name: {"role": "static"} for name in pq.read_schema(profiles).names if name != "user"}
    target = TraceTarget(kind="trace", trace=profiles, user="user", tables=tables)
    with load(target, Settings()) as trace:
        identify = partial(IDENTIFICATION.run, trace, Settings(brief=True))
        return thrice(lambda: identify()[0].metrics["min_k"].value or 0, started)


def sort(trace: Path, memory_limit: str) -> Figures:
    """Into a Parquet file, as the result need not fit into memory."""
    with TemporaryDirectory() as folder:
        config = {"memory_limit": memory_limit, "temp_directory": folder, "preserve_insertion_order": "false"}
        with duckdb.connect(config={**config}) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.read_parquet(str(trace)).order("user, time").to_parquet(f"{folder}/sorted.parquet")
    return {}


def _prepared(side: str, path: Path, more: list[str]) -> Callable[[], Figures]:
    match side:
        case "measures":
            return partial(three_measures, read_target(path, []).spec)
        case "pandas":
            return partial(with_pandas, path, int(more[0]), SENSITIVE[0])
        case "bucket":
            return partial(smallest_bucket, path)
        case "pycanon":
            return partial(with_pycanon, path, import_module("pycanon.anonymity").k_anonymity)
    return partial(sort, path, more[0])


if __name__ == "__main__":
    run = _prepared(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
    begun = time.perf_counter()
    print(json.dumps(run() | {"seconds": time.perf_counter() - begun}))
