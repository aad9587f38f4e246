"""What the sentences and tables about one finding are made from."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from auditor.core.measurements import Facts, Metric, Point, Strategy
from auditor.core.policy_terms import Rule
from auditor.core.report import WORST_FIRST, Check, Finding, Status

MAX_METHODS = 5


def judged(finding: Finding) -> Check | None:
    """Return the check that gives a finding its status, if it has a figure."""
    check = finding.checks[0] if finding.checks else None
    return check if check and check.measured and check.measured != Metric() else None


def judged_metric(finding: Finding) -> str | None:
    """Return the name of the metric that gives a finding its status."""
    return check.rule.metric if (check := judged(finding)) else None


def narrowed(finding: Finding, check: Check) -> Finding:
    """Return the finding as if `check` were its only one, so that its headline quotes that figure."""
    return finding.model_copy(update={"checks": (check,), "status": check.status})


def value_of(metrics: Mapping[str, Metric], name: str) -> float | None:
    """Return a metric's value, or None if it is absent or undefined."""
    return metrics.get(name, Metric()).value


def rule_on(finding: Finding, metric: str) -> Rule | None:
    """Return the rule that limits one of the finding's metrics."""
    return next((check.rule for check in finding.checks if check.rule.metric == metric), None)


def lacks_data(check: Check) -> bool:
    """Tell whether a check is undecided only because its 95% interval includes the limit."""
    metric = check.measured
    if not metric or not isinstance(metric.value, float) or metric.low is None or metric.high is None:
        return False
    return check.status != "pass" and metric.low <= check.rule.limit <= metric.high


def best_methods(finding: Finding, metric: str) -> dict[str, Strategy]:
    """Return the deciding strategies that scored highest, then those that only serve as a comparison."""
    ranked = sorted(finding.strategies.items(), key=lambda item: -(value_of(item[1].metrics, metric) or 0))
    deciding = [item for item in ranked if item[1].decides]
    return dict(deciding[:MAX_METHODS] + [item for item in ranked if not item[1].decides])


def method_curves(finding: Finding, metric: str, labels: Mapping[str, str]) -> dict[str, Iterable[Point]]:
    """Return the deciding strategies' curves of a metric by their labels, the strongest first."""
    return {
        labels.get(name, name): strategy.curves[metric]
        for name, strategy in best_methods(finding, metric).items()
        if strategy.decides and metric in strategy.curves
    }


def remarks(finding: Finding, word: Callable[[Finding, Check], str]) -> list[str]:
    """Return what `word` says of each of a finding's checks, without repeats."""
    return list(filter(None, dict.fromkeys(word(finding, check).strip() for check in finding.checks)))


def tally(findings: Iterable[Finding]) -> dict[Status, int]:
    """Count findings by status, worst first."""
    counts = Counter(finding.status for finding in findings)
    return {status: counts[status] for status in WORST_FIRST if counts[status]}


def columns(rows: Sequence[Facts]) -> dict[str, bool]:
    """Return the columns of a table of facts that are not empty, each with whether it holds numbers."""
    found: dict[str, bool] = {}
    for row in rows:
        for name, fact in row.items():
            found[name] = found.get(name, False) or isinstance(fact, int | float)
    return {name: found[name] for name in found if any(row.get(name) is not None for row in rows)}
