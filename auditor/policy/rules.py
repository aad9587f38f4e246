"""Holding measurements against rules, by their intervals."""

import math
from collections.abc import Iterable, Sequence

from auditor.core.measurements import Measurement, Metric
from auditor.core.report import SEVEREST_FIRST, WORST_FIRST, Check, Finding, Rule, Status


def judge(measurement: Measurement, rules: Sequence[Rule]) -> Finding:
    general = {r.metric: r for r in rules if r.attack == measurement.attack and r.subject is None}
    own = {r.metric: r for r in rules if (r.attack, r.subject) == (measurement.attack, measurement.subject)}
    finding = Finding(**dict(measurement), status="not_tested")
    return with_checks(finding, (_check(measurement, rule) for rule in (general | own).values()))


def with_checks(finding: Finding, checks: Iterable[Check]) -> Finding:
    ordered = sorted(
        checks, key=lambda c: (WORST_FIRST.index(c.status), SEVEREST_FIRST.index(c.rule.severity))
    )
    status = ordered[0].status if ordered else "not_tested"
    return finding.model_copy(update={"checks": tuple(ordered), "status": status})


def absent_subjects(measurements: Sequence[Measurement], rules: Sequence[Rule]) -> list[Measurement]:
    """A rule for a subject that the target lacks, perhaps by a typing error, must not vanish."""
    measured = {(m.attack, m.subject) for m in measurements}
    attacks = {m.attack for m in measurements if m.applies}
    named = dict.fromkeys((r.attack, r.subject) for r in rules if r.subject and r.attack in attacks)
    return [
        Measurement(attack=attack, subject=subject, missing=f"This attack has no subject '{subject}' here.")
        for attack, subject in named
        if (attack, subject) not in measured
    ]


def excess(rule: Rule, metric: Metric) -> tuple[float, float]:
    """The least and the most by which the metric's interval allows it to be beyond the limit."""
    if metric.value is not None and metric.low is None and metric.high is None:
        low = high = metric.value
    else:
        low = -math.inf if metric.low is None else metric.low
        high = math.inf if metric.high is None else metric.high
    least, most = sorted(rule.worse_by(end, rule.limit) for end in (low, high))
    return least, most


def _check(measurement: Measurement, rule: Rule) -> Check:
    if measurement.missing:
        blocks = rule.required and measurement.applies
        return Check(rule=rule, status="inconclusive" if blocks else "not_tested", reason=measurement.missing)
    checks = [
        _hold(strategy.metrics[rule.metric], rule, name)
        for name, strategy in measurement.strategies.items()
        if strategy.decides and rule.metric in strategy.metrics
    ] or [_hold(measurement.metrics.get(rule.metric, Metric()), rule, None)]
    worst = min(checks, key=lambda check: (WORST_FIRST.index(check.status), -_risk(check)))
    if measurement.doubt:
        return worst.model_copy(update={"status": "inconclusive", "reason": measurement.doubt})
    return worst


def _risk(check: Check) -> float:
    value = check.measured.value if check.measured else None
    return -math.inf if value is None else check.rule.worse_by(value, 0)


def _hold(metric: Metric, rule: Rule, strategy: str | None) -> Check:
    least, most = excess(rule, metric)
    status: Status = "fail" if least > 0 else "pass" if most <= 0 else "inconclusive"
    reason = _what_would_decide(metric, rule) if status == "inconclusive" else None
    return Check(rule=rule, status=status, measured=metric, strategy=strategy, reason=reason)


def _what_would_decide(metric: Metric, rule: Rule) -> str:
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
