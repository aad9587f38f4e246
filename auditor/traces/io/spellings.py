"""Categories that occur in two spellings, which would give one mistyped person a bucket of their own."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem
from auditor.tables.names import MAX_CATEGORIES, loose
from auditor.traces.engines import Engine, Frame, distinct
from auditor.traces.target import TraceTarget


def categories(engine: Engine, frame: Frame, column: str) -> list[str]:
    """Return the distinct values of a column of text, or none where they are so many as to be ids."""
    if frame.collect_schema()[column] != nw.String:
        return []
    return _few_texts(engine.collect(distinct(engine, frame, [column]).head(MAX_CATEGORIES + 1))[0])


def refuse_two_spellings(
    engine: Engine, target: TraceTarget, static_values: Mapping[str, pa.Array], groups: Mapping[str, Frame]
) -> None:
    """Raise if a static table or a sensitive attribute spells a value in two ways."""
    found = {}
    for name, values in static_values.items():
        merged = {cell for new, old in target.tables[name].merge.items() for cell in (new, *old)}
        found["tables", name] = _clash(set(_few_texts(values)) - merged)
    for name, frame in groups.items():
        if name not in static_values:
            found["sensitive", name] = _clash(categories(engine, frame, "group"))
    advice = "spell them alike, or set `read: {case_sensitive: true}` if the model keeps them apart"
    if problems := [Problem(f"holds {both}; {advice}", key=key) for key, both in found.items() if both]:
        raise InputError(*problems)


def spelling_warnings(
    engine: Engine, counts: Mapping[str, Frame], priors: Mapping[str, pa.Table]
) -> list[str]:
    """Return a warning for each dynamic table that, with its prior, spells a value in two ways."""
    warnings = []
    for name, frame in counts.items():
        known = _few_texts(priors[name]["value"]) if name in priors else []
        if both := _clash({*categories(engine, frame, "value"), *known}):
            warnings.append(f"The table {name} holds {both}. They count as two values.")
    return warnings


def _few_texts(values: pa.Array) -> list[str]:
    cells = values.to_pylist() if len(values) <= MAX_CATEGORIES else []
    return [cell for cell in cells if isinstance(cell, str)]


def _clash(values: Collection[str]) -> str | None:
    """Describe the first two of these distinct values that may be one value."""
    seen: dict[str, str] = {}
    # Addresses and long numbers name people, and so are never quoted.
    for value in sorted(value for value in values if not re.search(r"@|\d{3}", value)):
        if (first := seen.setdefault(loose(value), value)) != value:
            same_look = unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", value)
            both = f"{first!a} and {value!a}" if same_look else f"{first!r} and {value!r}"
            return f"both {both}, which differ only in case, spacing, Unicode form or a full stop"
    return None
