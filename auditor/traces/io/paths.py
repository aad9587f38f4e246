"""The files that a path, folder or glob names, and those in it that are passed over."""

import glob
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from auditor.core.errors import InputError, Key, Problem
from auditor.core.files import accessing
from auditor.tables.formats import suffix

MAX_FILES = 100_000
TENSORS = (".pt", ".pth")
DATA_SUFFIXES = (
    *("", ".csv", ".tsv", ".txt", ".log", ".dat", ".inter", ".jsonl", ".ndjson", ".json"),
    *(".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods", *TENSORS),
)


def find_files(
    paths: Sequence[Path], key: Key, others: Collection[Path] = ()
) -> tuple[list[Path], list[Path]]:
    """List the data files, each once, and then the files that folders and globs pass over.

    Folders and globs also leave out the `others`, which the target names for another use.
    """
    found: dict[Path, Path] = {}
    passed: dict[Path, Path] = {}
    taken = {path.resolve() for path in others}
    for path in paths:
        with accessing(path):
            expanded = (each for each in _expand(path) if each[0].resolve() not in taken)
            listed = {path: True} if path.is_file() else dict(expanded)
        if not any(listed.values()):
            cause = "no data files in" if path.is_dir() else "no such file:"
            raise InputError(Problem(f"{cause} {path}", key=key))
        for file, is_data in listed.items():
            (found if is_data else passed)[file.resolve()] = file
    if len(found) > MAX_FILES:
        raise InputError(Problem(f"matches more than the limit of {MAX_FILES:,} files", key=key))
    return sorted(found.values()), sorted(file for place, file in passed.items() if place not in found)


def _expand(path: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether it is data. Names with a leading `_` or `.` are a writer's markers."""
    folder = next(parent for parent in (path, *path.parents) if parent.is_dir())  # its name may hold brackets
    pattern = str(path.relative_to(folder))
    for name in islice(glob.iglob(pattern, root_dir=folder, recursive=True), MAX_FILES + 1):  # noqa: PTH207
        match = folder / name
        if not match.is_dir():
            yield match, not match.name.startswith(("_", "~$"))
            continue
        for file in islice(match.rglob("*"), 10 * MAX_FILES):
            hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(match).parts)
            if not file.is_dir() or file.is_symlink():  # a link to a folder is not followed, and so is named
                filled = file.is_file() and file.stat().st_size > 0  # Spark saves empty partitions too
                yield file, filled and not hidden and suffix(file) in DATA_SUFFIXES
