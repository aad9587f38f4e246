"""Matching and listing the names that users type: of columns, tables and attributes."""

import re
import unicodedata
from collections.abc import Collection, Sequence

MAX_NAMED = 8


def fold(name: str) -> str:
    """Return what is left of a name once case, spaces, dashes and underscores are disregarded."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def find_name(name: str, known: Collection[str]) -> str:
    """Return the known spelling of a name, or the name as it is where none is known. An exact match wins."""
    return name if name in known else next((each for each in known if fold(each) == fold(name)), name)


def some_names(names: Sequence[str]) -> str:
    """Join the first few names for a message, and count the rest."""
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
