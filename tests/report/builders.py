"""Reports made by hand, for the renderers' tests."""

from collections import Counter
from datetime import UTC, date, datetime

from auditor.core.measurements import Metric
from auditor.core.policy_terms import Attacker, Rule, Waiver
from auditor.core.report import (
    Check,
    Cover,
    Coverage,
    Effect,
    Finding,
    Location,
    MitigationResult,
    Overview,
    Plan,
    Provenance,
    Report,
    Step,
    TargetReport,
    Trial,
    WaiverUse,
)
from auditor.report.wording import Wording

RULES = {
    "obliviousness": Rule(attack="obliviousness", metric="failed_tests", max=0, severity="critical"),
    "extraction": Rule(attack="extraction", metric="kappa", max=0.8, severity="high"),
    "membership": Rule(attack="membership", metric="auc", max=0.6),
    "attribute_inference": Rule(attack="attribute_inference", metric="advantage", max=0.1),
    "stored_data": Rule(attack="stored_data", metric="stored_rows", max=0, severity="critical"),
    "identification": Rule(attack="identification", metric="min_k", min=5, severity="critical"),
    "sensitive_attribute": Rule(attack="sensitive_attribute", metric="advantage", max=0.2),
    "reidentification": Rule(attack="reidentification", metric="advantage", max=0.2),
    "hash_inversion": Rule(attack="hash_inversion", metric="advantage", max=0.2, severity="low"),
}
WAIVER = Waiver(
    attack="hash_inversion", reason="Public catalogue", approved_by="DPO", expires=date(2027, 6, 30)
)
HOSTILE = "</title><blink onload='x'>\"&amp; {{ 7*7 }} {% if %} *a* |`[b](c)` ]]> Данные 数据"


def about(value, margin=0.02):
    return Metric(value=value, low=max(0, value - margin), high=min(1, value + margin))


def finding(attack="extraction", status="fail", measured=None, *, check=None, **fields):
    rule, measured = RULES[attack], measured or about(0.93)
    judged = {"measured": measured, "waiver": WAIVER if status == "waived" else None} | (check or {})
    defaults = {
        "metrics": {rule.metric: measured},
        "checks": [Check(rule=rule, status=status, **judged)],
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


def every_status():
    findings = (
        finding(),
        finding("membership", "inconclusive", about(0.6), check={"reason": "More rows would decide it."}),
        finding(
            "reidentification",
            "known",
            subject="item",
            check={"change": "unchanged", "previous": about(0.92)},
        ),
        finding("hash_inversion", "waived", subject="brand"),
        finding("identification", "pass", Metric(value=12)),
        finding("attribute_inference", "not_tested", missing="Add `sensitive`.", check={"measured": None}),
    )
    audited = report(target(*findings), waivers=[WaiverUse(waiver=WAIVER, status="applied")])
    compared = audited.provenance.model_copy(update={"baseline_created": datetime(2026, 12, 1, tzinfo=UTC)})
    return audited.model_copy(update={"provenance": compared})


def effect(attack="extraction", after=0.5, status="pass", subject=None):
    figures = {"metric": RULES[attack].metric, "before": about(0.93), "after": about(after)}
    return Effect(attack=attack, subject=subject, status_before="fail", status_after=status, **figures)


def named_everywhere(name):
    """A report with this text in each place that a user can fill."""
    waiver = WAIVER.model_copy(update=dict.fromkeys(("subject", "target", "reason", "approved_by"), name))
    effects = [effect("hash_inversion", subject=name)]
    findings = [finding(attack, subject=name, notes=[name], relies_on=[name]) for attack in RULES]
    findings.append(finding("hash_inversion", "waived", subject="other", check={"waiver": waiver}))
    audited = target(
        *findings,
        name=name,
        overview=Overview(facts={"label": name}, tables={"tables": [{"table": name}]}, warnings=[name]),
        mitigations=[
            MitigationResult(
                name="oblivious_access",
                attacks=["hash_inversion"],
                trials=[Trial(label=name, effects=effects, passes=True)],
            )
        ],
        plan=Plan(
            passes=True,
            steps=[Step(mitigation="oblivious_access", label=name, command=name)],
            lines=name,
            effects=effects,
        ),
    )
    uses = [WaiverUse(waiver=waiver, status="applied")]
    return report(audited, policy=name, waivers=uses, cover=Cover(client=name, author=name))


def headline(finding, with_limit=True):
    return Wording().say("headline" if with_limit else "result", finding)
