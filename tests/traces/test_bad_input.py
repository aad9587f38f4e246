import gzip
import re
import subprocess
import sys
import tempfile

import pytest

from auditor.core.documents import Document
from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from tests.traces.builders import loaded, target_in
from tests.traces.layouts import seen

TIMED = {"user": "user", "time": "time", "tables": {"item": {"role": "dynamic"}}}
GOOD = b"user,time,item\n" + b"".join(b"private%d,%d,%d\n" % (n, n, n * n) for n in range(9000))
JSON = b'{"user": "private", "time": 1, "item": 2}\n' * 6000
SHIFT = {"scheme": "shift", "size": 10}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "a.csv: the file is empty"),
        ("a.csv", b"user,time,item\n", "a.csv: the trace has no events"),
        ("a.csv", GOOD.partition(b"\n")[2], "a.csv:1: the file has no header"),
        ("a.csv", GOOD + b"private,1", r"a.csv:9002: expected 3 cells and found 2"),
        ("a.csv", GOOD + b"private,1,2,3\n", r"a.csv:9002: expected 3 cells and found 4"),
        ("a.csv", GOOD + b'private,1,"2', r"a.csv:9002: a quotation mark"),
        (
            "a.csv",
            GOOD + b"\xc3\xa9,1,2\n" * 9000 + b"private\xe9,1,2\n",
            r"a.csv:18002: .* another encoding",
        ),
        ("a.csv", GOOD + b"private,soon,2\n", r"a.csv:9002: time: 'time' must hold times of one form.*: 1\)"),
        ("a.csv", GOOD + b"private,1500000000000,2\n", "times of one form"),
        (
            "a.csv",
            b"user,time,table,row\nprivate,1,other,1E+12\nprivate,1,item,1\nprivate,1,item,1.23457E+11\n",
            "a.csv:4: tables.item: .*rounded",
        ),
        ("a.csv", GOOD + b"private,1,1.23457E+11\n", "rounded"),
        ("a.csv", GOOD + b'private,1,"[[1],[2]]"\n', "a.csv:9002: .*no nested lists"),
        ("a.csv", b"user,time,item\nprivate,24-03-01 01:47,1\nprivate,24-03-28 01:47,1\n", "year first"),
        ("a.jsonl", b'{"user": "private", "time": 1, "item": [[1], [2]]}', "no nested lists"),
        ("a.jsonl", b'{"user": "private", "time": 1, "item": {"a": 1}}', "no nested lists"),
        ("a.csv.gz", gzip.compress(GOOD)[:-3000], "a.csv.gz.*(cut off|ended before)"),
        ("a.csv.gz", gzip.compress(GOOD)[:-4], "a.csv.gz.*(cut off|ended before)"),
        ("a.parquet", GOOD, "not a Parquet file"),
        ("a.jsonl", GOOD, "a.jsonl:1: expected one JSON object"),
        ("a.jsonl", JSON + b'{"user": "private", "ti', "a.jsonl:6001: .*JSON object"),
        ("a.csv", b"user,time,item\nprivate,1,\n", "no value for 'item'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_and_not_quoted(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        seen(tmp_path, name, TIMED)
    assert "private" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("row", ["private{}@example.org,adult,south", "private{},age{},user{}"])
def test_profiles_without_a_header_are_not_quoted(row, tmp_path):
    (tmp_path / "a.csv").write_bytes(GOOD)
    (tmp_path / "p.csv").write_text("".join(row.format(n, n, n) + "\n" for n in range(9)))
    with pytest.raises(InputError, match="no header") as caught:
        seen(tmp_path, "a.csv", {**TIMED, "profiles": {"file": "p.csv"}})
    assert not set(row.format(0, 0, 0).split(",")) & set(re.findall(r"[\w@.]+", str(caught.value)))


@pytest.mark.parametrize(
    ("second", "cell", "cause"),
    [
        ("count", "-2", ":4: 'count' must hold plain numbers"),
        ("count", "", ":4: 'count' must hold plain numbers"),
        ("count", "1.250", ": numbers such as 1.234 are ambiguous"),
        ("row", "2000", ":4: 'row' must hold whole numbers from 0 to 1,999"),
        ("row", "1.5", ":4: 'row' must hold whole numbers"),
        ("row", "1.000", ":4: 'row' must hold whole numbers"),
        ("row", "3\n8,4", ": a value is listed with two different rows, 3 and 4"),
    ],
)
def test_a_bad_prior_or_lookup_gives_its_line(second, cell, cause, tmp_path):
    (tmp_path / "a.csv").write_text("user,time,item\n1,1,7\n")
    (tmp_path / "side.csv").write_text(f"value,{second}\n7,1\n\n8,{cell}\n")
    lookup = {"scheme": "lookup", "file": "side.csv", "size": 2000}
    table = {"role": "dynamic", **({"prior": "side.csv"} if second == "count" else {"hash": lookup})}
    with pytest.raises(InputError, match="side.csv" + cause):
        seen(tmp_path, "a.csv", {**TIMED, "values": "raw", "tables": {"item": table}})


def test_all_problems_come_at_once(tmp_path):
    (tmp_path / "a.csv").write_bytes(GOOD)
    (tmp_path / "prior.csv").write_text("value,count\n1,-2\n")
    tables = {"items": {"role": "dynamic", "prior": "prior.csv", "hash": {**SHIFT, "key_env": "NO_SUCH_KEY"}}}
    with pytest.raises(InputError, match="did you mean 'item'") as caught:
        seen(tmp_path, "a.csv", {"user": "who", "tables": tables, "history": {"table": "x"}})
    assert {problem.key or problem.file.name for problem in caught.value.problems} == {
        ("values",),
        ("user",),
        ("history", "table"),
        ("tables", "items"),
        ("tables", "items", "hash", "key_env"),
        "prior.csv",
    }


@pytest.mark.parametrize(
    ("cells", "table", "rest", "cause"),
    [
        ([3, 10], {"hash": SHIFT}, {"values": "rows"}, "outside the table's size of 10"),
        ([3, -1], {"size": 10, "role": "static"}, {}, "padding"),
        (["a", "b"], {"hash": SHIFT}, {"values": "rows"}, "whole numbers"),
        (["a", "b"], {"hash": {**SHIFT, "key": 1}}, {"values": "raw"}, "parse: hex"),
        ([1, 2], {"hash": SHIFT}, {"values": "raw"}, "needs `key`"),
        ([1, 2], {}, {"observer": {"granularity": "page"}}, "row_bytes"),
        ([1, 2], {}, {"history": {"when": {"user": "nobody"}}}, "no event"),
        ([1, 2], {"prior": "other.parquet"}, {}, "none of its values"),
        ([1, 2], {}, {"profiles": {"file": "other.parquet", "user": "value"}}, "no user of the trace"),
        ([1, 2], {"hash": {"scheme": "lookup", "file": "other.parquet"}}, {"values": "raw"}, "lacks 2"),
        (["1,234", "12"], {}, {}, "thousands separators"),
        (["\uff11\uff12", "12"], {}, {}, "plain values"),
        (["male", "male."], {"role": "static"}, {}, "full stop"),
        (["1.234", "12"], {}, {}, "ambiguous"),
        ([2.0**60, 1.0], {}, {}, "rounded"),
        ([{"a": 1}, {"a": 2}], {}, {}, "Struct"),
        ([[[1]], [[2]]], {}, {}, r"List\(List"),
        (["male", "Male"], {"role": "static"}, {}, "both 'Male' and 'male'"),
        (["\xe9", "e\u0301"], {}, {"sensitive": "item"}, "Unicode form"),
    ],
)
def test_a_target_that_does_not_fit_its_trace(cells, table, rest, cause):
    target = {**TIMED, "tables": {"item": {"role": "dynamic", **table}}, **rest}
    other = {"other.parquet": {"value": [77], "count": [1], "row": [0]}}
    columns = {"user": [1, 2], "time": [1, 2], "item": cells}
    with pytest.raises(InputError, match=cause), loaded(columns, target, files=other):
        pass


def test_keys_never_show():
    def parse(key):
        tables = {"item": {"role": "dynamic", "hash": {**SHIFT, "key": key}}}
        return Document({"kind": "trace", "trace": "a.csv", "tables": tables}).parse(TraceTarget)

    target = parse(987654)
    assert "987654" not in f"{target!r} {target.model_dump()} {target.model_dump_json()}"
    assert TraceTarget.model_validate(target.model_dump()) == target
    for wrong in ("987654x", [987654, 1], [987654] * 3):
        with pytest.raises(InputError) as caught:
            parse(wrong)
        assert "987654" not in str(caught.value)


def test_an_interrupted_run_leaves_no_trace_data(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes(GOOD)
    (private := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(private))

    def interrupted():
        with load(target_in(tmp_path, {**TIMED, "trace": "a.csv"}), Settings()) as trace:
            trace.engine.cache(trace.dynamic["item"].accesses, large=True)
            assert any(path.is_file() for path in private.rglob("*"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not list(private.iterdir())


def test_too_little_memory_is_explained(tmp_path):
    (tmp_path / "a.csv").write_bytes(GOOD)
    target = target_in(tmp_path, {**TIMED, "trace": "a.csv"})
    with pytest.raises(InputError, match="memory-limit"), load(target, Settings(memory_limit=10**6)):
        pass


def test_a_full_disk_is_explained():
    pytest.importorskip("resource")
    code = """
import resource, numpy as np, pyarrow as pa
from auditor.traces.engines import Settings, open_engine
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
with open_engine(Settings()) as engine:
    engine.cache(engine.from_arrow(pa.table({"a": np.arange(100_000)})), large=True)
"""
    run = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, check=False)
    assert "is full; set TMPDIR" in run.stderr
