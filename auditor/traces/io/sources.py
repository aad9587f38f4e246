"""Files, folders and globs as one frame of the columns that a target names."""

from __future__ import annotations

import glob
import gzip
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.core.errors import InputError, Key, Problem, Problems
from auditor.core.files import accessing
from auditor.core.names import fold
from auditor.tables.layout import Layout, find_column
from auditor.traces.io.ids import as_text
from auditor.traces.io.shapes import (
    DELIMITED,
    JSON,
    PARQUET,
    TENSORS,
    Shape,
    shape_of,
    suffix,
)
from auditor.traces.io.tensors import to_parquet
from auditor.traces.target import ReadSpec

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame

MAX_FILES = 100_000


@dataclass(frozen=True)
class Source:
    """The files of one input, grouped by format and columns."""

    engine: Engine
    files: tuple[Path, ...]
    parts: Mapping[Shape, Sequence[Path]]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the first file."""
        return next(iter(self.parts)).layout.columns

    @property
    def is_text(self) -> bool:
        """Parsing it is costly, and so is done once."""
        return any(shape.format != "parquet" for shape in self.parts)

    def has(self, name: str) -> bool:
        """Tell whether the first file has this column."""
        return fold(name) in map(fold, self.columns)

    def check(self, name: str, key: Key) -> None:
        """Raise, at the target's key, unless every file has this column."""
        for shape, files in self.parts.items():
            find_column(name, shape.layout.columns, files[0], key, quotable=shape.layout.confirmed)

    def read(self, columns: Mapping[str, str]) -> Frame:
        """Scan the columns of these names, as the target spells them, under new names."""
        frames = [self._read_part(shape, files, columns) for shape, files in self.parts.items()]
        if len(frames) == 1:
            return frames[0]
        schemas = [frame.collect_schema() for frame in frames]
        mixed = [name for name in columns if len({schema[name] for schema in schemas}) > 1]
        for name in mixed:
            if len({schema[name] == nw.List for schema in schemas}) > 1:
                raise InputError(Problem(f"'{columns[name]}' is a list in some files only", self.files[0]))
        return nw.concat(
            self.engine.compute(frame, {n: as_text(self.engine, f"`{n}`", schema[n]) for n in mixed})
            for frame, schema in zip(frames, schemas, strict=True)
        )

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        """Add the file to a problem that has no place. The engines do not say which gzip is cut off."""
        try:
            yield
        except InputError as error:
            if error.problems[0].file or error.problems[0].key or "cut off" not in str(error):
                raise
            for path in (path for path in self.files if path.suffix == ".gz"):
                with accessing(path), gzip.open(path) as file:
                    file.seek(0, os.SEEK_END)
            file_named = self.files[0] if len(self.files) == 1 else None
            raise InputError(replace(error.problems[0], file=file_named)) from None

    def _read_part(self, shape: Shape, files: Sequence[Path], columns: Mapping[str, str]) -> Frame:
        names = shape.layout.columns
        found = {new: find_column(name, names, files[0]) for new, name in columns.items()}
        if shape.format == "parquet":
            return self.engine.read_parquet(files, found)
        if shape.format == "json":
            return self.engine.read_json(files, found, shape.lists)
        cells = self.engine.read_delimited(files, shape.layout)
        # Spreadsheets save an empty row as its separators.
        cells = cells.filter(~nw.coalesce(cells.columns).is_null())
        return cells.select(nw.col(f"c{names.index(name)}").alias(new) for new, name in found.items())


def open_source(engine: Engine, files: Sequence[Path], spec: ReadSpec, expected: Collection[str]) -> Source:
    """Find the format and columns of each file."""
    parts: dict[Shape, list[Path]] = {}
    problems = Problems()
    for number, path in enumerate(files):
        with problems.gather():
            if suffix(path) in TENSORS:
                converted = engine.folder / f"tensors_{number}.parquet"
                to_parquet(path, converted, spec.columns)
                path = converted
            parts.setdefault(shape_of(path, spec, expected), []).append(path)
    problems.raise_any()
    return Source(engine, tuple(files), _with_common_fields(parts))


def find_files(paths: Sequence[Path], key: Key, others: Collection[Path] = ()) -> list[Path]:
    """List each file once. Folders and globs leave out the `others`, which the target uses otherwise."""
    found: dict[Path, Path] = {}
    taken = {path.resolve() for path in others}
    for path in paths:
        with accessing(path):
            files = [path] if path.is_file() else [f for f in _expand(path) if f.resolve() not in taken]
        if not files:
            cause = "no data files in" if path.is_dir() else "no such file:"
            raise InputError(Problem(f"{cause} {path}", key=key))
        found |= {file.resolve(): file for file in files}
    if len(found) > MAX_FILES:
        raise InputError(Problem(f"matches more than the limit of {MAX_FILES:,} files", key=key))
    return sorted(found.values())


def _expand(path: Path) -> list[Path]:
    # The folder's own name may hold brackets.
    folder = next(parent for parent in (path, *path.parents) if parent.is_dir())
    pattern = str(path.relative_to(folder))
    files = []
    for name in islice(glob.iglob(pattern, root_dir=folder, recursive=True), MAX_FILES + 1):  # noqa: PTH207
        match = folder / name
        if not match.is_dir():
            files += [] if match.name.startswith("_") else [match]
            continue
        for file in islice(match.rglob("*"), 10 * MAX_FILES):
            hidden = any(part[0] in "._" for part in file.relative_to(match).parts)  # Spark's _SUCCESS
            if not hidden and suffix(file) in PARQUET + DELIMITED + JSON + TENSORS and file.is_file():
                files.append(file)
    return files


def _with_common_fields(parts: dict[Shape, list[Path]]) -> dict[Shape, list[Path]]:
    """Read all JSON files with the fields of any, since JSON leaves out empty fields."""
    shapes = [shape for shape in parts if shape.format == "json"]
    if len(shapes) > 1:
        fields = tuple(dict.fromkeys(name for shape in shapes for name in shape.layout.columns))
        common = Shape("json", Layout("", 0, fields), lists=frozenset().union(*(s.lists for s in shapes)))
        parts[common] = [path for shape in shapes for path in parts.pop(shape)]
    return parts
