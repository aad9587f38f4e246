"""A `Report` as HTML, PDF, JSON, SARIF, JUnit or Markdown. Renderers only format and order."""

from auditor.report.formats import FORMATS, Written, known_formats, render, write_report

__all__ = ["FORMATS", "Written", "known_formats", "render", "write_report"]
