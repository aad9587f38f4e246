import gzip
import io
import pickle
import zipfile
import zlib

import pandas as pd
import pytest
from openpyxl import Workbook

from auditor.core.errors import InputError
from auditor.models.sources.onnx.graph import read_graph
from auditor.tables.sheets import read_sheet

TABLE = pd.DataFrame({"size": [1.234, 21.125], "city": ["Köln", "Graz"]})


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "a,b\n1,2\n")
    return content.getvalue()


FOREIGN = {
    "a pickle": pickle.dumps(TABLE),
    "a pickle, which": zlib.compress(pickle.dumps(TABLE)),
    "LightGBM": b"tree\nversion=v4\nnum_class=1\n",
    "XGBoost": b'{"learner":{"attributes":{}}}',
    "HTML": TABLE.to_html().encode(),
    "an old": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500),
    "PyTorch": zipped("model/data.pkl"),
}
BROKEN = {
    "empty": b"\n\n",
    "zip archive": zipped("a.csv"),
    "workbook is damaged": zipped("xl/workbook.xml"),
    "neither text": bytes(range(256)),
    "UTF-16 text is damaged": "a,b\n1,2\n".encode("utf-16")[:-3],
    "ended before": gzip.compress(b"a,b\n1,2\n")[:-12],
    "gzip data is damaged": gzip.compress(b"a,b\n1,2\n")[:10] + b"\xff" * 20,
    ":2: a line is longer": gzip.compress(b"a\n" + b"a" * 30_000_000, 1),
}


@pytest.mark.parametrize("cause", FOREIGN | BROKEN)
def test_a_file_that_is_no_table_is_named(tmp_path, cause):
    (tmp_path / "t.csv").write_bytes((FOREIGN | BROKEN)[cause])
    with pytest.raises(InputError, match=cause):
        read_sheet(tmp_path / "t.csv")


@pytest.mark.parametrize("cause", FOREIGN)
def test_a_file_that_is_no_onnx_model_is_named(tmp_path, cause):
    (tmp_path / "m.onnx").write_bytes(FOREIGN[cause])
    with pytest.raises(InputError, match=cause):
        read_graph(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "save",
    [
        lambda path: TABLE.to_excel(path, engine="openpyxl"),
        lambda path: TABLE.to_parquet(path),
        lambda path: TABLE.to_json(path, orient="records", lines=True),
    ],
    ids=["workbook", "parquet", "json"],
)
def test_formats_are_known_by_their_content(tmp_path, save):
    with (tmp_path / "t").open("wb") as file:
        save(file)
    sheet = read_sheet(tmp_path / "t")
    assert (sheet.numbers("size").tolist(), sheet.texts("city").tolist()) == (
        [1.234, 21.125],
        ["Köln", "Graz"],
    )


def test_a_named_index_of_parquet_is_a_column(tmp_path):
    TABLE.set_index("city").to_parquet(tmp_path / "t.parquet")
    assert read_sheet(tmp_path / "t.parquet").texts("city").tolist() == ["Köln", "Graz"]


def test_an_error_in_json_lines_has_its_line(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": 1}\n\n{"a": "secret"}\n')
    with pytest.raises(InputError, match=r"t\.jsonl:3: column 'a' holds text"):
        read_sheet(tmp_path / "t.jsonl").numbers("a")


def test_two_sheets_with_the_table_are_not_chosen_between(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE.to_excel(book, sheet_name="train")
        TABLE.to_excel(book, sheet_name="test")
    with pytest.raises(InputError, match="'train' and 'test' both"):
        read_sheet(tmp_path / "t.xlsx", expected=TABLE.columns.tolist())


def test_a_workbook_with_one_distant_cell_is_refused(tmp_path):
    book = Workbook()
    book.active["A1"], book.active["XFD5000"] = "a", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="past the limit"):
        read_sheet(tmp_path / "t.xlsx")
