"""What a data protection officer needs before signing."""

import json
import re
from datetime import date

import pytest
from markupsafe import Markup

from auditor.core.context import Context
from auditor.core.measurements import Metric
from auditor.core.policy_terms import Attestation
from auditor.core.report import Check, Overview, Plan, Step
from auditor.report import render
from auditor.report.wording import Wording
from tests.report.builders import RULES, about, effect, finding, report, target
from tests.report.examples import MEASURED, example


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
    assert "Copying the model · Lending" in part(report(*shops, target(finding())), "summary")


def test_verified_attested_and_declared_are_told_apart():
    vouched = Attestation(control="protection", confirmed_by="Platform lead", expires=date(2030, 6, 30))
    passes = (
        finding("hash_inversion", "pass", subject="item", basis="verified"),
        finding("reidentification", "pass", relies_on=["protection"], attestations=[vouched]),
        finding("identification", "pass", relies_on=["merge"]),
    )
    text = part(report(target(*passes)), "summary")
    assert "Verified in the log: the protection of item." in text
    assert "Attested by Platform lead until 30 June 2030: the hiding of which rows are read." in text
    assert "Declared, but not checked: the merging of rare values." in text


@pytest.mark.parametrize(("last_day", "is_old"), [(date(2026, 12, 1), False), (date(2026, 1, 2), True)])
def test_a_traces_dates_and_release_stand_beside_the_verdict(last_day, is_old):
    fields = {"overview": Overview(period=(date(2026, 1, 1), last_day)), "context": Context(release="v7")}
    text = part(report(target(finding("identification"), kind="trace", **fields)), "summary")
    assert "1 January 2026 to " in text
    assert "Version: v7" in text
    assert ("ended 365 days before this audit" in text) == is_old


def test_missing_context_is_shown_as_missing():
    text = part(report(target(finding(), context=Context(purpose="Scores loans"))), "target-1")
    assert "Purpose Scores loans Controller Not stated" in text


def test_each_target_is_signed_for_with_its_residual_risks():
    text = part(report(target(finding()), target(finding("membership", "pass"), name="Fraud")), "signoff")
    assert text.count("Review by") == 2
    assert text.index("Copying the model") < text.index("Fraud")
    assert "whose data trained" not in text


def test_the_annex_names_the_tests_that_were_not_run():
    text = part(report(target(finding("membership"))), "regulation")
    assert "No linkage" in text
    assert "Model inversion Not run" in text


def test_an_interval_that_holds_the_limit_gets_no_false_precision():
    undecided = finding(status="inconclusive", measured=Metric(value=0.8002, low=0.76, high=0.84))
    (result,) = json.loads(render(report(target(undecided)), "sarif"))["runs"][0]["results"]
    assert "Kappa: 0.80 (" in result["message"]["text"]


@pytest.mark.parametrize("attack", MEASURED)
def test_page_one_needs_no_glossary(attack):
    text = part(report(target(example(attack))), "summary").partition("What to do first")[0]
    assert not re.findall("(?i)kappa|AUC|advantage|inference|inversion|extraction|obliviousness", text)


def test_page_one_says_how_many_people_are_exposed():
    metrics = MEASURED["membership"]["metrics"] | {"members_found": Metric(value=911)}
    assert "For about 911 people" in part(report(target(example("membership", metrics=metrics))), "summary")


def todo(*findings, **fields):
    return part(report(target(*findings, **fields)), "summary").partition("What to do first")[2]


def test_what_to_do_gives_the_step_its_cost_and_what_it_leaves():
    step = Step(mitigation="regularisation", label="Refit an MLP", cost={"changed_answers": about(0.09)})
    effects = [effect(status="fail"), effect("membership")]
    plan = Plan(passes=False, steps=[step], lines="", effects=effects, concerns={"people": "pass"})
    text = todo(finding(status="inconclusive"), finding("membership"), plan=plan)
    for advice in ("memorises less", "9% of decisions change", "rules about people", "only your own systems"):
        assert advice in text
    assert "more people" not in text


def test_an_undecided_rule_asks_for_data_and_not_for_a_remedy():
    plan = Plan(passes=False, steps=[], lines="", effects=[])
    text = todo(finding("membership", "inconclusive", about(0.6)), plan=plan)
    assert "Audit again with data on more people" in text
    assert "accepts" not in text


def test_a_pass_shows_what_held_and_what_to_settle_before_signing():
    audited = report(
        target(
            finding(status="advisory", advisory=True),
            example("membership", "pass", measured=about(0.53)),
            context=Context(purpose="Loans", people="Applicants", observer="Clients", special_categories=[]),
        )
    )
    text = part(audited, "summary")
    assert "in 53% of cases" in text.partition("stayed within the limits")[2]
    assert "the pass for people takes no safeguard on trust" in text
    assert "Have someone confirm the claim that only the owner's systems see answers" in text
    assert "Before signing, have these filled in: controller, version." in text


@pytest.mark.parametrize("before", ["pass", "fail"])
def test_a_plan_that_breaks_a_passing_rule_says_so_on_page_one(before):
    effects = [effect("membership"), effect(status="fail").model_copy(update={"status_before": before})]
    plan = Plan(passes=False, steps=[Step(mitigation="dp_training", label="DP")], lines="", effects=effects)
    text = part(report(target(finding("membership"), finding(status=before), plan=plan)), "summary")
    assert ("would then no longer pass: copying the model." in text) == (before == "pass")


def test_a_breach_of_copying_does_not_hide_that_people_were_not_tested():
    untested = finding("membership", "not_tested", missing="Add `training`.")
    text = part(report(target(finding(), untested)), "summary")
    assert "supply the input for what was not tested" in text.partition("What to do first")[2]


def test_an_old_trace_is_a_residual_risk():
    old = Overview(period=(date(2026, 1, 1), date(2026, 1, 2)))
    text = part(report(target(finding("hash_inversion", "pass"), kind="trace", overview=old)), "signoff")
    assert "ended 365 days before" in text.partition("Residual risk")[2]


def test_a_closing_sentence_that_many_rules_share_is_a_footnote():
    rules = [rule.model_copy(update={"rationale": f"Why {n}. Our own."}) for n, rule in RULES.items()]
    findings = [finding(rule.attack, checks=[Check(rule=rule, status="fail")]) for rule in rules]
    text = part(report(target(*findings)), "scope")
    assert text.count("Our own.") == 1
    assert all(f"Why {name}." in text for name in RULES)


def test_the_dates_of_a_trace_are_found_in_a_report_of_version_1_or_shown_as_missing():
    def summary(**facts):
        return part(report(target(finding(), kind="trace", overview=Overview(facts=facts))), "summary")

    assert "14 November 2023 to 16 November 2023" in summary(first_day="2023-11-14", last_day="2023-11-16")
    assert "without dates" in summary()


def test_the_annex_names_a_target_that_has_no_test_of_a_criterion():
    audited = report(target(finding("stored_data", "pass")), target(finding(), name="Fraud"))
    assert "No test in this audit: Fraud" in part(audited, "regulation").partition("No linkage")[0]


def test_a_control_that_waits_for_its_attestation_is_shown_as_declared_and_not_as_fact():
    hidden = {"min_k": Metric(value=801), "buckets": Metric(value=1)}
    waiting = example(
        "identification", "inconclusive", metrics=hidden, relies_on=["protection"], incomplete="Attest it."
    )
    audited = report(target(waiting))
    assert "Declared, but not checked: the hiding of which rows are read." in part(audited, "summary")
    assert "look the same" not in part(audited, "section-1.1")


def test_more_targets_leave_room_for_what_to_do():
    text = part(report(*(target(finding(), name=f"Model {n}") for n in range(6))), "summary")
    assert text.count("Copying the model ·") == 2
    assert "4 more risks" in text


@pytest.mark.parametrize(
    ("after", "incomplete", "advice"),
    [(0.2, None, "data on more people"), (0.05, "Attest it.", "Attest it."), (0.05, None, "more evidence")],
)
def test_a_breach_that_the_plan_leaves_undecided_asks_for_what_would_decide_it(after, incomplete, advice):
    effects = [effect("reidentification", after, "inconclusive")]
    plan = Plan(passes=False, steps=[Step(mitigation="padding", label="Pad")], lines="", effects=effects)
    assert advice in todo(finding("reidentification", incomplete=incomplete), plan=plan)
