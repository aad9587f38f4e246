"""Matching the names that users type: of columns, tables and attributes."""

import re
import unicodedata


def fold(name: str) -> str:
    """Return what is left of a name once case, spaces, dashes and underscores are disregarded."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()
