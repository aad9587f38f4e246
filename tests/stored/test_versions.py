"""Files that users stored with a release open, whole, in every later one. Never edit the v* folders."""

import json
from pathlib import Path

import pytest

import auditor
from auditor.report import FORMATS, render

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")), ids=lambda f: f.name)


def holds(now, stored):
    """All that was stored is still there; later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_stored_report_opens_whole_and_renders(folder):
    report = auditor.read_report(folder / "report.json")
    assert holds(json.loads(render(report, "json")), json.loads((folder / "report.json").read_text()))
    assert all(render(report, name) for name in FORMATS if name != "pdf")


def test_stored_targets_and_policies_still_audit_against_their_report(folder):
    assert list(auditor.check(folder / "model.yaml", folder / "policy.yaml")) == ["Stored model"]
    keys = {"baseline": folder / "report.json", "only": ["identification"], "mitigations": False}
    finding = auditor.audit(folder / "trace.yaml", folder / "policy.yaml", **keys).targets[0].findings[0]
    assert (finding.status, finding.metrics["min_k"].value) == ("known", 3)
