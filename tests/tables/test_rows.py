"""No row is lost: each line is a row, a heading, a total or empty, or else an error with its number."""

import csv
import gzip
import io
import random

import duckdb
import pytest

from auditor.core.errors import InputError
from auditor.tables import text
from auditor.tables.layout import find_layout
from auditor.tables.rows import count_plain_rows
from auditor.tables.sheets import read_sheet

PLAIN = ["a", "bc", "7", "12", "é", "5€", "x y"]
AWKWARD = ['"', '""', ",", ";", "\t", "|", "'", "\\", "#", ":"]


def random_table(rng):
    """Return a header, rows, and the bytes of some dialect, encoding and line end."""
    pieces = PLAIN * 3 + rng.choice([[], AWKWARD, [*AWKWARD, "\n", "\n", "\n\n"]])
    header = [f"name_{letter}" for letter in "abcde"[: rng.randint(2, 5)]]
    rows = [
        ["".join(rng.choices(pieces, k=rng.randint(0, 4))).strip() for _ in header]
        for _ in range(rng.randint(1, 30))
    ]
    rows = [row for row in rows if any(row)] or [["a"] * len(header)]
    saved = io.StringIO()
    dialect = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
    csv.writer(saved, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **dialect).writerows(
        [header, *rows]
    )
    content = rng.choice(["", "", "", "A title\n\n"]) + saved.getvalue() + rng.choice(["", "", "  \n"])
    return header, rows, content.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]))


@pytest.mark.parametrize("block_bytes", [1, text.BLOCK_BYTES])
def test_random_tables_come_back_whole_or_are_refused(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes * 40 if block_bytes == 1 else block_bytes)
    rng, path, refused, in_place = random.Random(block_bytes), tmp_path / "t.csv", 0, 0
    for _ in range(100):
        header, rows, content = random_table(rng)
        path.write_bytes(content)
        try:
            found = read_sheet(path, expected=header).cells
        except InputError:
            refused += 1
            continue
        assert found.to_numpy().tolist() == rows, content
        layout = find_layout(text.Text(path), header)
        if count := count_plain_rows(text.Text(path), layout):
            in_place += 1
            scanned = duckdb.read_csv(
                path,
                auto_detect=False,
                header=True,
                sep=layout.delimiter,
                columns=dict.fromkeys(header, "text"),
            )
            assert (count, [[cell or "" for cell in row] for row in scanned.fetchall()]) == (len(rows), rows)
    assert refused < 10
    assert in_place > 5


@pytest.mark.parametrize("delimiter", [",", "\t", "::"])
def test_random_stray_quotes_never_swallow_a_row(tmp_path, delimiter):
    rng, path = random.Random(0), tmp_path / "t.csv"
    for _ in range(60):
        notes = rng.choices(["ok", '"Big sale', 'TV 55"', '"Big" sale', '"'], [9, 1, 1, 1, 1], k=12)
        place = rng.randrange(4)
        rows = [["user", "time", "item"], *([str(100 - at), "2024-03-01", "7"] for at in range(12))]
        for row, note in zip(rows, ["note", *notes], strict=True):
            row.insert(place, note)
        path.write_text("".join(delimiter.join(row) + "\n" for row in rows))
        assert read_sheet(path).texts("note").tolist() == notes


ROWS = "age,income,city\n" + "".join(f"{30 + at},{1000 * at}.5,Graz\n" for at in range(6))


@pytest.mark.parametrize(
    "content",
    [
        ROWS + "195,15003,Total\n",
        ROWS + "Total,,6\n,,\n",
        "Report\n\n" + ROWS.replace("\n33,", '\nReport\n\n"Age","Income","City"\n33,'),
        "," + ROWS.replace("\n3", "\n0,3").replace("\n0,33", "\n,age,income,city\n0,33"),
        ROWS.replace("\n", "\r", 2).replace("\n", "\r\n \t \n", 2),
    ],
)
def test_headings_totals_and_empty_lines_are_no_rows(tmp_path, content):
    (tmp_path / "t.csv").write_text(content, newline="")
    assert read_sheet(tmp_path / "t.csv").numbers("age").tolist() == list(range(30, 36))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS + "195,15003,\n", ":8: this line is the sum"),
        (ROWS + "195,15003,Graz Total\n1,2,Linz\n", ":8: this line is a total of other rows"),
        ((ROWS + "195,15003,Total\n") * 2, "(?s):8: this line is a total.*:16: this line is a total"),
        (ROWS.replace("\n", "\n195,15003,Sum\n", 1), ":2: this line is a total"),
        (ROWS + "32.5,,Total\n", ":8: this line is called a total"),
        (ROWS + "income,age,city\n1,2,Graz\n", ":8: a second header"),
        ("Title\n\n" + ROWS + '1,2,"a\n\nb"\n\n1,2\n', ":14: expected 3 cells and found 2"),
        ("age,income,city\n(years),EUR,\n" + "30,1000,Graz\n" * 20, ":2: .* units"),
        ("age,income,city\n-,-,\n" + "30,1000,Graz\n" * 20, ":2: .* units"),
        ('a,b\n1,x\n22423,"x\n85123A,y"\n', ":3: a quoted cell runs on"),
        ('a,b\n1,x\n1,"x\n2,y"\n', ":3: a quoted cell runs on"),
    ],
)
def test_an_error_has_the_true_line(tmp_path, content, cause):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_sheet(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "content",
    [
        ROWS + "40,2,total\n",
        "user,time\n" + "7,2024-03-01\n" * 6 + ",2024-03-02\n",
        "a,b,c,d\n" + "0,0,1,1\n" * 5 + "1,1,0,0\n" * 2,
        "a,b\n" + "0,0\n" * 3 + "1,2\n2,0\n1,1\n4,3\n",
        "age,claims,loss\n" + "1,2,part\n" * 6 + "0,0,total\n",
        "day,brand,note\n" + "2024-03-01,Esso,\n" * 6 + "2024-03-02,Total,\n",
    ],
    ids=["called total", "only a date", "a rare row twice", "small counts", "zeros", "a brand"],
)
def test_a_last_row_that_merely_resembles_a_total_stays(tmp_path, content):
    (tmp_path / "t.csv").write_text(content)
    assert len(read_sheet(tmp_path / "t.csv").cells) == 7


def test_a_first_row_of_gaps_holds_no_units(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\nNA,NA\n" + "1,2\n" * 20)
    assert len(read_sheet(tmp_path / "t.csv").cells) == 21


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", ["", "x", "xx"])
def test_the_encoding_may_show_late(tmp_path, encoding, padding):
    late = padding + ("€" * 3000 if encoding == "utf-8" else "Köln")
    (tmp_path / "t.csv").write_text("a,b\n" + "1,x\n" * 70_000 + f"2,{late}\n", encoding=encoding)
    assert read_sheet(tmp_path / "t.csv").texts("b").iloc[-1] == late


@pytest.mark.parametrize(
    ("encoding", "places"),
    [
        ("cp1250", "Łódź Kraków Gdańsk Wrocław"),
        ("cp1250", "Plzeň Přerov Děčín"),
        ("cp1250", "mężczyzna kobieta"),
        ("cp1251", "Москва Казань Пермь"),
        ("shift_jis", "東京 大阪 名古屋 札幌"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1252", "España Genève Tromsø"),
        ("cp1252", "Genève Málaga Köln"),
        ("cp1252", "é ß"),
        ("cp1252", "£5 €12"),
    ],
)
def test_code_pages_are_told_apart_among_many_numbers(tmp_path, encoding, places):
    cells = places.split() * 100
    lines = (f"{at},{at * 37},approved,{cell}\n" for at, cell in enumerate(cells))
    (tmp_path / "t.csv").write_text("id,income,outcome,place\n" + "".join(lines), encoding=encoding)
    assert read_sheet(tmp_path / "t.csv").texts("place").tolist() == cells


def test_too_few_letters_to_tell_the_code_page_are_an_error(tmp_path):
    (tmp_path / "t.csv").write_text("id,sex\n1,男\n2,女\n", encoding="shift_jis")
    with pytest.raises(InputError, match="too few letters show its encoding"):
        read_sheet(tmp_path / "t.csv")


def test_exports_in_two_encodings_do_not_give_two_values(tmp_path):
    (tmp_path / "t.csv").write_bytes("a,b\n1,Köln\n".encode("cp1252") + "2,Köln\n".encode())
    with pytest.raises(InputError, match=r":3: .* another encoding"):
        read_sheet(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "cell", ["x" * 4_900_000, '"' + ("x" * 50 + ",\n") * 25_000 + '"'], ids=["plain", "quoted"]
)
def test_long_cells_are_read(tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"a,b\n1,{cell}\n2,y\n")
    assert read_sheet(tmp_path / "t.csv").texts("b").tolist() == [cell.strip('"\n'), "y"]


def test_a_gzip_of_too_many_cells_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n") + gzip.compress(b",\n" * 10**6) * 51)
    with pytest.raises(InputError, match="limit of 100,000,000 cells"):
        read_sheet(tmp_path / "t.csv.gz")
