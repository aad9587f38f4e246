import pytest

from auditor.core.documents import read_document
from auditor.core.errors import InputError
from auditor.core.files import write_files

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}1]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "key: value"),
        (b"a: 1\nkey: [424242, 7\nb: 2", r"t.yaml:3: not valid YAML"),
        (b"key: 424242\nkey: 424243", r"t.yaml:2: .*duplicate key"),
        (b"a: 1\nname: caf\xe9", r"t.yaml:2: not UTF-8"),
        (b"a: " + b"[" * 3000 + b"]" * 3000, "levels deep"),
        (ALIASES.encode(), "more than 500,000 values"),
    ],
    ids=["empty", "unclosed", "twice", "latin-1", "deep", "aliases"],
)
def test_bad_yaml_is_refused_without_quoting_it(tmp_path, content, message):
    (tmp_path / "t.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        read_document(tmp_path / "t.yaml")
    assert "424242" not in str(caught.value)


def test_a_key_is_placed_as_deep_as_the_file_goes(tmp_path):
    (tmp_path / "t.yaml").write_bytes(b"\xef\xbb\xbftables:\r\n  brand: {}\r\nsensitive: [age, no]\r\n")
    document = read_document(tmp_path / "t.yaml")
    assert document.place(("tables", "brand", "hash")) == (2, 3, 8)
    assert document.place(("sensitive", "no")) == (3, 18, 20)


def test_a_failed_write_leaves_earlier_files_whole(tmp_path):
    (tmp_path / "report.json").write_text("earlier")
    with pytest.raises(InputError):
        write_files({tmp_path / "report.json": b"new", tmp_path / "report.json" / "x": b""}, overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.json", "earlier")]
