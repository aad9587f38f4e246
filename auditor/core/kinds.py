"""What a kind of target (model or trace) offers to the audit: loading, attacks and mitigations."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from auditor.core.errors import Key
from auditor.core.measurements import Facts, Measurement, Metrics
from auditor.core.records import Record
from auditor.core.report import Finding, Overview

if TYPE_CHECKING:
    import numpy as np

Target = TypeVar("Target", bound=Record)
Loaded = TypeVar("Loaded")


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int = 0
    queries: int = 1000
    accounts: int = 1
    compare: frozenset[str] = frozenset()
    """Strategies that run on request only."""
    brief: bool = False
    """A rerun needs the metrics of the deciding strategies alone: no curves, tables or comparisons."""
    breached: Callable[[Measurement], bool] = lambda _measurement: False
    """Tells a rerun that the strategies tried so far already breach a rule, so that it may skip the rest."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    memory_limit: int | None = None
    """In bytes."""
    progress: Callable[[str], None] = lambda _step: None

    def rng(self, *purpose: object) -> np.random.Generator:
        """A stream for one purpose, so that no result depends on what else ran."""
        import numpy as np

        return np.random.default_rng([self.seed, zlib.crc32("\0".join(map(str, purpose)).encode())])


@dataclass(frozen=True)
class Attack(Generic[Loaded]):
    name: str
    metrics: tuple[str, ...]
    run: Callable[[Loaded, Settings], Sequence[Measurement]]
    """One measurement for each subject; a single one with `missing` set if the attack cannot run."""


@dataclass(frozen=True)
class Control(Generic[Loaded]):
    """A protection that the target file declares and the audit cannot verify."""

    name: str
    attacks: tuple[str, ...]
    without: Loaded


@dataclass(frozen=True, kw_only=True)
class Candidate(Generic[Loaded]):
    """One setting of a mitigation."""

    label: str
    apply: Callable[[Loaded], Loaded]
    """Makes a target safer; a plan chains several."""
    lines: dict[str, Any] = field(default_factory=dict)
    """What to merge into the target file to describe it."""
    command: str | None = None
    cost: Metrics = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)
    reference: bool = False
    """Shown for comparison, and never part of a plan."""


@dataclass(frozen=True)
class Mitigation(Generic[Loaded]):
    name: str
    attacks: tuple[str, ...]
    candidates: Callable[[Loaded, Sequence[Finding], Settings], Iterable[Candidate[Loaded]]]
    """Given the findings of its attacks that do not pass, yields settings, cheapest first."""
    unmeasurable: Callable[[Loaded], str | None] = lambda _loaded: None
    """Why it cannot be measured on this target, and what would enable it."""
    side_effects: tuple[str, ...] = ()
    """Attacks that it changes, for better or worse, and is no cure for."""
    search: Literal["first", "bisect", "all"] = "first"
    """first: try settings until one passes. bisect: each is stronger than the last. all: the report compares
    every one, and they depend on neither findings nor earlier steps."""


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[Target, Loaded]):
    target: type[Target]
    load: Callable[[Target, Settings], AbstractContextManager[Loaded]]
    """Raises one `InputError` with every problem that it can find."""
    files: Callable[[Loaded], Iterable[Path]]
    overview: Callable[[Loaded], Overview]
    key_of: Callable[[Measurement], Key]
    """The place in the target file that a measurement is about."""
    attacks: tuple[Attack[Loaded], ...]
    comparisons: tuple[str, ...] = ()
    """The names that `Settings.compare` may hold."""
    controls: Callable[[Loaded], Iterable[Control[Loaded]]]
    mitigations: tuple[Mitigation[Loaded], ...]
