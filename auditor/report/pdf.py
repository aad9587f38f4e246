"""The HTML report, printed as a tagged PDF."""

import io
import shutil
from contextlib import redirect_stderr, redirect_stdout

from auditor.core.errors import InputError, Problem

INSTALL_PANGO = {
    "apt-get": "sudo apt-get update && "
    "sudo apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-dejavu-core",
    "dnf": "sudo dnf install -y pango",
    "apk": "sudo apk add pango font-dejavu",
    "pacman": "sudo pacman -S --noconfirm pango",
    "brew": "brew install pango",
}


class PangoMissingError(InputError):
    """WeasyPrint sets text with Pango, a system library that pip cannot install."""

    def __init__(self) -> None:
        commands = (command for program, command in INSTALL_PANGO.items() if shutil.which(program))
        self.command = next(commands, "conda install -c conda-forge pango")
        super().__init__(
            Problem(f"No PDF was written, as the Pango library is missing. To get it: {self.command}")
        )


def to_pdf(page: str) -> bytes:
    try:
        # Without Pango, the import prints advice of its own before it fails.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            import weasyprint
    except OSError:
        raise PangoMissingError from None
    only_inline = weasyprint.URLFetcher(allowed_protocols={"data"})
    pdf: bytes = weasyprint.HTML(string=page, url_fetcher=only_inline).write_pdf(pdf_variant="pdf/ua-1")
    return pdf
