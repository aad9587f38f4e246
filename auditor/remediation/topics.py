"""How far a finding is from a pass, as the plan search sees it."""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

from auditor.core.report import OPEN, Check, Finding
from auditor.policy.rules import excess


class Topic(NamedTuple):
    """What a finding is about, which identifies it across reruns."""

    attack: str
    subject: str | None


class TopicState(IntEnum):
    """From best to worst."""

    CLOSED = 0
    """It passes, is waived or advisory, or is held back only by something that no mitigation mends."""
    UNDECIDED = 1
    BREACHED = 2
    DOUBTFUL = 3
    """The figures themselves are in doubt, so the input needs mending first."""


def topic_of(finding: Finding) -> Topic:
    """Return the finding's attack and subject."""
    return Topic(finding.attack, finding.subject)


def state_of(finding: Finding, incurable: Collection[str]) -> TopicState:
    """Return a finding's state, disregarding rules that are undecided for an `incurable` reason."""
    checks = [check for check in finding.checks if check.status in OPEN and check.reason not in incurable]
    if finding.missing or not checks:
        return TopicState.CLOSED
    if finding.doubt:
        return TopicState.DOUBTFUL
    return TopicState.BREACHED if any(_margins(check)[0] > 0 for check in checks) else TopicState.UNDECIDED


def passes_narrowly(finding: Finding, share: float) -> bool:
    """Tell whether a finding passes by less than this share of the width of one of its intervals."""
    margins = map(_margins, finding.checks)
    return finding.status == "pass" and any(-most < share * (most - least) for least, most in margins)


def lacks_rows(finding: Finding) -> bool:
    """Tell whether nothing is breached, and an interval is wider than the range from no leak to its limit."""
    return state_of(finding, ()) == TopicState.UNDECIDED and any(
        most - least > abs(check.rule.limit - chance.value)
        for check in finding.checks
        for least, most in [_margins(check)]
        if (chance := finding.baseline.get(check.rule.metric)) and chance.value is not None
    )


def _margins(check: Check) -> tuple[float, float]:
    return excess(check.rule, check.measured) if check.measured else (0, 0)
