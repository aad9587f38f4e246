"""YAML files as records, with a line for every key."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError

from auditor.core.errors import InputError, Key, Problem
from auditor.core.files import read_text
from auditor.core.records import Record

R = TypeVar("R", bound=Record)

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000


@dataclass(frozen=True)
class Document:
    """The content of a target or policy; `path` is None for one that was built in Python."""

    content: Mapping[str, Any]
    path: Path | None = None

    def parse(self, record: type[R]) -> R:
        """Validate the content as a record, raising a problem with its line for each fault."""
        folder = self.path.parent if self.path else Path()
        with self.locating():
            try:
                return record.model_validate(self.content, context={"folder": folder})
            except ValidationError as error:
                raise InputError(*(self._problem(details, record) for details in error.errors())) from None

    def place(self, key: Key) -> tuple[int, int, int]:
        """Return the line, column and end column of a key, or of its nearest parent that the file has."""
        node: Any = self.content
        place = (1, 1, 2)
        for part in key:
            listed = isinstance(node, CommentedSeq) and isinstance(part, str) and part in node
            entry = node.index(part) if listed else part
            if isinstance(node, CommentedMap | CommentedSeq) and entry in (node.lc.data or {}):
                line, column = node.lc.data[entry][:2]
                place = (line + 1, column + 1, column + 1 + len(str(part)))
                node = node[entry]
        return place

    @contextmanager
    def locating(self, key: Key = ()) -> Iterator[None]:
        """Add this file's name and line to problems that lack a file. `key` places those without a key."""
        try:
            yield
        except InputError as error:
            raise InputError(*(self._located(problem, key) for problem in error.problems)) from None

    def _problem(self, details: ErrorDetails, record: type[Record]) -> Problem:
        key = details["loc"]
        if details["type"] == "missing":
            return Problem("this key is required", key=key)
        if details["type"] not in ("extra_forbidden", "invalid_key"):
            return Problem(details["msg"].removeprefix("Value error, "), key=key)
        if not re.fullmatch(r"[^\W\d]+([ -][^\W\d]+)*", str(key[-1])):
            # A slip such as `key:73519` or `key: 133,73519` turns a secret into a key, so it is not shown.
            cause = "unknown key; is a space missing after a colon, or are the brackets missing round a list?"
            return Problem(cause, self.path, self.place(key)[0] if self.path else None, key[:-1])
        close = difflib.get_close_matches(str(key[-1]).lower(), _key_names(record), n=1)
        return Problem("unknown key" + (f"; did you mean '{close[0]}'?" if close else ""), key=key)

    def _located(self, problem: Problem, key: Key) -> Problem:
        if problem.file or not self.path:
            return problem
        return replace(problem, file=self.path, line=self.place(problem.key or key)[0])


def read_document(path: Path) -> Document:
    """Read a YAML file of keys and values, within the limits on its size and depth."""
    try:
        yaml = YAML()
        yaml.max_depth = MAX_DEPTH
        content = yaml.load(read_text(path, max_bytes=MAX_BYTES))
        _check_size(content, path)
    except (MaxDepthExceededError, RecursionError):
        raise InputError(Problem(f"nested more than {MAX_DEPTH} levels deep", path)) from None
    except YAMLError as error:
        # The error's own text quotes the line, which may hold a hash key.
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "bad character"
        cause = re.sub(r""" (["'])[^"']{2,}\1""", "", cause.partition(" with value")[0])
        raise InputError(Problem(f"not valid YAML: {cause}", path, mark.line + 1 if mark else None)) from None
    except ValueError:
        cause = "not valid YAML: it holds an impossible date, such as 2027-02-30, or a malformed number"
        raise InputError(Problem(cause, path)) from None
    if not isinstance(content, CommentedMap):
        raise InputError(Problem("expected YAML of the form 'key: value'", path, 1))
    return Document(content, path)


def to_yaml(content: Mapping[str, Any]) -> str:
    """Return the content as YAML, with its keys in their order."""
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump(dict(content), text)
    return text.getvalue()


def as_scalar(text: str) -> str:
    """Quote text where YAML would read it as anything else, for drafts that are written line by line."""
    plain = re.fullmatch(r"(\.\./)*[^\W\d_][\w./-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def suggestion(name: str, known: list[str]) -> str:
    """Return the end of a message about an unknown name: the closest known name, or else a list."""
    close = difflib.get_close_matches(name, known, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    return "expected one of " + ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")


def _check_size(content: object, path: Path) -> None:
    """Refuse content that is too large or deep once its aliases, which can multiply it, are expanded."""
    level, seen = [content], 0
    for _ in range(MAX_DEPTH):
        nodes = [list(n.values()) if isinstance(n, dict) else n for n in level if isinstance(n, dict | list)]
        seen += sum(map(len, nodes))
        if seen > MAX_VALUES:
            raise InputError(Problem(f"holds more than {MAX_VALUES:,} values", path))
        level = [child for node in nodes for child in node]
    if level:
        raise RecursionError


def _key_names(record: type[Record]) -> list[str]:
    schema = record.model_json_schema()
    return [
        name for part in (schema, *schema.get("$defs", {}).values()) for name in part.get("properties", ())
    ]
