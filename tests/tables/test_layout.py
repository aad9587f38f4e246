import gzip
from pathlib import Path

import pytest

from auditor.core.errors import InputError
from auditor.tables.layout import Layout, find_column, find_layout


@pytest.mark.parametrize(
    ("text", "expected", "layout"),
    [
        ("a,b\n1,2\n", [], Layout(",", 1, ("a", "b"))),
        ("\ufeff A ; B \r\n1,5;2,5\r\n3,5;4,5\r\n", [], Layout(";", 1, ("A", "B"))),
        ("Sales, 2026\n\na\tb\tc\n1\t2\t3\n4\t5\t6\n", [], Layout("\t", 3, ("a", "b", "c"))),
        ("Sales;;\n;;\na;b;c\n1;2;3\n", ["a", "b"], Layout(";", 3, ("a", "b", "c"))),
        ("user,,\nuser,item,time\n1,2,3\n", ["user"], Layout(",", 2, ("user", "item", "time"))),
        (",age\nmean,40\nstd,9\n", ["mean", "std"], Layout(",", 1, ("", "age"))),
        ("a\n1\n2\n", ["a"], Layout(",", 1, ("a",))),
        ("a,b\n1|2|3|4,5\n6|7|8|9,0\n", [], Layout(",", 1, ("a", "b"))),
        ("a,b\n1,2,\n3,4,\n", [], Layout(",", 1, ("a", "b"))),
        ("a,b,c\n1,2\n3,4,5,6\n7,8,9\n", [], Layout(",", 1, ("a", "b", "c"))),
        ("a,b,c\n1,2,3\nx,y,z\n", ["z"], Layout(",", 1, ("a", "b", "c"))),
        ("sep=;\na;b\n1;2\n", [], Layout(";", 2, ("a", "b"))),
    ],
)
def test_layouts(tmp_path, text, expected, layout):
    (tmp_path / "t.csv").write_text(text, newline="")
    assert find_layout(tmp_path / "t.csv", expected=expected) == layout


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"\n\n", "empty"),
        ("t.csv", "a,b\nä,1\n".encode("latin-1"), "not UTF-8"),
        ("t.csv.gz", b"a,b\n1,2\n", "gzip"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-12], "ended before"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n")[:10] + b"\xff" * 20, "damaged"),
        ("t.csv.gz", gzip.compress(b"a" * 30_000_000), "longer than"),
    ],
    ids=["empty", "encoding", "mislabelled", "cut off", "damaged", "one endless line"],
)
def test_files_that_are_no_table(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find_layout(tmp_path / name)


def test_columns_match_exactly_first_and_never_ambiguously():
    assert find_column("user id", ["User_ID", "item"], Path("t.csv")) == "User_ID"
    assert find_column("k", ["K", "k"], Path("t.csv")) == "k"
    with pytest.raises(InputError, match="2 columns named"):
        find_column("a b", ["a_b", "A-B"], Path("t.csv"))
    with pytest.raises(InputError, match="did you mean 'item'"):
        find_column("itme", ["item"], Path("t.csv"))
