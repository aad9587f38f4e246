"""Holding measurements against rules, by their intervals."""

import math
from collections.abc import Iterable, Sequence

from auditor.core.measurements import Measurement, Metric
from auditor.core.names import find_name
from auditor.core.policy_terms import SEVEREST_FIRST, Rule
from auditor.core.report import WORST_FIRST, Check, Finding, Status


def judge(measurement: Measurement, rules: Sequence[Rule]) -> Finding:
    """Hold a measurement against its rules. A subject's own rule replaces the general one for that metric."""
    general = {r.metric: r for r in rules if r.attack == measurement.attack and r.subject is None}
    own = {r.metric: r for r in rules if (r.attack, r.subject) == (measurement.attack, measurement.subject)}
    finding = Finding(**dict(measurement), status="not_tested")
    checks = (_check(measurement, rule) for rule in (general | own).values())
    return with_checks(finding, (_advised(measurement, check) for check in checks))


def with_checks(finding: Finding, checks: Iterable[Check]) -> Finding:
    """Return the finding with these checks, worst first, and with the status of the worst."""
    ordered = sorted(
        checks, key=lambda c: (WORST_FIRST.index(c.status), SEVEREST_FIRST.index(c.rule.severity))
    )
    status = ordered[0].status if ordered else "not_tested"
    return finding.model_copy(update={"checks": tuple(ordered), "status": status})


def match_subjects(rules: Sequence[Rule], measurements: Sequence[Measurement]) -> list[Rule]:
    """Return the rules with each subject spelled as the measurements spell it."""
    subjects = [measurement.subject for measurement in measurements if measurement.subject]
    return [
        rule.model_copy(update={"subject": find_name(rule.subject, subjects)}) if rule.subject else rule
        for rule in rules
    ]


def absent_subjects(measurements: Sequence[Measurement], rules: Sequence[Rule]) -> list[Measurement]:
    """Return a placeholder for each subject that a rule names and the attack did not measure."""
    measured = {(m.attack, m.subject) for m in measurements}
    attacks = {m.attack for m in measurements if m.applies}
    named = dict.fromkeys((r.attack, r.subject) for r in rules if r.subject and r.attack in attacks)
    return [
        Measurement(attack=attack, subject=subject, missing=f"This attack has no subject '{subject}' here.")
        for attack, subject in named
        if (attack, subject) not in measured
    ]


def excess(rule: Rule, metric: Metric) -> tuple[float, float]:
    """Return the least and the most by which the metric's interval allows it to be beyond the limit."""
    if metric.value is not None and metric.low is None and metric.high is None:
        low = high = metric.value
    else:
        low = -math.inf if metric.low is None else metric.low
        high = math.inf if metric.high is None else metric.high
    least, most = sorted(rule.worse_by(end, rule.limit) for end in (low, high))
    return least, most


def _check(measurement: Measurement, rule: Rule) -> Check:
    """Hold every deciding strategy against the rule, and return the worst outcome."""
    if measurement.missing:
        blocks = rule.required and measurement.applies
        return Check(rule=rule, status="inconclusive" if blocks else "not_tested", reason=measurement.missing)
    checks = [
        _check_metric(strategy.metrics[rule.metric], rule, name)
        for name, strategy in measurement.strategies.items()
        if strategy.decides and rule.metric in strategy.metrics
    ] or [_check_metric(measurement.metrics.get(rule.metric, Metric()), rule, None)]
    worst = min(checks, key=lambda check: (WORST_FIRST.index(check.status), -_risk(check)))
    if measurement.doubt:
        return worst.model_copy(update={"status": "inconclusive", "reason": measurement.doubt})
    if measurement.incomplete and worst.status == "pass":
        return worst.model_copy(update={"status": "inconclusive", "reason": measurement.incomplete})
    return worst


def _advised(measurement: Measurement, check: Check) -> Check:
    """Keep an advisory rule that is breached, or undecided, from blocking."""
    if (check.rule.advisory or measurement.advisory) and check.status in ("fail", "inconclusive"):
        return check.model_copy(update={"status": "advisory"})
    return check


def _risk(check: Check) -> float:
    value = check.measured.value if check.measured else None
    return -math.inf if value is None else check.rule.worse_by(value, 0)


def _check_metric(metric: Metric, rule: Rule, strategy: str | None) -> Check:
    least, most = excess(rule, metric)
    status: Status = "fail" if least > 0 else "pass" if most <= 0 else "inconclusive"
    reason = _why_undecided(metric, rule) if status == "inconclusive" else None
    return Check(rule=rule, status=status, measured=metric, strategy=strategy, reason=reason)


def _why_undecided(metric: Metric, rule: Rule) -> str:
    if metric.value is None and metric.low is None and metric.high is None:
        return f"The metric {rule.metric} is undefined on this input."
    if metric.value is None or metric.low is None or metric.high is None:
        return "Only a bound is known, and it does not settle the rule. Complete data would decide it."
    if isinstance(metric.value, int):
        return f"The count is only known to lie between {metric.low:,} and {metric.high:,}."
    return (
        f"The 95% interval, {metric.low:.2f} to {metric.high:.2f}, includes the limit of {rule.limit:g}. "
        "More rows or users to score on would narrow it, and a mitigation would move it clear of the limit."
    )
