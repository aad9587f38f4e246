"""SARIF 2.1.0, as GitHub's code scanning wants it: one alert for each rule that is breached or undecided."""

import hashlib
import json
from collections import Counter
from typing import Any
from urllib.parse import quote

from auditor.core.policy_terms import Rule
from auditor.core.report import Check, Finding, Location, Report, TargetReport
from auditor.report.appendices import checks
from auditor.report.standing import standings
from auditor.report.wording import Wording

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
MAX_DESCRIPTION = 1024
# A pass or a waived breach would become an alert. Leaving out a known breach would close its alert as fixed.
LEVELS = {"fail": "error", "inconclusive": "warning", "known": "note", "advisory": "note"}
BASELINE_STATES = {"new": "new", "unchanged": "unchanged", "worsened": "updated"}
SECURITY_SEVERITIES = {
    "critical": "9.5",
    "high": "8.0",
    "medium": "5.5",
    "low": "2.0",
}  # within GitHub's bands

Json = dict[str, Any]


def to_sarif(report: Report, wording: Wording, stamp: str) -> str:
    """Return the report as a SARIF log. `stamp` identifies the audit."""
    rules = {_rule_id(check.rule): check.rule for _, _, check in checks(report)}
    seen: Counter[str] = Counter()
    results = []
    for target, finding, check in checks(report):
        # No figure or line goes into the fingerprint, so that an alert lives on from run to run.
        identity = json.dumps([target.name, finding.subject, _rule_id(check.rule)])
        seen[identity] += 1
        if check.status in LEVELS:
            fingerprint = hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()
            results.append(_result(target, finding, check, fingerprint, wording))
    driver = {
        "name": "privacy-auditor",
        "version": report.provenance.versions.get("privacy-auditor", "unknown"),
        "rules": [_rule(rule, wording) for rule in rules.values()],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "exitCode": report.exit_code}],
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": {
            "verdict": report.verdict,
            "summary": wording.say("verdict", report),
            "concerns": {s.target.name: wording.say("concerns", s) for s in standings(report)},
            "audit": stamp,
        },
    }
    log = {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=1, ensure_ascii=False) + "\n"


def _rule_id(rule: Rule) -> str:
    return "/".join(quote(part, safe="") for part in (rule.attack, rule.metric, rule.subject) if part)


def _rule(rule: Rule, wording: Wording) -> Json:
    return {
        "id": _rule_id(rule),
        "shortDescription": {"text": wording.say("rule_title", rule)[:MAX_DESCRIPTION]},
        "fullDescription": {"text": wording.say("rule_description", rule)[:MAX_DESCRIPTION]},
        "help": {"text": wording.say("advice", rule.attack)},
        "defaultConfiguration": {"level": "error"},
        "properties": {
            "tags": ["security", "privacy"],
            "security-severity": SECURITY_SEVERITIES[rule.severity],
        },
    }


def _result(target: TargetReport, finding: Finding, check: Check, fingerprint: str, wording: Wording) -> Json:
    # A target that was built in Python has no file, and GitHub refuses a result without one.
    place = finding.location or Location(file="report.json", line=1, column=1, end_column=2)
    region = {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.line,
        "endColumn": place.end_column,
    }
    result = {
        "ruleId": _rule_id(check.rule),
        "level": LEVELS[check.status],
        "message": {"text": _literal(wording.say("alert", target, finding, check))},
        "locations": [
            {"physicalLocation": {"artifactLocation": {"uri": quote(place.file)}, "region": region}}
        ],
        # GitHub reads no other key. Without this one it hashes the line, which many alerts share.
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    }
    return result | (
        {"baselineState": BASELINE_STATES[check.change]} if check.change in BASELINE_STATES else {}
    )


def _literal(text: str) -> str:
    """Escape brackets and braces, which make links and placeholders in a SARIF message."""
    return text.translate(str.maketrans({"\\": "\\\\", "[": r"\[", "]": r"\]", "{": "{{", "}": "}}"}))
