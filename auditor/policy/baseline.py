"""Comparing findings with an earlier report, so that only new or worse breaches block."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import MetricSpec
from auditor.core.measurements import Metric, Point
from auditor.core.policy_terms import Attacker
from auditor.core.report import Check, Finding, Report
from auditor.policy.rules import excess, with_checks
from auditor.policy.waivers import DECIMALS


@dataclass(frozen=True)
class KnownBreach:
    """What the baseline holds of a rule that was breached, or whose interval held its limit."""

    figure: Metric
    people: tuple[Point, ...]
    """How many people were at or below each value, where the metric has a `people_curve`."""


def require_same_attacker(baseline: Report, attacker: Attacker, path: Path | None) -> None:
    """Refuse a baseline that was measured with another query budget, as its figures do not compare."""
    if baseline.attacker != attacker:
        then, now = (f"queries: {a.queries}, accounts: {a.accounts}" for a in (baseline.attacker, attacker))
        message = f"the baseline had another attacker budget ({then}) than the policy ({now}); make a new one"
        raise InputError(Problem(message, path))


def compare(finding: Finding, target: str, baseline: Report, metrics: Mapping[str, MetricSpec]) -> Finding:
    """Mark each check as new, unchanged, worsened or fixed. An unchanged breach is `known`."""
    earlier = {
        check.rule.metric: (old, check)
        for report in baseline.targets
        if report.name == target
        for old in report.findings
        if (old.attack, old.subject) == (finding.attack, finding.subject)
        for check in old.checks
    }

    def compared(check: Check) -> Check:
        metric = metrics[check.rule.metric]
        old, old_check = earlier.get(metric.name, (None, None))
        if old and old_check and (known := _known_breach(old, old_check, metric, baseline)):
            return _against_breach(finding, check, known, metric)
        previous = old_check.measured if old_check else None
        return check.model_copy(
            update={"previous": previous, "change": "new" if check.status == "fail" else None}
        )

    return with_checks(finding, map(compared, finding.checks))


def _known_breach(old: Finding, check: Check, metric: MetricSpec, baseline: Report) -> KnownBreach | None:
    """Return what a check of the baseline excuses, if anything."""
    people = old.curves.get(metric.people_curve or "", ())
    if baseline.provenance.baseline_created:
        # This report was itself held against a baseline. It hands on only that one's breaches and figures,
        # or a breach that blocked it would pass on the retry.
        if check.change not in ("unchanged", "worsened") or check.previous is None:
            return None
        return KnownBreach(check.previous, check.previous_people or people)
    if old.doubt or check.measured is None or check.measured.value is None:
        return None
    # A waived breach is not carried over, or its waiver would never expire. Nor is a mere bound.
    holds_limit = check.status == "inconclusive" and 0 < excess(check.rule, check.measured)[1] < math.inf
    return KnownBreach(check.measured, people) if check.status == "fail" or holds_limit else None


def _against_breach(finding: Finding, check: Check, known: KnownBreach, metric: MetricSpec) -> Check:
    check = check.model_copy(update={"previous": known.figure, "previous_people": known.people})
    if check.status == "pass":
        return check.model_copy(update={"change": "fixed"})
    if check.status not in ("fail", "inconclusive") or check.measured is None:
        return check
    if finding.doubt or finding.incomplete:  # what the attack did not see may be worse
        return check
    wider = _wider_reach(finding.curves.get(metric.people_curve or "", ()), known, check)
    if wider or not _no_worse(check, check.measured, known.figure):
        return check.model_copy(update={"change": "worsened", "reason": wider or check.reason})
    return check.model_copy(update={"status": "known", "change": "unchanged"})


def _no_worse(check: Check, now: Metric, then: Metric) -> bool:
    """Tell whether a figure is within the rule's tolerance of the earlier one.

    Where the rule is undecided, or the figure is only a bound, the risky end of the interval must be too.
    """
    if now.value is None or then.value is None:
        return False
    rule = check.rule
    changes = [rule.worse_by(now.value, then.value)]
    end_now, end_then = excess(rule, now)[1], excess(rule, then)[1]
    if (check.status == "inconclusive" or end_now == math.inf) and end_then != math.inf:
        changes.append(end_now - end_then)
    return round(max(changes), DECIMALS) <= rule.tolerance


def _wider_reach(people: tuple[Point, ...], known: KnownBreach, check: Check) -> str | None:
    """Say how the breach reaches more people than it did, if it does.

    The figure of the one worst-off person stays at k = 1 whether five people are singled out or five
    hundred. The rule's tolerance shifts the earlier curve, as it does the figure.
    """
    rule = check.rule
    for point in people:
        if point.x is None or rule.worse_by(point.x, rule.limit) <= 0:
            continue
        reach = point.x + rule.tolerance
        before = [p.y.value or 0 for p in known.people if p.x is not None and p.x <= reach]
        if before and any(p.x == point.x for p in known.people) and (point.y.value or 0) > max(before):
            return (
                f"{point.y.value:,} people now have a figure of {point.x:g} or less; "
                f"in the baseline report {max(before):,} had."
            )
    return None
