"""The formats, and writing them to a folder."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing, sha256, write_files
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
OUR_MARKS = (b"privacy-auditor", b"Privacy audit", "%\N{BLACK HEART}".encode())
"""Every report holds one of these; the last is WeasyPrint's header. Any other file is the user's own."""


@dataclass(frozen=True)
class Written:
    """What writing a report did to its folder."""

    paths: tuple[Path, ...]
    message: str | None = None
    """Set if the PDF was skipped: why, and the command that mends it."""
    removed: tuple[Path, ...] = ()
    """Reports of another audit, which would have passed for this one's."""


def known_formats(names: Iterable[str]) -> list[str]:
    """Return the names without repeats, or raise for those that are no format."""
    chosen = list(dict.fromkeys(names))
    if unknown := [name for name in chosen if name not in FORMATS]:
        raise InputError(*(Problem(f"unknown format '{n}'; {suggestion(n, list(FORMATS))}") for n in unknown))
    return chosen


def render(report: Report, format: str, *, templates: Path | None = None) -> bytes:
    """Return the report in one format. Files in `templates` take the place of the built-in ones."""
    return _Rendering(report, templates).content(*known_formats([format]))


def write_report(
    report: Report,
    out: Path,
    formats: Iterable[str] = ("html", "pdf", "json"),
    *,
    templates: Path | None = None,
) -> Written:
    """Write the report into a folder, and remove what another audit left there in other formats.

    No file is touched until all are rendered. Without Pango the PDF is skipped, unless it is the only format.
    """
    rendering, names = _Rendering(report, templates), known_formats(formats)
    contents, message = {}, None
    for name in names:
        try:
            contents[out / FORMATS[name]] = rendering.content(name)
        except PangoMissingError as error:
            if len(names) == 1:
                raise
            message = str(error)
    outdated = tuple(_outdated(rendering, out, written=contents))
    write_files(contents, overwrite=True)
    for path in outdated:
        with accessing(path):
            path.unlink()
    return Written(tuple(contents), message, outdated)


@dataclass(frozen=True)
class _Rendering:
    """Holds the page, so that HTML and PDF share one rendering of it."""

    report: Report
    templates: Path | None

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.templates)

    @cached_property
    def page(self) -> str:
        return self.wording.page(self.report)

    @cached_property
    def stamp(self) -> str:
        """Tells this audit's files from another's. Branding does not change it."""
        digest = hashlib.sha256(self.report.model_dump_json(exclude={"cover"}).encode()).hexdigest()
        return f"privacy-auditor-{digest[:16]}"

    def content(self, name: str) -> bytes:
        comment = f"\n<!-- {self.stamp} -->\n"
        match name:
            case "json":
                text = self.report.model_dump_json(indent=1) + "\n"
            case "html":
                text = self.page + comment
            case "pdf":
                return to_pdf(self.page, identifier=self.stamp)
            case "sarif":
                text = to_sarif(self.report, self.wording, self.stamp)
            case "junit":
                text = to_junit(self.report, self.wording) + comment
            case _:
                text = to_markdown(self.report, self.wording) + comment
        return text.encode()


def _outdated(rendering: _Rendering, out: Path, written: Collection[Path]) -> Iterator[Path]:
    """Yield the files in the folder that we wrote for another audit. The baseline stays."""
    others = [path for name in FORMATS.values() if (path := out / name) not in written and path.is_file()]
    if not others or _holds(out / FORMATS["json"], rendering.report):
        return
    inputs = {each.sha256 for each in rendering.report.provenance.inputs}
    for path in others:
        with accessing(path):
            content = path.read_bytes()
        is_ours = any(mark in content for mark in OUR_MARKS)
        if is_ours and rendering.stamp.encode() not in content and sha256(path) not in inputs:
            yield path


def _holds(path: Path, report: Report) -> bool:
    """Tell whether a report.json is of this audit, whatever its branding. Then so are the files beside it."""
    try:
        stored = Report.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return False
    return stored.model_dump(exclude={"cover"}) == report.model_dump(exclude={"cover"})
