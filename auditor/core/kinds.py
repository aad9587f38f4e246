"""What a kind of target (model or trace) offers to the audit: loading, attacks and mitigations."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from auditor.core.cache import Cache
from auditor.core.errors import Key
from auditor.core.measurements import Facts, Measurement, Metrics
from auditor.core.policy_terms import Constraints
from auditor.core.records import Record
from auditor.core.report import Concern, Finding, Overview

if TYPE_CHECKING:
    import numpy as np

Target = TypeVar("Target", bound=Record)
Loaded = TypeVar("Loaded")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How one target is attacked. As part of a cache key, only the fields that change results count."""

    seed: int = 0
    queries: int = 1000
    accounts: int = 1
    compare: frozenset[str] = frozenset()
    """Strategies that run on request only."""
    brief: bool = False
    """A rerun needs the metrics of the deciding strategies alone: no curves, tables or comparisons."""
    breached: Callable[[Measurement], bool] = field(default=lambda _measurement: False, compare=False)
    """Tells a rerun that the strategies tried so far already breach a rule, so that it may skip the rest.

    A result that was cut short in this way must not be cached.
    """
    decided: Callable[[Measurement, str], bool] = field(default=lambda _found, _metric: True, compare=False)
    """Tells whether the policy can decide on a metric by its interval, so that measuring may stop there."""
    constraints: Constraints = field(default_factory=Constraints)
    """What a mitigation may cost, if a plan is to hold it."""
    policy: str = field(default="default", compare=False)
    """The policy's name or path as the user gave it, for the commands that a plan prints."""
    scope: Literal["check", "attacks", "mitigations"] = "mitigations"
    """How far the command goes, which decides how much a deployed model is sent."""
    allow_endpoints: frozenset[str] = frozenset()
    """The hosts that may be reached, as HOST or HOST:PORT. They come from the user, never from a target."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    memory_limit: int | None = None
    """In bytes."""
    progress: Callable[[str], None] = field(default=lambda _step: None, compare=False)
    cache: Cache = field(default_factory=Cache, compare=False)
    """Lives as long as the audit of one target."""

    def rng(self, *purpose: object) -> np.random.Generator:
        """Return the random stream for one purpose, so that no result depends on what else ran."""
        import numpy as np

        return np.random.default_rng([self.seed, zlib.crc32("\0".join(map(str, purpose)).encode())])


@dataclass(frozen=True)
class MetricSpec:
    """What an attack declares of a figure that rules can limit."""

    name: str
    unit: Literal["share", "score", "count", "flag"]
    """All but a count are at most 1. A share is shown as a percentage."""
    worse: Literal["higher", "lower"] = "higher"
    no_leak: float | None = None
    """The figure without any leak, where that does not depend on the data."""
    brief: bool = False
    """A run with `Settings.brief` gives it."""
    people_curve: str | None = None
    """For a figure that is set by the one worst-off person: the curve of how many have at most each value."""


@dataclass(frozen=True, kw_only=True)
class Attack(Generic[Loaded]):
    """One question about a target, with the strategies that try to answer it and the figures they give."""

    name: str
    concern: Concern = "people"
    metrics: tuple[MetricSpec, ...]
    strategies: tuple[str, ...] = ()
    """The names that `Measurement.strategies` may hold."""
    run: Callable[[Loaded, Settings], Sequence[Measurement]]
    """One measurement for each subject; a single one with `missing` set if the attack cannot run."""


@dataclass(frozen=True)
class Control(Generic[Loaded]):
    """A protection that the target file declares and the audit cannot verify."""

    name: str
    attacks: tuple[str, ...]
    without: Loaded
    """The target as it would be if the control were not deployed."""
    needs_attestation: bool = False
    """It makes the audit disregard what the files show, so it gives no pass until someone vouches for it."""
    only_for_passes: bool = False
    """Most targets have it, so findings that do not pass anyway are not attacked again without it."""
    cause: str | None = None
    """What the audit cannot see, as a sentence, where no line of the target file is the cause."""


@dataclass(frozen=True, kw_only=True)
class Candidate(Generic[Loaded]):
    """One setting of a mitigation."""

    label: str
    """For display only."""
    apply: Callable[[Loaded], Loaded]
    """Makes a target safer; a plan chains several."""
    lines: dict[str, Any] = field(default_factory=dict)
    """What to merge into the target file to describe it."""
    setting: Hashable = None
    """Tells apart a mitigation's candidates whose `lines` are the same. The two together key the reruns."""
    command: str | None = None
    option: str | None = None
    """What to add to the command of a later step, so that its result has this step in it too."""
    recipe: str | None = None
    """Code that does the step in the user's own library."""
    cost: Metrics = field(default_factory=dict)
    quality_loss: float = 0
    """Its share of `Constraints.max_quality_loss`, which holds for all steps of a plan together."""
    facts: Facts = field(default_factory=dict)
    reference: bool = False
    """Shown for comparison, and never part of a plan."""


@dataclass(frozen=True)
class Mitigation(Generic[Loaded]):
    """One way to make a target safer against `attacks`."""

    name: str
    attacks: tuple[str, ...]
    candidates: Callable[[Loaded, Sequence[Finding], Settings], Iterable[Candidate[Loaded]]]
    """Given the findings of its attacks that do not pass, yields settings, cheapest first."""
    unmeasurable: Callable[[Loaded], str | None] = lambda _loaded: None
    """Why it cannot be measured on this target, and what would enable it."""
    side_effects: tuple[str, ...] = ()
    """Attacks that it changes, for better or worse, and is no cure for."""
    search: Literal["first", "bisect"] = "first"
    """first: try settings in turn until one passes. bisect: each is stronger than the last."""
    retrains: bool = False
    """It replaces the model. So its settings depend on no earlier step, and a plan holds at most one such."""
    when_not_enough: Callable[[Loaded, Sequence[Finding], Settings], str | None] = lambda *_: None
    """Given today's findings of its attacks that the plan leaves open, says what the user can still do."""


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[Target, Loaded]):
    """One kind of target: how it is loaded and described, and its attacks and mitigations."""

    target: type[Target]
    load: Callable[[Target, Settings], AbstractContextManager[Loaded]]
    """Raises one `InputError` with every problem that it can find."""
    portable_size: Callable[[Target], int | None] = lambda _target: None
    """The bytes of a target's input if another process may audit it, and else None."""
    files: Callable[[Loaded], Iterable[Path]]
    overview: Callable[[Loaded], Overview]
    finish: Callable[[Loaded], Facts] = lambda _loaded: {}
    """Runs after the last attack: raises if the target has changed, and returns facts for the overview."""
    key_of: Callable[[Measurement], Key]
    """The place in the target file that a measurement is about."""
    subjects: Callable[[Target, str], Sequence[str]]
    """The tables or attributes of a target that the named attack can be about."""
    attacks: tuple[Attack[Loaded], ...]
    comparisons: tuple[str, ...] = ()
    """The names that `Settings.compare` may hold."""
    controls: Callable[[Loaded], Iterable[Control[Loaded]]]
    mitigations: tuple[Mitigation[Loaded], ...]
