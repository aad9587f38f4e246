from pathlib import Path

import pytest

from auditor.core.errors import InputError
from auditor.tables.layout import find_layout
from auditor.tables.names import Header
from auditor.tables.text import Text


@pytest.mark.parametrize(
    ("text", "expected", "layout"),
    [
        ("a,b\n1,2\n", [], (",", 1, ("a", "b"))),
        ("\ufeff A ; B \r\n1,5;2,5\r\n3,5;4,5\r\n", [], (";", 1, ("A", "B"))),
        ("Sales, 2026\n\na\tb\tc\n1\t2\t3\n4\t5\t6\n", [], ("\t", 3, ("a", "b", "c"))),
        ("Sales;;\n;;\na;b;c\n1;2;3\n", ["a", "b"], (";", 3, ("a", "b", "c"))),
        ("user,,\nuser,item,time\n1,2,3\n", ["user"], (",", 2, ("user", "item", "time"))),
        (",age\nmean,40\nstd,9\n", ["mean", "std"], (",", 1, ("", "age"))),
        ("a\n1\n2\n", ["a"], (",", 1, ("a",))),
        ("a,b\n1|2|3|4,5\n6|7|8|9,0\n", [], (",", 1, ("a", "b"))),
        ("a;b\n29;40|38|96|29|65\n17;49|57|85|64|12\n", [], (";", 1, ("a", "b"))),
        ("a\tb\n29\t[40, 38, 96]\n17\t[49, 57, 85]\n", [], ("\t", 1, ("a", "b"))),
        ("a,b\n1,2,\n3,4,\n", [], (",", 1, ("a", "b"))),
        ("a,b,c\n1,2\n3,4,5,6\n7,8,9\n", [], (",", 1, ("a", "b", "c"))),
        ("a,b,c\n1,2,3\nx,y,z\n", ["z"], (",", 1, ("a", "b", "c"))),
        ("a||b\n1|2||3\n", [], ("||", 1, ("a", "b"))),
        ("a|~|b\n1|~|3\n", ["a", "b"], ("|~|", 1, ("a", "b"))),
        ("a:token\tb:float_seq\n1\t2 3\n", [], ("\t", 1, ("a", "b"))),
        ("0,1,2\n5,3,8\n", [], (",", 1, ("0", "1", "2"))),
        ("country,2019,2020\nPeru,1,2\nPeru,3,4\n", [], (",", 1, ("country", "2019", "2020"))),
        ("sep=;\na;b\n1;2\n", [], (";", 2, ("a", "b"))),
    ],
)
def test_layouts(tmp_path, text, expected, layout):
    (tmp_path / "t.csv").write_text(text, newline="")
    found = find_layout(Text(tmp_path / "t.csv"), expected)
    assert (found.delimiter, found.skip, found.columns) == layout


@pytest.mark.parametrize(
    "row", ["{0},secret,{0}.5", "secret{0}@example.org,adult", "secret-{0},view", "secret,{0} Main Street"]
)
@pytest.mark.parametrize("expected", [[], ["user", "view"]])
def test_a_first_line_of_data_is_no_header(tmp_path, row, expected):
    (tmp_path / "t.csv").write_text("".join(row.format(number) + "\n" for number in range(7, 20)))
    with pytest.raises(InputError, match=r"t\.csv:1: the file has no header"):
        find_layout(Text(tmp_path / "t.csv"), expected)


def test_rows_above_the_header_are_no_title(tmp_path):
    (tmp_path / "t.csv").write_text("1,2,3\na,b,c\n4,5,6\n")
    with pytest.raises(InputError, match="no header above its rows"):
        find_layout(Text(tmp_path / "t.csv"), ["a", "b"])


def test_columns_match_exactly_first_and_never_ambiguously():
    path = Path("t.csv")
    assert Header(["item", "User_ID"]).find("user id:token", path) == 1
    assert Header(["K", "k"]).find("k", path) == 1
    with pytest.raises(InputError, match="2 columns named"):
        Header(["a_b", "A-B"]).find("a b", path)
    with pytest.raises(InputError, match="did you mean 'item'"):
        Header(["item"]).find("itme", path)
    with pytest.raises(InputError, match=r"no column 'user'$"):
        Header(["user@example.org"]).find("user", path)
