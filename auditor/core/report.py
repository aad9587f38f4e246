"""The report: all that `report.json` holds, and all that a renderer may show."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue, StringConstraints

from auditor.core.context import Context
from auditor.core.measurements import Basis, Facts, Measurement, Metric, Metrics, Point
from auditor.core.policy_terms import Attacker, Attestation, Rule, Waiver
from auditor.core.records import Record

Status = Literal["pass", "fail", "inconclusive", "waived", "known", "advisory", "not_tested"]
Verdict = Literal["pass", "fail", "inconclusive"]
Concern = Literal["people", "model"]
"""Whom an attack harms: the people in the data, or the owner of a model that is copied."""
ConcernVerdict = Literal["pass", "fail", "inconclusive", "not_tested"]
Concerns = dict[Concern, ConcernVerdict]

WORST_FIRST: tuple[Status, ...] = (
    "fail",
    "inconclusive",
    "known",
    "waived",
    "advisory",
    "pass",
    "not_tested",
)
OPEN: tuple[Status, ...] = ("fail", "inconclusive", "known")
"""What a plan has to mend: the rule binds, and is neither met nor waived."""
CONCERNS: tuple[Concern, ...] = ("people", "model")


class Location(Record):
    """A place in a target file. Lines and columns count from 1."""

    file: str
    """Relative to the root of the repository that the audit ran in, else to its working directory."""
    line: int
    column: int
    end_column: int


class Check(Record):
    """One rule held against one measurement."""

    rule: Rule
    status: Status
    measured: Metric | None = None
    strategy: str | None = None
    """The strategy that decided."""
    reason: str | None = None
    """Why the rule is inconclusive or was not tested, and what would decide it."""
    waiver: Waiver | None = None
    previous: Metric | None = None
    """The figure in the baseline report."""
    previous_people: tuple[Point, ...] = Field(default=(), exclude_if=lambda curve: not curve)
    """How many people a known breach reached in the baseline report, by the metric's value."""
    change: Literal["new", "unchanged", "worsened", "fixed"] | None = None
    """How a breach compares with the baseline report."""


class Finding(Measurement):
    """A measurement, with the checks of the rules that bear on it."""

    status: Status
    """The worst of its checks. A finding that no rule covers is `not_tested`."""
    checks: tuple[Check, ...] = ()
    """Worst first."""
    relies_on: tuple[str, ...] = ()
    """Declared controls without which the finding would not pass."""
    without_controls: Metrics = {}
    attestations: tuple[Attestation, ...] = ()
    """Those that vouch for the controls in `relies_on`."""
    location: Location | None = None


class Effect(Record):
    """What a mitigation did to one metric of one finding."""

    attack: str
    subject: str | None = None
    metric: str
    before: Metric
    after: Metric
    status_before: Status
    status_after: Status
    basis: Basis = "measured"
    """How the figure afterwards came about."""


class Trial(Record):
    """One setting of a mitigation, applied and attacked again."""

    label: str
    effects: tuple[Effect, ...]
    cost: Metrics = {}
    facts: Facts = {}
    passes: bool
    """Every rule that the mitigation was tried against then passes."""
    reference: bool = False
    """Shown for comparison, and never recommended."""
    ruled_out: str | None = None
    """The constraint of the policy that it breaks."""


class MitigationResult(Record):
    """All settings of one mitigation that were tried on a target."""

    name: str
    attacks: tuple[str, ...]
    trials: tuple[Trial, ...] = ()
    """Cheapest first."""
    advice: str | None = None
    """Set where the mitigation could not be measured: why not, and what would enable it."""


class Step(Record):
    """One mitigation of a plan, at the setting that was chosen."""

    mitigation: str
    label: str
    cost: Metrics = {}
    facts: Facts = {}
    command: str | None = None
    recipe: str | None = None
    """Code that does the step in the user's own library."""


class Plan(Record):
    """The cheapest combination found that passes, or the nearest to it."""

    passes: bool
    steps: tuple[Step, ...]
    lines: str
    """YAML to merge into the target file once the steps are deployed."""
    effects: tuple[Effect, ...]
    concerns: Concerns = {}
    """The verdicts for people and for copying once the steps are deployed."""
    left_open: tuple[str, ...] = ()
    """For what no step within the constraints mends: why, and which choices are left."""


class Overview(Record):
    """What a target turned out to hold, before any attack."""

    period: tuple[date, date] | None = None
    """The first and last day of a trace whose times are dates."""
    facts: Facts = {}
    tables: dict[str, tuple[Facts, ...]] = {}
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class TargetReport(Record):
    """All that the audit found out about one target."""

    name: str
    kind: Literal["model", "trace"]
    verdict: Verdict
    concerns: Concerns = {}
    context: Context = Context()
    overview: Overview
    findings: tuple[Finding, ...]
    mitigations: tuple[MitigationResult, ...] = ()
    plan: Plan | None = None


class Coverage(Record):
    """Rules counted once for each target, and each subject, that they bear on."""

    rules: int
    tested: int
    by_status: dict[Status, int]


class WaiverUse(Record):
    """What became of a waiver in this audit."""

    waiver: Waiver
    status: Literal["applied", "expired", "exceeded", "unused"]


class AttestationUse(Record):
    """What became of an attestation in this audit."""

    attestation: Attestation
    status: Literal["applied", "expired", "unused"]


class Cover(Record):
    """Whom the report is for and from."""

    client: str | None = None
    author: str | None = None
    logo: Annotated[str, StringConstraints(pattern=r"^data:image/[a-z+]+;base64,[\w+/=]+$")] | None = None
    accent: Annotated[str, StringConstraints(pattern=r"^#[0-9a-fA-F]{6}$")] | None = None


class InputFile(Record):
    """A file that the audit read."""

    path: str
    sha256: str


class Provenance(Record):
    """When, with which software and from which files a report was made."""

    created: datetime
    seed: int
    engine: str
    versions: dict[str, str]
    inputs: tuple[InputFile, ...]
    policy: dict[str, JsonValue]
    baseline_created: datetime | None = None


class Report(Record):
    """The result of an audit."""

    schema_version: Literal[1, 2] = 2
    """Version 2 only adds to version 1."""
    verdict: Verdict
    concerns: Concerns = {}
    exit_code: Literal[0, 1, 3]
    policy: str
    attacker: Attacker
    coverage: Coverage
    targets: tuple[TargetReport, ...]
    waivers: tuple[WaiverUse, ...] = ()
    attestations: tuple[AttestationUse, ...] = ()
    cover: Cover = Cover()
    provenance: Provenance
