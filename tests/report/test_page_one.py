"""What a data protection officer needs before signing."""

import json
from datetime import date

import pytest
from markupsafe import Markup

from auditor.core.context import Context
from auditor.core.measurements import Metric
from auditor.core.report import Attestation, Overview
from auditor.report import render
from auditor.report.wording import Wording
from tests.report.builders import about, finding, report, target


def part(audited, anchor):
    page = Wording().page(audited).partition(f'<section id="{anchor}"')[2]
    return Markup(page.partition("</section>")[0].replace("<t", " <t")).striptags()


@pytest.mark.parametrize("name", ["html", "md", "junit", "sarif"])
def test_every_format_has_the_verdict_for_people_and_for_copying(name):
    audited = report(target(finding("membership", "pass"), finding(status="advisory", advisory=True)))
    assert "eople: pass; the model can be copied (advisory)" in render(audited, name).decode()


def test_a_special_category_comes_before_a_larger_leak_of_age():
    leaks = [
        finding("sensitive_attribute", measured=about(figure), subject=subject)
        for subject, figure in (("age", 0.95), ("expecting", 0.5))
    ]
    text = part(report(target(*leaks, context=Context(special_categories=["Expecting"]))), "summary")
    assert "special category" in text
    assert "Medium severity" in text
    assert text.index("expecting") < text.index("Also affected: age")


def test_each_failing_target_has_a_risk_on_page_one():
    attacks = ("identification", "sensitive_attribute", "reidentification", "hash_inversion")
    shops = [target(*map(finding, attacks), name=name) for name in ("North", "South")]
    assert "Model extraction · Lending" in part(report(*shops, target(finding())), "summary")


def test_verified_attested_and_declared_are_told_apart():
    vouched = Attestation(control="protection", confirmed_by="Platform lead", expires=date(2030, 6, 30))
    passes = (
        finding("hash_inversion", "pass", subject="item", basis="verified"),
        finding("reidentification", "pass", relies_on=["protection"], attestations=[vouched]),
        finding("identification", "pass", relies_on=["merge"]),
    )
    text = part(report(target(*passes)), "summary")
    assert "Verified on the trace: the protection of item." in text
    assert "Attested by Platform lead until 30 June 2030: oblivious access." in text
    assert "Only declared: the merging of rare values." in text


@pytest.mark.parametrize(("last_day", "is_old"), [(date(2026, 12, 1), False), (date(2026, 1, 2), True)])
def test_a_traces_dates_and_release_stand_beside_the_verdict(last_day, is_old):
    fields = {"overview": Overview(period=(date(2026, 1, 1), last_day)), "context": Context(release="v7")}
    text = part(report(target(finding("identification"), kind="trace", **fields)), "summary")
    assert "from 1 January 2026" in text
    assert "Version: v7" in text
    assert ("ended 365 days before this audit" in text) == is_old


def test_missing_context_is_shown_as_missing():
    text = part(report(target(finding(), context=Context(purpose="Scores loans"))), "target-1")
    assert "Purpose Scores loans Controller Not stated" in text


def test_each_target_is_signed_for_with_its_residual_risks():
    text = part(report(target(finding()), target(finding("membership", "pass"), name="Fraud")), "signoff")
    assert text.count("Review by") == 2
    assert text.index("Model extraction") < text.index("Fraud")
    assert "Membership inference" not in text


def test_the_annex_names_the_tests_that_were_not_run():
    text = part(report(target(finding("membership"))), "regulation")
    assert "No linkage" in text
    assert "Model inversion Not run" in text


def test_an_interval_that_holds_the_limit_gets_no_false_precision():
    undecided = finding(status="inconclusive", measured=Metric(value=0.8002, low=0.76, high=0.84))
    (result,) = json.loads(render(report(target(undecided)), "sarif"))["runs"][0]["results"]
    assert "Kappa: 0.80 (" in result["message"]["text"]
