import pytest

from auditor.core.errors import InputError
from auditor.core.report import Cover
from auditor.report import render, write_report
from auditor.report.wording import Wording
from tests.report.builders import finding, report, target

REPORT = report(target(finding()))


def folder_with(tmp_path, files):
    for name, text in files.items():
        path = tmp_path / "templates" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "templates"


def test_the_cover_shows_client_author_logo_and_accent():
    cover = Cover(client="Acme", author="North & Co", logo="data:image/png;base64,AAAA", accent="#00aa55")
    page = render(report(target(finding()), cover=cover), "html").decode()
    for part in ("Prepared for <b>Acme", "North &amp; Co", f'src="{cover.logo}"', "--accent: #00aa55"):
        assert part in page


def test_a_folder_overrides_styles_parts_blocks_and_single_words(tmp_path):
    files = {
        "custom.css": "h1 { color: teal }",
        "parts/signoff.html": "<p>Signed for {{ report.targets[0].name }}</p>",
        "report.html": "{% extends 'built-in/report.html' %}{% block glossary %}No glossary{% endblock %}",
        "wording/ours.toml": '[attacks.extraction]\ntitle = "Model theft"',
    }
    templates = folder_with(tmp_path, files)
    page = render(REPORT, "html", templates=templates).decode()
    for part in ("color: teal", "Signed for Lending", "No glossary", "Model theft", "build a copy"):
        assert part in page
    assert b"Model theft" in render(REPORT, "sarif", templates=templates)
    assert b"Model theft" not in render(REPORT, "sarif")


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("parts/signoff.html", "{% if %}", "Expected an expression"),
        ("parts/signoff.html", "{{ reprot.verdict }}", "'reprot' is undefined"),
        ("parts/signoff.html", "{{ 1 / 0 }}", "division by zero"),
        ("parts/signoff.html", "{% include 'absent.html' %}", "no template named absent.html"),
        ("parts/signoff.html", "{% include '../outside.txt' %}", "no template named"),
        ("parts/signoff.html", "{{ report.__class__.__mro__ }}", "unsafe"),
        ("parts/signoff.html", "{{ report.parse_file('outside.txt') }}", "unsafe"),
        ("parts/signoff.html", "{{ words.clear() }}", "unsafe"),
        ("attacks/extraction.j2", "{% macro headline(finding) %}{{ finding.kapa }}{% endmacro %}", "kapa"),
        ("wording/ours.toml", "title = Model theft", "not valid TOML"),
    ],
)
def test_a_fault_names_its_file_and_line_and_nothing_is_written(tmp_path, name, fault, cause):
    (tmp_path / "outside.txt").write_text("private")
    templates = folder_with(tmp_path, {name: f"\n\n{fault}\n"})
    with pytest.raises(InputError, match=cause) as raised:
        write_report(REPORT, tmp_path / "out", ["json", "html"], templates=templates)
    (problem,) = raised.value.problems
    assert (problem.file, problem.line) == (templates / name, 3)
    assert not (tmp_path / "out").exists()


def test_a_relative_folder_gets_its_lines_too(tmp_path, monkeypatch):
    templates = folder_with(tmp_path, {"custom.css": "\n{{ colour }}"})
    monkeypatch.chdir(templates)
    with pytest.raises(InputError, match=r"^custom\.css:2: "):
        render(REPORT, "html", templates=templates.relative_to(templates))


def test_a_link_out_of_the_folder_is_not_followed(tmp_path):
    (tmp_path / "outside.txt").write_text("private")
    templates = folder_with(tmp_path, {"parts/signoff.html": "{% include 'link.txt' %}"})
    (templates / "link.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(InputError, match="no template named"):
        render(REPORT, "html", templates=templates)


def test_words_of_the_wrong_shape_and_an_absent_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"ours\.toml: attacks: expected a table"):
        render(REPORT, "md", templates=folder_with(tmp_path, {"wording/ours.toml": 'attacks = "all"'}))
    with pytest.raises(InputError, match="no such folder"):
        render(REPORT, "md", templates=tmp_path / "absent")


def test_slips_are_found_before_there_is_a_report(tmp_path):
    with pytest.raises(InputError, match="overrides nothing"):
        Wording(folder_with(tmp_path, {"costum.css": ""}))
    with pytest.raises(InputError, match=r"plan\.html:1: "):
        Wording(folder_with(tmp_path, {"parts/plan.html": "{% for %}"}))


def test_the_examples_in_the_manual_work(tmp_path, request):
    manual = (request.config.rootpath / "docs/report.md").read_text()
    words, frame = (manual.partition(f"```{kind}\n")[2].partition("```")[0] for kind in ("toml", "jinja"))
    templates = folder_with(tmp_path, {"wording/firm.toml": words, "report.html": frame})
    page = render(report(target(finding()), cover=Cover(client="Acme")), "html", templates=templates).decode()
    for part in ("Model theft", "Model standard, section 4", "Confidential to Acme.", "Verdict: fail"):
        assert part in page
