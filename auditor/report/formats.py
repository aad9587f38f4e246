"""The formats, and writing them to a folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing, write_files
from auditor.core.report import Report
from auditor.report.junit import to_junit
from auditor.report.markdown import to_markdown
from auditor.report.pdf import PangoMissingError, to_pdf
from auditor.report.sarif import to_sarif
from auditor.report.wording import Wording

FORMATS = {
    "html": "report.html",
    "pdf": "report.pdf",
    "json": "report.json",
    "sarif": "report.sarif",
    "junit": "report.junit.xml",
    "md": "report.md",
}


@dataclass(frozen=True)
class Written:
    paths: tuple[Path, ...]
    message: str | None = None
    """Set if the PDF was skipped: why, and the command that mends it."""


def known_formats(names: Iterable[str]) -> list[str]:
    chosen = list(dict.fromkeys(names))
    if unknown := [name for name in chosen if name not in FORMATS]:
        raise InputError(*(Problem(f"unknown format '{n}'; {suggestion(n, list(FORMATS))}") for n in unknown))
    return chosen


def render(report: Report, format: str, *, templates: Path | None = None) -> bytes:
    """`templates` is a folder whose files take the place of the built-in ones of the same name."""
    return _Rendering(report, templates).content(*known_formats([format]))


def write_report(
    report: Report,
    out: Path,
    formats: Iterable[str] = ("html", "pdf", "json"),
    *,
    templates: Path | None = None,
) -> Written:
    """Replaces no file until all are rendered. Without Pango it skips the PDF, if there is more."""
    rendering, names = _Rendering(report, templates), known_formats(formats)
    contents, message = {}, None
    for name in names:
        try:
            contents[out / FORMATS[name]] = rendering.content(name)
        except PangoMissingError as error:
            if len(names) == 1:
                raise
            message = str(error)
    write_files(contents, overwrite=True)
    if message:
        stale = out / FORMATS["pdf"]  # it would pass for the PDF of this audit
        with accessing(stale):
            stale.unlink(missing_ok=True)
    return Written(tuple(contents), message)


@dataclass(frozen=True)
class _Rendering:
    """Holds the page, so that HTML and PDF share one drawing of the charts."""

    report: Report
    templates: Path | None

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.templates)

    @cached_property
    def page(self) -> str:
        return self.wording.page(self.report)

    def content(self, name: str) -> bytes:
        match name:
            case "json":
                return (self.report.model_dump_json(indent=1) + "\n").encode()
            case "html":
                return self.page.encode()
            case "pdf":
                return to_pdf(self.page)
        convert = {"sarif": to_sarif, "junit": to_junit, "md": to_markdown}[name]
        return convert(self.report, self.wording).encode()
