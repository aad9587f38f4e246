"""What attacks measure. Nothing here knows of limits or verdicts."""

import math
from typing import Literal

from pydantic import field_validator

from auditor.core.records import Record

Fact = str | bool | int | float | None
Facts = dict[str, Fact]
Basis = Literal["measured", "by_construction", "verified"]


class Metric(Record):
    """A figure with its 95% interval.

    An exact figure has neither bound, and an undefined one has no value either. With one bound alone, the
    interval is open on the other side.
    """

    value: int | float | None = None
    low: int | float | None = None
    high: int | float | None = None
    estimate: bool = False
    """The figure comes from a model of the data, as there was no ground truth to score against."""

    @field_validator("value", "low", "high", mode="before")
    @classmethod
    def _plain_number(cls, number: object) -> object:
        number = number.item() if hasattr(number, "item") else number  # a NumPy scalar
        if not isinstance(number, float):
            return number
        # Rounding hides the last bits, which depend on the order in which threads add.
        return float(f"{number:.9g}") if math.isfinite(number) else None


Metrics = dict[str, Metric]


class Point(Record):
    """One point of a curve."""

    x: int | float | None
    """Null stands for no limit."""
    y: Metric


Curves = dict[str, tuple[Point, ...]]


class Strategy(Record):
    """One way of mounting an attack."""

    metrics: Metrics
    curves: Curves = {}
    facts: Facts = {}
    decides: bool = True
    """False for a comparison under another threat model, which no rule is held against."""


class Measurement(Record):
    """The result of one attack on one subject."""

    attack: str
    subject: str | None = None
    metrics: Metrics = {}
    """For each metric the worst figure of any deciding strategy, and the metrics that need no strategy."""
    strategies: dict[str, Strategy] = {}
    strongest: str | None = None
    baseline: Metrics = {}
    """What the metrics of the same names come to without any leak."""
    curves: Curves = {}
    facts: Facts = {}
    """Counts and settings that the report's sentences quote."""
    tables: dict[str, tuple[Facts, ...]] = {}
    notes: tuple[str, ...] = ()
    """Sentences on what was assumed, sampled or left out."""
    doubt: str | None = None
    """Why these figures cannot decide a rule, and what would help."""
    incomplete: str | None = None
    """What the attack could not see or do, and what would mend that. A breach stands, but nothing passes."""
    basis: Basis = "measured"
    """`by_construction`: the figures follow from a definition. `verified`: a protection passed its test."""
    advisory: bool = False
    """The target says that nobody can mount this attack, so its rules are reported and never block."""
    missing: str | None = None
    """Why the attack did not run, and what would enable it."""
    applies: bool = True
    """False where the target has nothing of what the attack is about, so that no rule can require it."""
