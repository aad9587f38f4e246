"""What a policy is made of. A report repeats these records as they were given."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainSerializer, StringConstraints, model_validator

from auditor.core.records import Record

Number = Annotated[
    float,
    AfterValidator(lambda number: int(number) if number.is_integer() else number),
    PlainSerializer(lambda number: number),
]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Severity = Literal["low", "medium", "high", "critical"]
SEVEREST_FIRST: tuple[Severity, ...] = ("critical", "high", "medium", "low")


class Rule(Record):
    """A limit on one metric of one attack."""

    attack: str
    metric: str
    subject: str | None = None
    """A table or attribute. Without one, the rule holds for all that have no rule of their own."""
    max: Number | None = None
    min: Number | None = None
    severity: Severity = "medium"
    required: bool = False
    """If the attack applies to a target but lacks its input, the rule is inconclusive."""
    advisory: bool = False
    """It is reported, and never blocks."""
    tolerance: float = Field(default=0, ge=0)
    """How far a known breach may worsen against the baseline."""
    rationale: str | None = None

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if (self.max is None) == (self.min is None):
            raise ValueError("a rule needs either max or min")
        return self

    @property
    def limit(self) -> float:
        """The rule's `max` or `min`, whichever it has."""
        return (self.min if self.max is None else self.max) or 0

    def worse_by(self, figure: float, reference: float) -> float:
        """Return how far the figure is on the risky side of the reference; negative on the safe side."""
        return figure - reference if self.max is not None else reference - figure


class Waiver(Record):
    """Someone's acceptance of a breach, or of an undecided rule, until a date."""

    attack: str
    subject: str | None = None
    target: str | None = None
    metric: str | None = None
    up_to: Number | None = None
    """The worst value that is still waived."""
    reason: Text
    approved_by: Text
    expires: date
    """The last day on which the waiver holds, in UTC."""


class Attestation(Record):
    """Someone's word, until a date, that a control which the audit cannot see is deployed."""

    control: Text
    """The key of the target file that declares it, such as `protection` or `drop`."""
    target: str | None = None
    confirmed_by: Text
    expires: date
    """The last day on which the attestation holds, in UTC."""
    evidence: str | None = None
    """What the person has seen, such as a design review."""


class Constraints(Record):
    """What a team can deploy. A plan holds no step that breaks these."""

    min_query_limit: int = Field(default=100, ge=1)
    """The fewest queries that an account must be allowed."""
    max_quality_loss: float = Field(default=0.02, ge=0, le=1)
    """The most that the model may lose of its AUC, or a regressor of its R²."""
    randomised_answers: bool = False
    """Whether clients may be given answers that are wrong on purpose."""


class Attacker(Record):
    """The query budget that a policy grants the attacker of a model."""

    queries: int = Field(default=1000, ge=1, le=1_000_000)
    accounts: int = Field(default=1, ge=1)
    """The budget is at most this many times the target's query limit."""
