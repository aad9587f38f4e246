"""Options that several commands share, and what their text means."""

import base64
import mimetypes
import re
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ByteSize, TypeAdapter, ValidationError

from auditor.core.errors import InputError, Problem
from auditor.core.files import accessing
from auditor.core.report import Cover
from auditor.report import FORMATS, known_formats

MAX_LOGO_BYTES = 2_000_000
BRANDING = "Branding"

Targets = Annotated[list[Path], typer.Argument(metavar="TARGET...", help="Target files, or their folders.")]
PolicyName = Annotated[str, typer.Option("--policy", metavar="NAME|FILE", help="default, strict or a file.")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")]
Formats = Annotated[str, typer.Option("--format", metavar="NAME,...", help=f"Any of {', '.join(FORMATS)}.")]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that the model predicts.")]
AllowEndpoint = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST[:PORT]", help="Let targets send queries to this host. May be repeated."),
]
Client = Annotated[str | None, typer.Option(help="Whom the report is for.", rich_help_panel=BRANDING)]
Author = Annotated[str | None, typer.Option(help="Whom it is from.", rich_help_panel=BRANDING)]
Logo = Annotated[Path | None, typer.Option(help="A PNG, JPEG or SVG file.", rich_help_panel=BRANDING)]
Accent = Annotated[str | None, typer.Option(help="A colour such as '#0b5c8a'.", rich_help_panel=BRANDING)]
Templates = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Files that replace built-in templates.", rich_help_panel=BRANDING),
]


def names(listed: str) -> list[str]:
    """Split a comma-separated option into lower-case names."""
    return [name.strip().lower() for name in listed.split(",") if name.strip()]


def formats(listed: str) -> list[str]:
    """Parse and validate `--format`."""
    return known_formats(names(listed) or [""])


def byte_size(text: str) -> int:
    """Parse `--memory-limit`, such as 4GB, into bytes."""
    try:
        size = int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        size = 0
    if size < 100_000_000:
        raise InputError(Problem(f"--memory-limit takes a size of 100MB or more, such as 4GB, not '{text}'"))
    return size


def require_writable(folder: Path) -> None:
    """Raise now, before a long audit, if the folder cannot be written or created."""
    with accessing(folder):
        tempfile.TemporaryFile(
            dir=next(p for p in (folder, *folder.absolute().parents) if p.exists())
        ).close()


def cover(
    base: Cover, client: str | None, author: str | None, logo: Path | None, accent: str | None
) -> Cover:
    """Return the cover with the branding options laid over it."""
    if accent and not re.fullmatch(r"#?[0-9a-fA-F]{6}", accent):
        raise InputError(Problem(f"--accent takes six hex digits, such as '#0b5c8a', not '{accent}'"))
    return Cover(
        client=client or base.client,
        author=author or base.author,
        logo=_data_url(logo) if logo else base.logo,
        accent=f"#{accent.removeprefix('#')}" if accent else base.accent,
    )


def _data_url(logo: Path) -> str:
    media_type = mimetypes.guess_type(logo)[0]
    with accessing(logo):
        if media_type not in ("image/png", "image/jpeg", "image/svg+xml") or not (
            0 < logo.stat().st_size <= MAX_LOGO_BYTES
        ):
            raise InputError(Problem("the logo must be a PNG, JPEG or SVG file of at most 2 MB", logo))
        return f"data:{media_type};base64,{base64.b64encode(logo.read_bytes()).decode()}"
