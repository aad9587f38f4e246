import json

import jsonschema

from auditor.core.report import Check
from auditor.report import render
from tests.report.builders import RULES, about, every_status, finding, headline, report, target


def run_of(audited):
    return json.loads(render(audited, "sarif"))["runs"][0]


def fingerprints(audited):
    return [result["partialFingerprints"] for result in run_of(audited)["results"]]


def test_validates_against_the_schema(shared):
    schema = json.loads((shared / "schemas/sarif-schema-2.1.0.json").read_text())
    jsonschema.validate(json.loads(render(every_status(), "sarif")), schema)


def test_meets_the_rules_of_github():
    wordy = Check(rule=RULES["membership"].model_copy(update={"rationale": "Why. " * 400}), status="fail")
    audited = report(target(finding(), finding("membership", checks=[wordy], location=None)))
    log = json.loads(render(audited, "sarif"))
    run = log["runs"][0]
    assert log["$schema"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert len(run["results"]) == 2
    for result in run["results"]:
        rule, place = rules[result["ruleId"]], result["locations"][0]["physicalLocation"]
        assert rule["shortDescription"]["text"]
        assert rule["help"]["text"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert "security" in rule["properties"]["tags"]
        assert isinstance(rule["properties"]["security-severity"], str)
        assert result["partialFingerprints"]["primaryLocationLineHash"]
        assert not place["artifactLocation"]["uri"].startswith("/")
        assert set(place["region"]) == {"startLine", "startColumn", "endLine", "endColumn"}


def test_a_result_has_the_headline_and_the_place_of_its_finding():
    (result,) = run_of(report(target(finding())))["results"]
    place = result["locations"][0]["physicalLocation"]
    assert headline(finding(), with_limit=False) in result["message"]["text"]
    assert place["artifactLocation"]["uri"] == "targets/my%20target.yaml"
    assert place["region"] == {"startLine": 7, "startColumn": 3, "endLine": 7, "endColumn": 8}


def test_passes_and_waived_breaches_raise_no_alert():
    assert [result["level"] for result in run_of(every_status())["results"]] == ["error", "warning", "note"]


def test_an_alert_keeps_its_fingerprint_when_its_figure_or_its_neighbours_change():
    first, second = (finding("hash_inversion", subject=name) for name in "ab")
    moved = finding("hash_inversion", measured=about(0.5), subject="b", location=None)
    both = fingerprints(report(target(first, second)))
    assert both[0] != both[1]
    assert fingerprints(report(target(moved))) == both[1:]


def test_a_name_makes_no_link_or_placeholder():
    (result,) = run_of(report(target(finding(), name="[a](1) {0}")))["results"]
    assert result["message"]["text"].startswith(r"\[a\](1) {{0}}")
