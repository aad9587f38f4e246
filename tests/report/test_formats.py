import builtins
import io
import json
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

from auditor.core.errors import InputError
from auditor.report import FORMATS, render, write_report
from tests.report.builders import HOSTILE, every_status, finding, named_everywhere, report, target


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def no_pango(monkeypatch):
    load = builtins.__import__

    def without_pango(name, *arguments, **options):
        if name == "weasyprint":
            raise OSError("cannot load library 'libpango-1.0-0'")
        return load(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", without_pango)


def test_names_stay_text_in_every_format(tmp_path):
    written = write_report(named_everywhere(HOSTILE), tmp_path, FORMATS)
    assert [path.name for path in written.paths] == list(FORMATS.values())
    html, pdf, data, sarif, junit, markdown = (path.read_bytes() for path in written.paths)

    for page in (Page(html.decode()), Page(MarkdownIt().enable("table").render(markdown.decode()))):
        assert HOSTILE in page.text
        assert not page.tags & {"script", "blink", "onload", "em"}
        assert "&lt;" not in page.text
    printed = "".join("".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages)
    assert all(part in printed for part in ("<blink", "{{7*7}}", "Данные"))
    assert json.loads(data)["targets"][0]["name"] == HOSTILE
    assert "<blink onload=" in json.loads(sarif)["runs"][0]["results"][0]["message"]["text"]
    suite = ElementTree.fromstring(junit)[0]
    assert suite.get("name") == HOSTILE
    assert HOSTILE in suite[0][0].text


@pytest.mark.parametrize("name", ["html", "junit", "md"])
def test_control_characters_do_not_get_through(name):
    content = render(named_everywhere("a\x1b[2J\x00\u202eb"), name).decode()
    assert not set(content) & set("\x1b\x00\u202e")


def test_without_pango_the_rest_is_written_and_an_old_pdf_goes(tmp_path, no_pango):
    (tmp_path / "report.pdf").write_bytes(b"Privacy audit: last week's pass")
    written = write_report(every_status(), tmp_path)
    assert (
        sorted(tmp_path.iterdir())
        == list(written.paths)
        == [tmp_path / "report.html", tmp_path / "report.json"]
    )
    assert "pango" in written.message.partition("To get it: ")[2]


def test_without_pango_a_pdf_alone_is_an_error(tmp_path, no_pango):
    with pytest.raises(InputError, match="Pango"):
        write_report(every_status(), tmp_path, ["pdf"])


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="did you mean 'sarif'"):
        write_report(every_status(), tmp_path, ["json", "sarf"])
    assert not list(tmp_path.iterdir())


def test_only_the_pdf_loads_a_drawing_library(request):
    script = """
import sys
from auditor.report import render
from tests.report.builders import every_status
for name in ("json", "sarif", "junit", "md", "html"):
    render(every_status(), name)
print({"matplotlib", "weasyprint"} & set(sys.modules))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=request.config.rootpath, capture_output=True, text=True
    )
    assert run.stdout == "set()\n"


def test_reports_of_another_audit_go_and_those_of_the_same_audit_stay(tmp_path):
    passed, failed = report(target(finding(status="pass"))), report(target(finding()))
    for name in ("pdf", "html", "sarif", "junit", "md", "json"):
        assert not write_report(passed, tmp_path, [name]).removed
    assert len(write_report(failed, tmp_path, ["json"]).removed) == 5
    assert list(tmp_path.iterdir()) == [tmp_path / "report.json"]


def test_a_file_of_the_users_own_stays(tmp_path):
    (tmp_path / "report.md").write_text("# Quarterly figures")
    assert not write_report(every_status(), tmp_path, ["json"]).removed


def test_rendering_again_without_pango_keeps_that_reports_pdf(tmp_path, no_pango):
    write_report(every_status(), tmp_path, ["json"])
    (tmp_path / "report.pdf").write_bytes(b"Privacy audit, signed")
    assert write_report(every_status(), tmp_path, ["html", "pdf"]).message
    assert (tmp_path / "report.pdf").exists()
