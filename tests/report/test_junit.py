from xml.etree import ElementTree

import pytest
import xmlschema

from auditor.report import render
from tests.report.builders import every_status, finding, report, target


def counts(audited):
    root = ElementTree.fromstring(render(audited, "junit"))
    return [int(root.get(name)) for name in ("tests", "failures", "errors")]


@pytest.mark.parametrize("audited", [every_status(), report(target())])
def test_validates_against_the_schema(shared, audited):
    xmlschema.validate(render(audited, "junit").decode(), shared / "schemas/junit-10.xsd")


def test_each_status_has_its_outcome():
    cases = ElementTree.fromstring(render(every_status(), "junit")).findall(".//testcase")
    assert [case[0].tag for case in cases] == [
        "failure",
        "error",
        "skipped",
        "skipped",
        "system-out",
        "skipped",
    ]
    assert counts(every_status()) == [6, 1, 1]


def test_an_undecided_rule_is_red_only_if_it_blocks():
    undecided = target(finding(status="inconclusive"))
    assert counts(report(undecided)) == [1, 0, 1]
    assert counts(report(undecided, exit_code=0)) == [1, 0, 0]


def test_an_audit_that_tested_nothing_is_red():
    assert counts(report(target(finding(status="not_tested", missing="Add rows.")))) == [2, 0, 1]
