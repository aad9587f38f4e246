"""Matching the names of columns and categories as people spell them."""

import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Key, Problem
from auditor.core.names import fold

MAX_CATEGORIES = 1000
"""More distinct values are ids, among which `aB3` and `Ab3` may well both occur."""


def without_type(name: str) -> str:
    """Remove the type that RecBole's files add to a column's name, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def column_key(name: str) -> str:
    """Return what all spellings of a column's name share."""
    return fold(without_type(name))


def is_index(name: str) -> bool:
    """Tell whether a column has no name, or the one that pandas gives to a saved index."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


class Header(tuple[str, ...]):
    """The names of a table's columns. A column that has no name is ''."""

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self):
            places[column_key(name)].append(place)
        return dict(places)

    def has(self, name: str) -> bool:
        """Tell whether a column has this name, in any spelling."""
        return column_key(name) in self._places

    def find(self, name: str, path: Path, key: Key = ()) -> int:
        """Return the position of the column that `name` means. With a `key`, an error lies in the target."""
        places = self._places.get(column_key(name), [])
        places = [place for place in places if self[place] == name] or places
        if len(places) == 1:
            return places[0]
        cause = f"has {len(places)} columns named '{name}'" if places else f"has no column '{name}'"
        # The keys of JSON, or the columns of a pivoted table, can be people's ids.
        if not places and (names := [column for column in self if not re.search(r"@|\d{4}|^\W*$", column)]):
            cause += f"; {suggestion(name, names)}"
        raise InputError(Problem(f"{path} {cause}", key=key) if key else Problem(cause, path))


def loose(text: str) -> str:
    """Return a value apart from its case, spacing, Unicode form and a last full stop."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    return text.removesuffix(".") or text
