"""Bad input, with the place where the user can mend it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    """One fault in the input. The message never holds a hash key, a user id or a row of data.

    `key` is a place in the target or policy, such as ("tables", "brand", "hash"). Code that knows only the
    key leaves `file` empty, and `Document.locating` fills in file and line.
    """

    message: str
    file: Path | None = None
    line: int | None = None
    key: Key = ()

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return ": ".join(part for part in (place, ".".join(map(str, self.key)), self.message) if part)


class InputError(Exception):
    """The audit cannot run on this input. The command prints each problem and exits with 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Problems:
    """Gathers the problems of independent steps, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self._found: list[Problem] = []

    def add(self, problem: Problem) -> None:
        """Note a problem, and carry on."""
        self._found.append(problem)

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Note the problems of an `InputError` that the block raises, and carry on after the block."""
        try:
            yield
        except InputError as error:
            self._found.extend(error.problems)

    def raise_any(self) -> None:
        """Raise all noted problems in one `InputError`, if there are any."""
        if self._found:
            raise InputError(*dict.fromkeys(self._found))
