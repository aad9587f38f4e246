import io
import re

import pytest
from pypdf import PdfReader

from auditor.report import render
from auditor.report.pdf import to_pdf
from tests.report.builders import report, target
from tests.report.examples import example, full_report

pytestmark = pytest.mark.xdist_group("pdf")


@pytest.fixture(scope="module")
def pdf():
    return PdfReader(io.BytesIO(render(full_report(), "pdf")))


def words(page):
    return " ".join(page.extract_text().split())


def test_the_summary_fits_page_one(pdf):
    for part in (
        "Verdict: fail",
        "were tested",
        "169 of 801 people",
        "What to do first",
        "data is anonymous",
    ):
        assert part in words(pdf.pages[0])


def test_the_contents_and_the_bookmarks_give_the_same_pages(pdf):
    pages = {b.title: pdf.get_destination_page_number(b) + 1 for b in flattened(pdf.outline)}
    for title in ("Sensitive attribute", "Glossary", "Sign-off"):
        (page,) = (page for name, page in pages.items() if name.endswith(title))
        assert re.search(rf"{title}[ .]+{page}\b", words(pdf.pages[1]))
        assert title in words(pdf.pages[page - 1])


def flattened(outline):
    for entry in outline:
        yield from flattened(entry) if isinstance(entry, list) else [entry]


def test_is_tagged_and_numbered(pdf):
    assert pdf.root_object["/MarkInfo"]["/Marked"]
    assert "/StructTreeRoot" in pdf.root_object
    assert b"pdfuaid" in pdf.root_object["/Metadata"].get_data()
    for number, page in enumerate(pdf.pages, 1):
        assert f"Page {number} of {len(pdf.pages)}" in words(page)


def test_a_template_cannot_pull_a_file_into_the_pdf(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("private")
    page = f'<html lang="en"><title>A</title><link rel="attachment" href="{private.as_uri()}"><p>Text'
    assert not PdfReader(io.BytesIO(to_pdf(page))).attachments


def test_latin_greek_and_cyrillic_are_set_in_the_shipped_fonts():
    printed = PdfReader(io.BytesIO(render(report(target(example("extraction"), name="Δάνεια Займы")), "pdf")))
    fonts = {font["/BaseFont"] for page in printed.pages for font in page["/Resources"]["/Font"].values()}
    assert fonts
    assert all("+Report-" in name for name in fonts), fonts


def test_a_missing_harfbuzz_subsetter_prints_no_warning(monkeypatch, caplog):
    page = '<html lang="en"><title>A</title>Text'
    to_pdf(page)
    monkeypatch.setattr("weasyprint.pdf.fonts.harfbuzz_subset", None)
    assert words(PdfReader(io.BytesIO(to_pdf(page))).pages[0]) == "Text"
    assert not caplog.records


def test_a_character_that_no_font_has_is_printed_as_its_code_point():
    printed = to_pdf('<html lang="en"><title>A</title>Text \U000f0041')
    assert words(PdfReader(io.BytesIO(printed)).pages[0]) == "Text [U+F0041]"


def test_lists_and_links_are_tagged_as_pdf_ua_asks(pdf):
    pairs, waiting = set(), list(pdf.root_object["/StructTreeRoot"]["/K"])
    while waiting:
        element = waiting.pop().get_object()
        children = [child.get_object() for child in element["/K"] if not isinstance(child, int)]
        pairs |= {(element["/S"], child.get("/S", child["/Type"])) for child in children}
        waiting += [child for child in children if "/S" in child]
    assert {child for parent, child in pairs if parent == "/L"} == {"/LI"}
    assert {child for parent, child in pairs if parent == "/LI"} == {"/LBody"}
    assert {parent for parent, child in pairs if child == "/OBJR"} == {"/Link"}
