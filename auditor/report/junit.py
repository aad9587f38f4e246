"""JUnit XML: a suite for each target, a test case for each check. Red exactly when the gate blocks."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditor.core.report import Check, Finding, Report, TargetReport
from auditor.report.standing import Standing, standings
from auditor.report.wording import Wording, printable


def to_junit(report: Report, wording: Wording) -> str:
    """Return the report as JUnit XML."""
    root = Element("testsuites", name="privacy-auditor")
    root.extend(_suite(report, stands, wording) for stands in standings(report))
    if report.exit_code and not root.findall(".//failure") + root.findall(".//error"):
        suite = SubElement(root, "testsuite", name="Policy")  # no rule was tested
        case = SubElement(suite, "testcase", classname="Policy", name="verdict")
        SubElement(case, "error", type="inconclusive", message=wording.say("verdict", report))
    for group in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(attribute, str(len(group.findall(f".//{tag}"))))
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return printable(tostring(root, encoding="unicode", xml_declaration=True)) + "\n"


def _suite(report: Report, stands: Standing, wording: Wording) -> Element:
    target = stands.target
    suite = Element("testsuite", name=target.name, timestamp=f"{report.provenance.created:%Y-%m-%dT%H:%M:%S}")
    for finding in target.findings:
        for check in finding.checks:
            name = wording.say("check_title", finding, check)
            case = SubElement(suite, "testcase", classname=target.name, name=name)
            case.append(_outcome(report, target, finding, check, wording))
    SubElement(suite, "system-out").text = wording.say("concerns", stands)
    return suite


def _outcome(
    report: Report, target: TargetReport, finding: Finding, check: Check, wording: Wording
) -> Element:
    if check.status == "pass":
        outcome = Element("system-out")
    else:
        blocks = check.status == "inconclusive" and report.exit_code != 0
        tag = "failure" if check.status == "fail" else "error" if blocks else "skipped"
        outcome = Element(tag, type=check.status, message=wording.say("judgement", finding, check))
    outcome.text = wording.say("alert", target, finding, check)
    return outcome
