"""Spark gives what DuckDB gives. One session serves all tests, as its start is slow."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from auditor import audit
from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.traces.engines import floor_div, open_engine, seeded_hash
from auditor.traces.io.lines import Field, read_lines
from auditor.traces.io.people import _count_if_distinct
from auditor.traces.io.sources import open_source
from auditor.traces.io.staging import Request
from auditor.traces.table_spec import TableSpec
from auditor.traces.target import ReadSpec
from tests.traces.builders import target_in
from tests.traces.layouts import TARGET, WRITERS, events, seen

pytest.importorskip("pyspark")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java"),
    pytest.mark.xdist_group("spark"),
]


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        # On a few lines, compiling costs more than it saves.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -Dspark.sql.codegen.wholeStage=false")
        with open_engine(Settings(engine="spark", memory_limit=2**30)) as engine:
            yield engine


def test_a_whole_audit_has_the_same_findings(spark, tmp_path):
    rng = np.random.default_rng(0)
    users = rng.integers(80, size=1500)
    columns = {"user": users, "time": rng.integers(3000, size=1500), "age": users % 2}
    columns["item"] = rng.zipf(1.5, size=1500) % 30 + 15 * (users % 2)
    pd.DataFrame(columns).to_parquet(tmp_path / "trace.parquet")
    tables = {"item": {"role": "dynamic", "hash": {"scheme": "shift", "size": 53, "key": 9}}}
    target = target_in(tmp_path, {**TARGET, "tables": {**tables, "age": {"role": "static"}}})
    on_duckdb, on_spark = (audit(target, engine=name, mitigations=False) for name in ("duckdb", "spark"))
    assert on_spark.targets == on_duckdb.targets
    assert all(finding.metrics for finding in on_spark.targets[0].findings if finding.applies)


def test_an_audit_from_a_worker_thread_leaves_the_session_running(spark):
    def enter_and_leave():
        with open_engine(Settings(engine="spark")):
            pass

    with ThreadPoolExecutor(1) as pool:
        pool.submit(enter_and_leave).result()
    assert spark.collect(spark.from_arrow(pa.table({"a": [1]}))).to_pydict() == {"a": [1]}


def test_hashes_and_division_are_exact(spark):
    numbers = [-7, 2**62 + 1]
    digests = [int(hashlib.md5(f"3:{number}".encode()).hexdigest()[:15], 16) for number in numbers]
    with open_engine(Settings()) as duckdb:
        for engine in (duckdb, spark):
            frame = seeded_hash(engine, engine.from_arrow(pa.table({"user": numbers})), "user", 3)
            found = engine.collect(engine.compute(frame, {"third": floor_div("`user`", 3)}).sort("user"))
            assert found.to_pydict() == {"user": numbers, "hash": digests, "third": [n // 3 for n in numbers]}


def parsed(engine, files, columns):
    """Return the sorted rows of some columns, as the target's fields of the same names are read."""
    fields = {name: Field((name,), (), TableSpec(role="dynamic")) for name in columns}
    frame = read_lines(open_source(engine, files, Request(ReadSpec(), columns)), fields)
    return sorted(map(repr, engine.collect(frame).to_pylist()))


def test_files_as_people_save_them(spark, tmp_path):
    names = [name for name in WRITERS if name not in ("folder", "long.csv")]
    for name in names:
        WRITERS[name](events(), tmp_path / name)
    files, columns = [tmp_path / name for name in names], ["user", "item"]
    with open_engine(Settings()) as duckdb:
        clean = parsed(duckdb, [tmp_path / "plain.csv"], columns)
        assert parsed(spark, files, columns) == parsed(duckdb, files, columns) == sorted(clean * len(files))


@pytest.mark.parametrize(
    "times",
    [
        ["12/31/99", "1/13/68", "5/25/17 4:13 PM", "5/25/17 12:13:01 am"],
        [
            "2017-05-02T18:13+02:00",
            "2017-05-02 18:13:00-0530",
            "2017-05-02 18:13:00 +02",
            "2017-05-02 18:13:00 UTC",
        ],
    ],
)
def test_times(times, spark, tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["time,item", *(f"{time},1" for time in times)]))
    with open_engine(Settings()) as duckdb:
        assert parsed(spark, [tmp_path / "a.csv"], ["time"]) == parsed(duckdb, [tmp_path / "a.csv"], ["time"])


def test_a_stated_offset_in_any_form(spark):
    times = spark.from_arrow(
        pa.table({"t": ["1970-01-01 02:00+02", "1970-01-01 02:00+02:00", "1970-01-01 02:00+0200"]})
    )
    found = spark.collect(spark.compute(times, {"t": spark.parse_time("t", "%Y-%m-%d %H:%M%z")}))
    assert found["t"].to_pylist() == [0, 0, 0]


@pytest.mark.parametrize("int96", [False, True])
def test_types_of_parquet(int96, spark, tmp_path):
    ids = [bytes(range(16)), b"\xff" * 16]
    columns = {
        "uuid": pa.array(ids, pa.uuid()),
        "fixed": pa.array(ids, pa.binary(16)),
        "bytes": [[b"PAD", b"\xff"], []],
        "large": pa.array([1, 2**64 - 1], pa.uint64()),
        "coded": pa.array(["a", None]).dictionary_encode(),
        "time": pa.array([10**18, None], pa.timestamp("ns")),
    }
    columns = {name: columns[name] for name in (["time"] if int96 else columns)}
    files = [tmp_path / "_a.parquet"]
    pq.write_table(pa.table(columns), files[0], use_deprecated_int96_timestamps=int96)
    with open_engine(Settings()) as duckdb:
        assert parsed(spark, files, list(columns)) == parsed(duckdb, files, list(columns))


@pytest.mark.parametrize(
    ("users", "distinct"), [([-33, -1, 31, 2**62], True), ([-1, 5, -1], False), ([1, None], False)]
)
def test_a_table_of_users_is_known_on_both_engines(users, distinct, spark):
    with open_engine(Settings()) as duckdb:
        for engine in (duckdb, spark):
            found = _count_if_distinct(engine, engine.from_arrow(pa.table({"user": users})))
            assert found == len(users) * distinct


def test_accesses_with_a_position_and_no_user(spark, tmp_path):
    (tmp_path / "a.csv").write_text(
        "query,table,row,position\n1,item,4,10\n1,item,9,9\n2,item,4,0\n2,x,1,0\n"
    )
    target = {"tables": {"item": {"role": "dynamic"}}}
    assert seen(tmp_path, "a.csv", target, "spark") == seen(tmp_path, "a.csv", target)


def test_lists(spark, tmp_path):
    columns = {"user": [1, 1, 2], "time": ["2020-01-01", "2020-01-02T01:00+01:00", "2020-01-03 10:00:00.5"]}
    columns |= {"item": [[0, 9, 4], [9, 4, 5], []], "tags": ["ff.0a", None, "0a"]}
    pd.DataFrame(columns).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    tags = {"role": "static", "separator": ".", "parse": "hex"}
    target = {
        "user": "user",
        "time": "time",
        "tables": {"item": {"role": "dynamic", "padding": 0}, "tags": tags},
    }
    assert seen(tmp_path, "a.jsonl", target, "spark") == seen(tmp_path, "a.jsonl", target)


def test_a_prior_a_lookup_and_an_action_in_two_spellings(spark, tmp_path):
    (tmp_path / "a.csv").write_text("user,time,item,action\n1,1,a,buy\n1,2,b,Buy.\n2,3,a,view\n")
    (tmp_path / "prior.csv").write_text("value;count\na;87,5 %\nb; 12,5\n")
    (tmp_path / "rows.csv").write_text("value,row\na,1.0\nb, 0\n")
    table = {"role": "dynamic", "prior": "prior.csv", "hash": {"scheme": "lookup", "file": "rows.csv"}}
    target = {**TARGET, "sensitive": [], "tables": {"item": table}, "history": {"when": {"action": "buy"}}}
    assert seen(tmp_path, "a.csv", target, "spark") == seen(tmp_path, "a.csv", target)


def test_a_cut_off_file_is_refused_without_quoting_it(spark, tmp_path):
    (tmp_path / "a.csv").write_text(events().to_csv(index=False) + "private,1")
    with pytest.raises(InputError, match=r"a\.csv:62: .*cut off") as caught:
        seen(tmp_path, "a.csv", TARGET, "spark")
    assert "private,1" not in str(caught.value)
