"""Categories that occur in two spellings, which would give one mistyped person a bucket of their own."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import narwhals as nw

from auditor.core.errors import InputError, Problem
from auditor.tables.names import two_spellings
from auditor.traces.engines import distinct

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.target import TraceTarget

MAX_CATEGORIES = 1000
"""More distinct values are ids, among which `aB3` and `Ab3` may well both occur."""


def check_spellings(engine: Engine, target: TraceTarget, recorded: Recorded) -> list[str]:
    """Raise if a static table or sensitive attribute spells a value in two ways; warn for a dynamic table."""
    if target.read.case_sensitive:
        return []
    found = {}
    for name, values in recorded.static_values.items():
        settled = {cell for new, old in target.tables[name].merge.items() for cell in (new, *old)}
        cells = values.slice(0, MAX_CATEGORIES + 1).to_pylist()
        found["tables", name] = _clash(
            cell for cell in cells if cell not in settled or len(cells) > MAX_CATEGORIES
        )
    for name, groups in recorded.groups.items():
        if name not in recorded.static_values:
            found["sensitive", name] = _clash(_first_values(engine, groups, "group"))
    advice = "spell them alike, or set `read: {case_sensitive: true}` if the model keeps them apart"
    if problems := [Problem(f"holds {both}; {advice}", key=key) for key, both in found.items() if both]:
        raise InputError(*problems)
    warnings = []
    for name, counts in recorded.counts.items():
        known = (
            recorded.priors[name]["value"][: MAX_CATEGORIES + 1].to_pylist()
            if name in recorded.priors
            else []
        )
        if both := _clash({*_first_values(engine, counts, "value"), *known}):
            warnings.append(f"The table {name} holds {both}. They count as two values.")
    return warnings


def _first_values(engine: Engine, frame: Frame, column: str) -> list[object]:
    if frame.collect_schema()[column] != nw.String:
        return []
    return list(engine.collect(distinct(engine, frame, [column]).head(MAX_CATEGORIES + 1))[0].to_pylist())


def _clash(values: Iterable[object]) -> str | None:
    texts = [value for value in values if isinstance(value, str)]
    # Addresses and long numbers name people, and so are never quoted.
    return (
        two_spellings(t for t in texts if not re.search(r"@|\d{3}", t))
        if len(texts) <= MAX_CATEGORIES
        else None
    )
