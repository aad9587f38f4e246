import numpy as np
import pandas as pd

from auditor.core.documents import read_document
from auditor.core.files import write_files
from auditor.core.kinds import Settings
from auditor.traces.draft import draft
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from tests.traces.layouts import events, one_line_an_access, spreadsheet


def drafted(path, profiles=None):
    """The draft, once it has loaded without edits."""
    out = path.parent / "audit"
    write_files(draft(path, out, profiles), overwrite=False)
    target = read_document(out / "target.yaml").parse(TraceTarget)
    with load(target, Settings()) as trace:
        assert trace.events
        assert set(trace.recorded.unused) <= set(target.ignore)
    return target


def roles(target):
    return {name: spec.role for name, spec in target.tables.items()}


def test_a_spreadsheet(tmp_path):
    spreadsheet(events(), tmp_path / "my: events.csv")
    target = drafted(tmp_path / "my: events.csv")
    assert (target.user, target.time, target.sensitive) == ("USER", "TIME", ("AGE",))
    assert roles(target) == {"ITEM": "dynamic", "BRAND": "dynamic", "AGE": "static"}
    assert target.history.table == "BRAND"
    assert "ITEM: {role: dynamic}  # guess" in (tmp_path / "audit" / "target.yaml").read_text()


def test_criteos_layout(tmp_path):
    rng = np.random.default_rng(0)
    cells = [
        [1, *rng.integers(9, size=13), *(f"{n:08x}" for n in rng.integers(2**32, size=26))] for _ in range(9)
    ]
    cells[0][3:30] = [""] * 27
    (tmp_path / "day_0").write_text("".join("\t".join(map(str, line)) + "\n" for line in cells))
    target = drafted(tmp_path / "day_0")
    assert list(target.tables) == [f"C{number}" for number in range(1, 27)]
    assert all(spec.parse == "hex" for spec in target.tables.values())


def test_alibabas_layout(tmp_path):
    (tmp_path / "log.csv").write_text(
        "user,time_stamp,btag,cate,brand\n5,1493741625,pv,6,91\n5,1493741626,buy,7,9\n"
    )
    (tmp_path / "people.csv").write_text(
        "userid,final_gender_code,age_level,new_user_class_level \n5,1,3,\n6,2,4,2\n"
    )
    target = drafted(tmp_path / "log.csv", tmp_path / "people.csv")
    assert list(target.in_use("dynamic")) == ["cate", "brand"]
    assert target.sensitive == ("final_gender_code", "age_level")


def test_a_file_without_a_header_gets_numbered_columns_and_loses_no_row(tmp_path):
    rows = [f"bob{n % 4}@example.org,2024-03-0{n + 1},SKU-{n}\n" for n in range(9)]
    (tmp_path / "a.csv").write_text("".join(rows))
    target = drafted(tmp_path / "a.csv")
    assert (target.user, target.time, list(target.tables)) == ("column_1", "column_2", ["column_3"])
    with load(target, Settings()) as trace:
        assert trace.events == 9


def test_one_line_an_access(tmp_path):
    one_line_an_access(events(), tmp_path / "long.csv")
    assert list(drafted(tmp_path / "long.csv").tables) == ["age", "brand", "item"]


def test_lists_and_columns_that_are_no_tables(tmp_path):
    columns = {
        "uid": [1, 1],
        "ts": [1, 2],
        "seen": ["1|2", "3"],
        "bag": [[1], [2, 3]],
        "price": [1, 2],
        "dense": [0.5, 0.25],
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    target = drafted(tmp_path / "a.parquet")
    assert {name: spec.separator for name, spec in target.tables.items()} == {"seen": "|", "bag": None}
    assert (target.history.table, target.ignore) == ("seen", ("price", "dense"))


def test_a_link_keeps_its_name(tmp_path):
    spreadsheet(events(), tmp_path / "january.csv")
    (tmp_path / "latest.csv").symlink_to("january.csv")
    assert [path.name for path in drafted(tmp_path / "latest.csv").trace] == ["latest.csv"]
