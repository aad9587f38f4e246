"""A report as Python users hold it: read from its file, written again, or shown in a notebook."""

import html
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from auditor.core import report
from auditor.core.errors import InputError, Problem
from auditor.core.files import read_text
from auditor.report.formats import Written, render, write_report

MAX_BYTES = 200_000_000


class Report(report.Report):
    """The result of an audit, as `report.json` holds it."""

    def write(
        self,
        out: str | Path,
        formats: Iterable[str] = ("html", "pdf", "json"),
        *,
        templates: Path | None = None,
    ) -> Written:
        """Write the report into the folder `out`, in each of the formats."""
        return write_report(self, Path(out), formats, templates=templates)

    def _repr_html_(self) -> str:
        page = html.escape(render(self, "html").decode())  # a frame keeps its styles out of the notebook's
        return f'<iframe title="Privacy audit" sandbox srcdoc="{page}" width="100%" height="800"></iframe>'


def read_report(path: str | Path) -> Report:
    """Read a stored `report.json`."""
    path = Path(path)
    try:
        return Report.model_validate_json(read_text(path, max_bytes=MAX_BYTES))
    except ValidationError as error:
        errors = error.errors()
        if any(details["loc"] == ("schema_version",) for details in errors):
            raise InputError(Problem("written by a newer release; upgrade privacy-auditor", path)) from None
        cause = ": ".join(filter(None, (".".join(map(str, errors[0]["loc"])), errors[0]["msg"])))
        raise InputError(Problem(f"not the report.json of an audit: {cause}", path)) from None
