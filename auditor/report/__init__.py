"""A `Report` as HTML, PDF, JSON, SARIF, JUnit or Markdown. Renderers only format and order."""

from auditor.report.formats import FORMATS, Written, render, write_report
from auditor.report.wording import headline

__all__ = ["FORMATS", "Written", "headline", "render", "write_report"]
