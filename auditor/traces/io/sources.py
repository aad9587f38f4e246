"""The files of one input as one frame of the columns that a target names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import narwhals as nw

from auditor.core.errors import InputError, Key, Problem, Problems
from auditor.tables.names import Header
from auditor.tables.rows import LINE
from auditor.traces.engines import Engine, Frame
from auditor.traces.io.ids import as_text
from auditor.traces.io.staging import Request, Shape, Staged, stage, with_common_fields

LINES_PER_FILE = 2**40
"""A row's `place` is its file's number times this, plus its line."""


@dataclass(frozen=True)
class Source:
    """The files of one input, which may differ in format and in the order of their columns."""

    engine: Engine
    staged: tuple[Staged, ...]
    request: Request

    @property
    def files(self) -> list[Path]:
        """The files as the user knows them."""
        return [each.file.path for each in self.staged]

    @property
    def columns(self) -> Header:
        """The columns of the first file."""
        return self.staged[0].shape.columns

    @property
    def is_text(self) -> bool:
        """Whether some file's cells must be parsed, which is costly and so is done once."""
        return any(shape.format != "parquet" for shape in self._by_shape)

    @cached_property
    def _by_shape(self) -> dict[Shape, list[Staged]]:
        groups = defaultdict(list)
        for each in self.staged:
            groups[each.shape].append(each)
        return dict(groups)

    def has(self, name: str) -> bool:
        """Tell whether the first file has this column."""
        return self.columns.has(name)

    def check(self, name: str, key: Key) -> None:
        """Raise, at the target's key, unless every file has this column."""
        for shape, files in self._by_shape.items():
            shape.columns.find(name, files[0].file.path, key)

    def read(self, columns: Mapping[str, str]) -> Frame:
        """Scan the columns of these names, as the target spells them, under new names."""
        if self.request.with_lines:
            frames = [self._scan([each], columns, number) for number, each in enumerate(self.staged)]
        else:
            frames = [self._scan(files, columns) for files in self._by_shape.values()]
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

    def located(self, problem: Problem) -> Problem:
        """Turn the `place` that a problem holds as its line into a file and a line."""
        if problem.file or problem.line is None:
            return problem
        number, line = divmod(problem.line, LINES_PER_FILE)
        return replace(problem, file=self.files[number], line=line or None)

    def _scan(self, files: Sequence[Staged], columns: Mapping[str, str], number: int | None = None) -> Frame:
        shape, paths = files[0].shape, [each.scanned for each in files]
        places = {new: shape.columns.find(name, files[0].file.path) for new, name in columns.items()}
        numbered = {new: f"c{place}" for new, place in places.items()}
        named = {new: shape.columns[place] for new, place in places.items()}
        if shape.layout:
            frame = self.engine.read_delimited(paths, shape.layout, numbered)
        elif shape.format == "json":
            frame = self.engine.read_json(paths, named, shape.lists)
        elif shape.format == "copied":
            frame = self.engine.read_parquet(paths, numbered | ({} if number is None else {"place": LINE}))
        else:
            frame = self.engine.read_parquet(paths, named)
        if number is None:
            return frame
        line = "place" if shape.format == "copied" else "cast(0 AS bigint)"
        return self.engine.compute(frame, {"place": f"{line} + {number * LINES_PER_FILE}"})


def open_source(engine: Engine, files: Sequence[Path], request: Request) -> Source:
    """Find the format, columns and number of rows of each file."""
    staged, problems = [], Problems()
    for path in files:
        with problems.gather():
            staged.append(stage(path, request, engine.folder))
    problems.raise_any()
    return Source(engine, tuple(with_common_fields(staged)), request)
