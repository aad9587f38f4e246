import subprocess
import sys

import pyarrow as pa
import pytest

from auditor.traces.hashes import hash_values
from auditor.traces.load import observe
from auditor.traces.overview import overview
from auditor.traces.static import EMPTY_ROW
from auditor.traces.table_spec import HashSpec
from tests.traces.builders import contents, lines, loaded

DAY = 86_400
COLUMNS = {
    "user": ["a", "a", "a", "b", "c", None],
    "time": [0, DAY, 2 * DAY, 5, DAY + 5, 7],
    "item": [100, 100, None, 3, 40, 3],
    "action": ["buy", "view", "buy", "Buy", "view", "buy"],
    "city": ["Ulm", "Bonn", "Bonn", "Zug", None, "Ulm"],
}
TABLES = {"item": {"role": "dynamic"}, "city": {"role": "static"}}
TARGET = {"user": "user", "time": "time", "values": "raw", "sensitive": ["city"], "tables": TABLES}


@pytest.fixture(scope="module")
def trace():
    with loaded(COLUMNS, {**TARGET, "history": {"when": {"action": "buy"}, "length": 3}}) as trace:
        yield trace


def cities(trace):
    return [(user, row) for user, _, row in lines(trace, trace.profiles) if user]


def test_profiles_groups_and_counts(trace):
    assert lines(trace, trace.profiles) == [
        (None, 1, 1),
        ("a", 1, 1),
        ("a", 2, 0),
        ("b", 1, 2),
        ("c", 1, EMPTY_ROW),
    ]
    assert lines(trace, trace.groups["city"]) == [("a", "Bonn"), ("b", "Zug")]
    assert lines(trace, trace.static_reads["city"].vocabulary, "value", "count") == [
        ("Bonn", 1),
        ("Ulm", 1),
        ("Zug", 1),
    ]
    assert (trace.events, trace.users, trace.events_without_user) == (6, 3, 1)


def test_protection_shows_one_row_and_keeps_the_rest_as_it_was(trace):
    safer = observe(trace, trace.target.with_tables({"item": {"protection": "oram"}}))
    assert lines(safer, safer.dynamic["item"].accesses, "row") == [(0,)] * 5
    assert safer.profiles is trace.profiles
    assert contents(observe(safer, trace.target)) == contents(trace)


def test_a_table_is_made_once_for_each_key(trace):
    def hashed(key):
        spec = HashSpec(scheme="shift", size=1000, key=key)
        return observe(trace, trace.target.with_tables({"item": {"hash": spec}})).dynamic["item"]

    assert hashed(1) is hashed(1)
    assert [lines(trace, hashed(key).accesses, "row")[0] for key in (1, 2)] == [(4,), (5,)]


def test_merge_keep_and_drop(trace):
    merged = observe(trace, trace.target.with_tables({"city": {"merge": {"south": ("Ulm", "Zug", "")}}}))
    assert cities(merged) == [("a", 1), ("a", 0), ("b", 1), ("c", 1)]
    assert merged.dynamic["item"] is trace.dynamic["item"]
    kept = observe(trace, trace.target.with_tables({"city": {"keep": ("Zug",)}}))
    assert cities(kept) == [("a", 0), ("b", 2), ("c", 0)]
    dropped = observe(trace, trace.target.with_tables({"city": {"drop": True}}))
    assert (dropped.profiles, list(dropped.groups)) == (None, ["city"])


def test_rotation_gives_each_period_rows_of_its_own(trace):
    spec = HashSpec(scheme="siphash", size=1000, key=7, rotate_days=1)
    table = observe(trace, trace.target.with_tables({"item": {"hash": spec}})).dynamic["item"]
    first, second = (hash_values(spec, pa.array([100]), period)[0] for period in (0, 1))
    assert first != second
    assert table.periods == 3
    assert lines(trace, table.accesses, "value", "row")[-2:] == [(100, first), (100, 1000 + second)]


@pytest.mark.parametrize("role", ["static", "dynamic"])
def test_an_observer_of_pages(role):
    values = [0, 42, 43, 2**62]
    target = {"observer": {"granularity": "page"}, "tables": {"item": {"role": role, "row_bytes": 96}}}
    with loaded({"item": values}, target) as trace:
        table = {**trace.dynamic, **trace.static_reads}["item"]
        assert lines(trace, table.accesses, "value", "row") == [(v, v * 96 // 4096) for v in values]


def test_a_static_list_is_known_by_its_rows_in_any_order():
    table = {"role": "static", "hash": {"scheme": "modulo", "size": 10}}
    columns = {"user": [1, 2, 3, 4], "tags": [[1, 2], [12, 1], [1], []]}
    with loaded(columns, {"user": "user", "values": "raw", "tables": {"tags": table}}) as trace:
        rows = [row for *_, row in lines(trace, trace.profiles)]
    assert rows[0] == rows[1]
    assert len(set(rows)) == 3


def test_users_without_a_profile_are_left_out_and_counted():
    target = {"user": "user", "profiles": {"file": "p.parquet"}, "tables": {"age": {"role": "static"}}}
    profiles = {"p.parquet": {"user": ["1.0", "x", "3"], "age": [30, 40, None]}}
    with loaded({"user": [1, 1, 2, 3]}, target, files=profiles) as trace:
        assert lines(trace, trace.profiles) == [(1, 2, 30), (3, 1, EMPTY_ROW)]
        assert overview(trace).facts["users_without_profile"] == 1


def test_names_and_values_from_the_target_stay_text():
    name, value = "it'em\"`; --", "x') OR ('1"
    target = {"tables": {name: {"role": "dynamic", "padding": value, "separator": "\\"}}}
    with loaded({name: [f"a\\{value}", "b"]}, target) as trace:
        assert lines(trace, trace.dynamic[name].accesses, "value") == [("a",), ("b",)]


def test_overview_counts_values_and_rows(trace):
    hashed = observe(trace, trace.target.with_tables({"item": {"hash": HashSpec(scheme="modulo", size=10)}}))
    item = overview(hashed).tables["tables"][0]
    assert (item["values"], item["observed_rows"], item["accesses"]) == (3, 2, 5)


def test_loading_imports_neither_torch_nor_spark():
    code = "import sys, auditor.traces.load; sys.exit(bool({'torch', 'pyspark'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
