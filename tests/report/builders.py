"""Reports made by hand, for the renderers' tests."""

from collections import Counter
from datetime import UTC, date, datetime

from auditor.core.measurements import Metric
from auditor.core.report import (
    Attacker,
    Check,
    Coverage,
    Finding,
    Location,
    Overview,
    Provenance,
    Report,
    Rule,
    TargetReport,
    Waiver,
)

RULES = {
    "extraction": Rule(attack="extraction", metric="kappa", max=0.8, severity="high"),
    "membership": Rule(attack="membership", metric="auc", max=0.6),
    "attribute_inference": Rule(attack="attribute_inference", metric="advantage", max=0.1),
    "identification": Rule(attack="identification", metric="min_k", min=5, severity="critical"),
    "sensitive_attribute": Rule(attack="sensitive_attribute", metric="advantage", max=0.2),
    "reidentification": Rule(attack="reidentification", metric="advantage", max=0.2),
    "hash_inversion": Rule(attack="hash_inversion", metric="advantage", max=0.2, severity="low"),
}
WAIVER = Waiver(
    attack="hash_inversion", reason="Public catalogue", approved_by="DPO", expires=date(2027, 6, 30)
)


def about(value, margin=0.02):
    return Metric(value=value, low=max(0, value - margin), high=min(1, value + margin))


def finding(attack="extraction", status="fail", measured=None, *, check=None, **fields):
    rule, measured = RULES[attack], measured or about(0.93)
    judged = {"waiver": WAIVER if status == "waived" else None} | (check or {})
    defaults = {
        "metrics": {rule.metric: measured},
        "checks": [Check(rule=rule, status=status, measured=measured, **judged)],
        "location": Location(file="targets/my target.yaml", line=7, column=3, end_column=8),
    }
    return Finding(attack=attack, status=status, **defaults | fields)


def target(*findings, name="Lending", **fields):
    statuses = {f.status for f in findings}
    verdict = next((s for s in ("fail", "inconclusive") if s in statuses), "pass")
    defaults = {"kind": "model", "verdict": verdict, "overview": Overview()}
    return TargetReport(name=name, findings=findings, **defaults | fields)


def report(*targets, **fields):
    counts = Counter(c.status for t in targets for f in t.findings for c in f.checks)
    tested = counts.total() - counts["not_tested"]
    verdict = "fail" if counts["fail"] else "inconclusive" if counts["inconclusive"] or not tested else "pass"
    defaults = {
        "verdict": verdict,
        "exit_code": {"pass": 0, "fail": 1, "inconclusive": 3}[verdict],
        "policy": "default",
        "attacker": Attacker(),
        "coverage": Coverage(rules=counts.total(), tested=tested, by_status=counts),
        "provenance": Provenance(
            created=datetime(2027, 1, 2, 9, 30, tzinfo=UTC),
            seed=0,
            engine="duckdb",
            versions={"privacy-auditor": "0.1.0"},
            inputs=[{"path": "model.onnx", "sha256": "ab" * 32}],
            policy={"name": "default"},
        ),
    }
    return Report(targets=targets, **defaults | fields)
