"""Name tables and their columns, and find the tables that a caller names."""

import re
from collections.abc import Collection, Iterable

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem


def plain_name(name: str) -> str:
    """Return a layer's name without the wrapper that `torch.compile` adds."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def column_name(name: str) -> str:
    """Return the name of the column that holds a table's reads."""
    return re.sub(r"\W", "_", plain_name(name)) or "embedding"


def select_tables(known: Collection[str], wanted: Iterable[str]) -> set[str]:
    """Return the known tables that are wanted: by name, by their column, or by a module that holds them."""
    chosen: set[str] = set()
    for given in wanted:
        plain = plain_name(given)
        column = re.sub(r"(_table)*(-\d+)?$", "", given)
        matches = [name for name in known if name == plain or name.startswith(f"{plain}.")]
        matches = matches or [name for name in known if column_name(name) == given.partition("-")[0]]
        matches = matches or [name for name in known if column_name(name) == column]
        if not matches:
            raise InputError(
                Problem(f"no embedding layer is named '{given}'; {suggestion(given, list(known))}")
            )
        chosen.update(matches)
    return chosen
