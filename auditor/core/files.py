"""Reading text, and writing files whole or not at all."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from auditor.core.errors import InputError, Problem


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    """Turn errors of the file system, or of decoding, into an `InputError` that names this file."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(Problem("not UTF-8 text; save it as UTF-8", path, line)) from None
    except (OSError, EOFError) as error:
        raise InputError(Problem(getattr(error, "strerror", None) or str(error), path)) from None


def read_text(path: Path, *, max_bytes: int) -> str:
    """Read a UTF-8 file of at most `max_bytes`."""
    with accessing(path):
        if path.stat().st_size > max_bytes:
            raise InputError(Problem(f"larger than the limit of {max_bytes // 10**6:,} MB", path))
        return path.read_text(encoding="utf-8-sig")


def sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with accessing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_new(paths: Iterable[Path]) -> None:
    """Raise `InputError` if any of these files exists."""
    if taken := [path for path in paths if path.exists()]:
        raise InputError(*(Problem("already exists; move it, or choose another --out", p) for p in taken))


def write_files(contents: Mapping[Path, bytes], *, overwrite: bool) -> None:
    """Write all files or none: each is written under a temporary name before any is replaced."""
    if not overwrite:
        require_new(contents)
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in contents}
    try:
        for path, draft in drafts.items():
            with accessing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            with accessing(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def path_from(folder: Path, path: Path) -> str:
    """Return the path as a target file in `folder` would name it. A symbolic link keeps its own name."""
    place = path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
    return Path(os.path.relpath(place, folder.resolve())).as_posix()


def shown_path(path: Path) -> str:
    """Return the path for a report: relative to the repository, as code scanning wants it."""
    here, path = Path.cwd(), Path(os.path.abspath(path))  # noqa: PTH100  links stay as the user named them
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return path.relative_to(root if path.is_relative_to(root) else path.parent.parent).as_posix()
