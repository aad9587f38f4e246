"""The HTML report, printed as a tagged PDF."""

import gc
import io
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib.metadata import distribution
from pathlib import Path

from auditor.core.errors import InputError, Problem

INSTALL_PANGO = {
    "apt-get": "sudo apt-get update && "
    "sudo apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-dejavu-core",
    "dnf": "sudo dnf install -y pango",
    "apk": "sudo apk add pango font-dejavu",
    "pacman": "sudo pacman -S --noconfirm pango",
    "brew": "brew install pango",
}
FONT_FACES = (
    ("Report Sans", "normal", "normal", "DejaVuSans"),
    ("Report Sans", "bold", "normal", "DejaVuSans-Bold"),
    ("Report Sans", "normal", "italic", "DejaVuSans-Oblique"),
    ("Report Serif", "normal", "normal", "DejaVuSerif"),
    ("Report Serif", "bold", "normal", "DejaVuSerif-Bold"),
    ("Report Serif", "normal", "italic", "DejaVuSerif-Italic"),
    ("Report Mono", "normal", "normal", "DejaVuSansMono"),
)
"""Family, weight, style and file. Matplotlib ships these, so every machine sets Latin, Greek and Cyrillic
text alike. The style sheets name these families first."""


class PangoMissingError(InputError):
    """WeasyPrint sets text with Pango, a system library that pip cannot install."""

    def __init__(self) -> None:
        commands = (command for program, command in INSTALL_PANGO.items() if shutil.which(program))
        self.command = next(commands, "conda install -c conda-forge pango")
        super().__init__(
            Problem(f"No PDF was written, as the Pango library is missing. To get it: {self.command}")
        )


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would scan the layout's many boxes again and again and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def to_pdf(page: str, identifier: str | None = None) -> bytes:
    """Print a page, fetching nothing for it. A character that no font has is printed as its code point."""
    try:
        # Without Pango, the import prints advice of its own before it fails.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            import weasyprint
            from weasyprint.text.fonts import FontConfiguration
    except OSError:
        raise PangoMissingError from None
    logging.getLogger("weasyprint").addFilter(_is_worth_showing)
    fonts = FontConfiguration()
    faces = weasyprint.CSS(
        string=_font_faces(), font_config=fonts, url_fetcher=weasyprint.URLFetcher(allowed_protocols={"file"})
    )
    only_inline = weasyprint.URLFetcher(allowed_protocols={"data"})
    options = {"pdf_variant": "pdf/ua-1", "pdf_identifier": identifier and identifier.encode()}

    def printed(text: str) -> tuple[bytes, set[int]]:
        html = weasyprint.HTML(string=text, url_fetcher=only_inline)
        document = html.render(stylesheets=[faces], font_config=fonts, **options)
        pdf = document.write_pdf(**options)
        return pdf, {code for font in document.fonts.values() for code in font.missing}

    try:
        pdf, missing = printed(page)
        if missing:
            # Empty boxes would make different names look alike, and some readers then misread the whole font.
            pdf, _ = printed(page.translate({code: f"[U+{code:04X}]" for code in missing}))
    finally:
        fonts.__del__()  # removes its temporary copies of the fonts, which a collection at exit may never do
    return pdf


def _font_faces() -> str:
    # Importing matplotlib would take longer than printing two pages.
    folder = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    return "".join(
        f'@font-face {{ font-family: "{family}"; font-weight: {weight}; font-style: {style}; '
        f'src: url("{(folder / file).as_uri()}.ttf") }}'
        for family, weight, style, file in FONT_FACES
    )


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Drop the warnings on missing glyphs, which we mend, and on fontTools standing in for HarfBuzz."""
    return not any(topic in str(record.msg) for topic in (".notdef glyph", "HarfBuzz-Subset"))
