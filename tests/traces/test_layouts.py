import gzip
import io
import os
from pathlib import Path

import mmh3
import pandas as pd
import pytest

from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.traces.engines import open_engine
from auditor.traces.io import parsers, people, recorded
from auditor.traces.load import load
from auditor.traces.overview import overview
from tests.traces.builders import contents, lines, loaded, target_in
from tests.traces.layouts import (
    TABLES,
    TARGET,
    WRITERS,
    dated,
    events,
    mixed_folder,
    one_line_an_access,
    seen,
)

ROLES = ("static", "dynamic")
ITEM = {"tables": {"item": {"role": "dynamic"}}}
TIMED = {"user": "user", "time": "time", **ITEM}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    events().to_parquet(folder / "clean.parquet")
    return seen(folder, "clean.parquet")


@pytest.fixture(scope="module")
def read():
    """Return a function for a trace's parsed events and users, of which all else is computed."""
    with open_engine(Settings()) as engine:

        def parsed(path):
            found = recorded.read_target(engine, target_in(path.parent, {**TARGET, "trace": path.name}))
            frames = found.lines, found.people.frame
            return [sorted(map(repr, engine.collect(frame).to_pylist())) for frame in frames]

        yield parsed


@pytest.fixture(scope="module")
def clean_lines(read, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "clean.parquet"
    events().to_parquet(path)
    return read(path)


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_and_order_gives_the_same_lines(name, read, clean_lines, tmp_path):
    WRITERS[name](events().sample(frac=1, random_state=1), tmp_path / name)
    assert read(tmp_path / name) == clean_lines


@pytest.mark.parametrize("name", ["spreadsheet.csv", "events.jsonl.gz", "folder", "long.csv"])
def test_attacks_see_the_same_frames_in_any_layout_and_order(name, clean, tmp_path):
    WRITERS[name](events().sample(frac=1, random_state=1), tmp_path / name)
    assert seen(tmp_path, name) == clean


def test_a_glob_leaves_out_the_profiles_beside_it(clean, tmp_path):
    all_lines = events()
    for number in range(2):
        all_lines[number::2].drop(columns="age").to_csv(tmp_path / f"{number}.csv")
    all_lines[["user", "age"]].dropna(subset="user").to_csv(tmp_path / "p.csv", header=["userid", "age "])
    found = seen(tmp_path, "*.csv", {**TARGET, "profiles": {"file": "p.csv", "user": "userid"}})
    assert found["profiles"] == [line for line in clean["profiles"] if line[0] is not None]
    assert found["accesses item"] == clean["accesses item"]


def test_queries_without_user_or_time_do_not_depend_on_layout_or_order(tmp_path):
    anonymous, target = events()[list(TABLES)], {"values": "raw", "tables": TABLES}
    anonymous.to_csv(tmp_path / "wide.tsv", sep="\t", header=False, index=False)
    one_line_an_access(anonymous[::-1], tmp_path / "long.csv")
    wide = seen(tmp_path, "wide.tsv", {**target, "read": {"columns": list(TABLES)}})
    assert wide == seen(tmp_path, "long.csv", target)
    assert len({access[2] for access in wide["accesses item"]}) == len(anonymous)


def test_lists_in_every_form(tmp_path):
    table = pd.DataFrame({"user": [1, 1, 2], "time": [1, 2, 3], "item": [[0, 9, 4], [9, 4, 5], []]})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "pandas.csv")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    (tmp_path / "cell.csv").write_text("user,time,item\n1,1,0|9|4\n1,2,9| 4|5.0|\n2,3,\n")
    (tmp_path / "wide.csv").write_text("user,time,a,b,c\n1,1,0,9,4\n1,2,9,4,5\n2,3,,0,\n")
    long = ["1,1,item,4,2", "1,1,item,9,1", "1,2,item,5,10", "1,2,item,9,8", "1,2,item,4,9", "2,3,other,1,0"]
    (tmp_path / "long.csv").write_text("\n".join(["user,time,table,row,position", *long]))
    forms = {"a.parquet": {}, "pandas.csv": {}, "a.jsonl": {}, "long.csv": {}}
    forms |= {"cell.csv": {"separator": "|"}, "wide.csv": {"columns": ["a", "b", "c"]}}
    for name, fields in forms.items():
        target = {**TIMED, "tables": {"item": {"role": "dynamic", "padding": 0, **fields}}}
        found = seen(tmp_path, name, {**target, "history": {"lists": True} if name == "wide.csv" else {}})
        assert (found["reads item"], found["whole histories"]) == ([9, 4, 9, 4, 5], {"item"}), name
        assert found["counts"] == (3, 2, 0, 0), name


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["17850.0", " 17850", "17850,00", "NA", "-4"], [-4, 17850]),
        (["007", "7", "7.0", "NA", "\\N"], ["007", "7", "NA"]),
        (["12.000", "12", "1,5"], ["1.5", "12", "12.000"]),
        ([str(2**64 - 1), str(2**64 - 2)], [str(2**64 - 2), str(2**64 - 1)]),
        (["1.785000000000000000e+04", "3"], [3, 17850]),
        (["1.5", "n/a", "2.0"], ["1.5", "2"]),
        ([1.0, float("nan"), 2.5], ["1", "2.5"]),
    ],
)
def test_the_rule_for_ids(cells, values):
    with loaded({"item": cells}, ITEM) as trace:
        assert lines(trace, trace.dynamic["item"].vocabulary, "value") == [(value,) for value in values]


def test_late_lines_decide_types_and_the_order_of_dates(tmp_path, monkeypatch):
    monkeypatch.setattr(parsers, "SAMPLE_LINES", 2)
    (tmp_path / "a.csv").write_text("user,time,item\n1,1/2/2020,7\n1,2/2/2020,8\n1,13/2/2020,007\n")
    (tmp_path / "b.csv").write_text("user,time,item\n1,2020-02-01,7\n1,2020-02-02,8\n1,2020-02-13,007\n")
    found = seen(tmp_path, "a.csv", TIMED)
    assert found == seen(tmp_path, "b.csv", TIMED)
    assert [value for value, *_ in found["vocabulary item"]] == ["007", "7", "8"]


def test_ambiguous_dates_need_the_option(tmp_path):
    table = pd.DataFrame({"user": [1], "time": [1_580_515_200], "item": [1]})
    dated(table, "%d/%m/%Y").to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"day first.*month first.*time_format"):
        seen(tmp_path, "a.csv", TIMED)
    found = seen(tmp_path, "a.csv", {**TIMED, "read": {"time_format": "%d/%m/%Y"}})
    assert found["accesses item"][0][1] == 1_580_515_200 * 10**6


def _save(path, content):
    import torch

    buffer = io.BytesIO()
    torch.save(content, buffer)
    path.write_bytes(gzip.compress(buffer.getvalue()))


def test_tensor_file_equals_its_lists(tmp_path):
    from torch import tensor

    _save(tmp_path / "a.pt.gz", (tensor([5, 6, 7, 1, 2]), tensor([0, 2, 3, 3, 5]), tensor([[2, 1], [0, 2]])))
    pd.DataFrame({"table_0": [[7], [5, 6]], "table_1": [[1, 2], []]}).to_parquet(tmp_path / "a.parquet")
    target = {"tables": {"table_0": {"role": "dynamic"}, "table_1": {"role": "dynamic"}}}
    assert seen(tmp_path, "a.pt.gz", target) == seen(tmp_path, "a.parquet", target)


def test_pickled_code_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    _save(tmp_path / "a.pt.gz", MakesFolder())
    with pytest.raises(InputError, match="three plain tensors"):
        seen(tmp_path, "a.pt.gz", ITEM)
    assert not (tmp_path / "ran").exists()


def test_columns_that_differ_only_in_case_stay_apart():
    with loaded({"Item": [1], "item": [2]}, ITEM) as trace:
        assert lines(trace, trace.dynamic["item"].accesses, "value") == [(2,)]


def test_a_total_line_is_neither_an_event_nor_a_value_of_the_prior(tmp_path):
    def read(events_end, prior_end):
        (tmp_path / "events.csv").write_text("user,time,brand\n1,5,Total\n2,6,Esso\n2,,Aral\n" + events_end)
        (tmp_path / "prior.csv").write_text("value,count\nTotal,7\nEsso,3\nAral,1\n" + prior_end)
        tables = {"brand": {"role": "dynamic", "prior": "prior.csv"}}
        target = {"trace": "events.csv", "user": "user", "time": "time", "tables": tables}
        with load(target_in(tmp_path, target), Settings()) as trace:
            return contents(trace)

    clean = read("", "")
    assert (clean["counts"][0], len(clean["priors"]["brand"])) == (3, 3)
    assert read("Total,,3\n", "Grand Total,11\n") == clean
    assert read("Sum,,1\nTotal,,4\n", "") == clean


def test_a_prior_of_percentages_sorted_below_its_total(tmp_path):
    (tmp_path / "a.csv").write_text("user,time,item\n1,1,a\n")
    (tmp_path / "prior.csv").write_text("value;count\nTotal;100 %\na;87,5 %\nb;12,5 %\n")
    found = seen(tmp_path, "a.csv", {**TIMED, "tables": {"item": {"role": "dynamic", "prior": "prior.csv"}}})
    assert [(line["value"], line["count"]) for line in found["priors"]["item"]] == [("a", 87.5), ("b", 12.5)]


def test_events_join_the_history_in_any_spelling_of_their_action():
    actions = ["payé", "PAYÉ", "paye\u0301", "payé.", "vu"]
    columns = {"user": [1] * 5, "time": range(5), "item": range(5), "action": actions}
    with loaded(columns, {**TIMED, "history": {"when": {"action": "payé"}}}) as trace:
        assert lines(trace, trace.recorded.lines.filter("joins"), "time") == [(n * 10**6,) for n in range(4)]


def test_a_folders_files_are_counted_or_named_as_passed_over(tmp_path):
    mixed_folder(events(), tmp_path / "folder")
    for name in ("_b.csv", "old.csv.bak", "part-7.csv"):
        (tmp_path / "folder" / name).touch()
    with load(target_in(tmp_path, {**TARGET, "trace": "folder"}), Settings()) as trace:
        found = overview(trace)
    rows = {Path(line["file"]).name: line["rows_read"] for line in found.tables["files"]}
    passed_over = dict.fromkeys(["_SUCCESS", "_b.csv", "old.csv.bak", "part-7.csv"])
    assert rows == {"a[1].parquet": 20, "b.csv": 10, "c.tsv.gz": 20, "d.xlsx": 10, **passed_over}
    assert "passed over: _b.csv, old.csv.bak, part-7.csv." in found.warnings[0]


def test_binary_ids_are_hashed_as_their_bytes():
    ids = [b"PAD", b"12", b" 12", b"\xff\x00\xfe", "é".encode()]
    table = {"role": "dynamic", "padding": "PAD", "hash": {"scheme": "murmur3", "size": 2**31}}
    with loaded({"item": ids}, {"values": "raw", "tables": {"item": table}}) as trace:
        rows = lines(trace, trace.dynamic["item"].accesses, "row")
    assert rows == sorted((abs(mmh3.hash(value, 0)),) for value in ids[1:])


def test_two_spellings_stay_apart_where_the_target_says_so():
    tables = {"city": {"role": "static"}, "brand": {"role": "dynamic"}}
    columns = {"city": ["Bonn", "bonn"], "brand": ["Acme", "acme"]}
    with loaded(columns, {"tables": tables, "read": {"case_sensitive": True}}) as trace:
        assert len(trace.static_values["city"]) == 2
    with loaded(
        columns, {"tables": {**tables, "city": {"role": "static", "merge": {"Bonn": "bonn"}}}}
    ) as trace:
        assert "brand holds both 'Acme' and 'acme'" in overview(trace).warnings[0]


@pytest.mark.parametrize("name", ["plain.csv", "long.csv"])
def test_what_the_target_does_not_use_is_listed(name, tmp_path):
    WRITERS[name](events(), tmp_path / name)
    with load(target_in(tmp_path, {**TIMED, "trace": name}), Settings()) as trace:
        assert sorted(trace.recorded.unused) == ["age", "brand"]


def test_a_trace_of_many_tables_is_read_in_parts_with_the_same_result(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(recorded, "TABLES_PER_FRAME", 1)
    tables = {**TABLES, **{f"{role}{n}": {"role": role, "columns": "age"} for role in ROLES for n in (1, 2)}}
    events().to_parquet(tmp_path / "a.parquet")
    in_parts = seen(tmp_path, "a.parquet", {**TARGET, "tables": tables})
    monkeypatch.undo()
    assert in_parts == seen(tmp_path, "a.parquet", {**TARGET, "tables": tables})
    assert in_parts["accesses item"] == clean["accesses item"]


def test_a_user_or_a_spelling_that_comes_late_is_seen(monkeypatch):
    for module in (parsers, people):
        monkeypatch.setattr(module, "SAMPLE_LINES", 2)
    columns = {"user": [1, 2, 3, 1], "city": ["Bonn", "Graz", " Graz", "Bonn"]}
    with loaded(columns, {"user": "user", "tables": {"city": {"role": "static"}}}) as trace:
        assert lines(trace, trace.profiles, "user", "events") == [(1, 2), (2, 1), (3, 1)]
        assert trace.static_values["city"]["value"].to_pylist() == ["Bonn", "Graz"]
