import json
import re

import pytest
from markupsafe import Markup

from auditor.core.measurements import Metric
from auditor.core.policy_terms import Rule
from auditor.core.report import Check, MitigationResult, Plan, Step, Trial
from auditor.report import render
from auditor.report.wording import Wording
from auditor.targets import attacks, kinds
from tests.report.builders import about, effect, every_status, finding, headline, report, target
from tests.report.examples import MEASURED, example, mended_model


@pytest.fixture(scope="module")
def text_of():
    """The words of a report's page."""
    return lambda audited: Markup(Wording().page(audited).partition("<body>")[2]).striptags()


@pytest.mark.parametrize(
    ("attack", "figures"),
    [
        (
            "extraction",
            "copy this model with about 200 queries; after 1,000, the copy gives the model's answer in 97%",
        ),
        ("membership", "in 93% of cases (a coin toss: 50%)"),
        ("attribute_inference", "“sex” right for 70% of the people in the training data, against 60%"),
        ("identification", "169 of 801 people can be singled out"),
        ("sensitive_attribute", "“age” right in 40% of cases (by chance: 17%)"),
        ("reidentification", "last 3 entries"),
        ("hash_inversion", "recovers the hash key and names the value behind 93% of the reads of “brand”"),
    ],
)
def test_a_headline_opens_with_one_sentence_of_real_numbers(attack, figures):
    sentence = headline(example(attack), with_limit=False)
    assert figures in sentence
    assert re.fullmatch(r"[A-Z\d][^.]+\.", sentence)


def test_a_pass_does_not_read_like_a_breach(text_of):
    crowd = {"min_k": Metric(value=12), "unique_users": Metric(value=0)}
    passes = [example(attack, "pass") for attack in MEASURED if attack != "identification"]
    text = text_of(report(target(*passes, example("identification", "pass", metrics=crowd))))
    assert "at least 11 others" in text
    for alarm in ("can copy", "people can be singled out", "Why it matters", "main risks", "Advice"):
        assert alarm not in text


def test_a_bound_is_not_told_as_a_count():
    sampled = {"min_k": Metric(value=1, low=1), "unique_users": Metric(value=9, high=9)}
    userless = {"min_k": Metric(value=1, high=1), "unique_users": Metric(value=9, low=9)}
    assert headline(example("identification", "inconclusive", metrics=sampled)).startswith(
        "In this sample, 9 of"
    )
    assert headline(example("identification", metrics=userless, facts={})).startswith("At least 9 people")


def test_a_bound_has_no_interval():
    bounded = finding("identification", "inconclusive", Metric(value=6, high=6))
    assert (
        Wording().say("judgements", bounded) == "Smallest group: 6 or less; the policy asks for at least 5."
    )


def test_figures_in_doubt_make_no_claim():
    sentence = headline(example("extraction", "inconclusive", doubt="The model gives one answer."))
    assert sentence == "Model extraction gave no conclusion. The model gives one answer."


@pytest.mark.parametrize("attack", MEASURED)
def test_absent_and_undefined_figures_leave_no_hole(text_of, attack):
    whole = example(attack)
    changes = [{"metrics": {}, "baseline": {}, "facts": {}, "curves": {}, "tables": {}, "strategies": {}}]
    for field, blanks in (
        ("facts", [None]),
        ("metrics", [Metric(), Metric(low=1)]),
        ("baseline", [Metric()]),
    ):
        given = getattr(whole, field)
        for name in given:
            changes.append({field: {key: value for key, value in given.items() if key != name}})
            changes += [{field: given | {name: blank}} for blank in blanks]
    targets = [target(whole.model_copy(update=change), name=f"T{n}") for n, change in enumerate(changes)]
    assert not re.findall(r".{30}(?:n/a|None|\(\)| \. ).{10}", text_of(report(*targets)))


def test_every_attack_and_mitigation_has_its_words():
    wording = Wording()
    for kind in kinds().values():
        assert {attack.name for attack in kind.attacks} <= set(MEASURED)
        for mitigation in kind.mitigations:
            assert wording.say("mitigation_title", mitigation.name) != mitigation.name


def test_a_finding_quotes_its_cure_and_never_privacy_against_copying(text_of):
    text = text_of(report(mended_model()))
    assert text.count("Remedy. The plan closes this.") == 3
    assert "So would" not in text
    unplanned = mended_model().model_copy(update={"plan": Plan(passes=False, steps=[], lines="", effects=[])})
    cures = re.findall(r"on today's system: (.*?)\.", text_of(report(unplanned)))
    assert cures == ["query limit", "differentially private training"]
    assert text.count("Cost: accuracy falls by 3.1 points") == 1
    assert "priva" not in Wording().say("advice", "extraction")


def test_a_best_case_is_not_quoted_as_a_cure(text_of):
    trial = Trial(
        label="A new key each week",
        effects=[effect("hash_inversion", subject="brand")],
        passes=True,
        reference=True,
    )
    rotation = MitigationResult(name="key_rotation", attacks=["hash_inversion"], trials=[trial])
    text = text_of(report(target(example("hash_inversion"), mitigations=[rotation])))
    assert "Remedy. No mitigation that was tried" in text


def test_a_partial_plan_names_what_stays_open(text_of):
    steps = [Step(mitigation="dp_training", label="Train with differential privacy")]
    plan = Plan(passes=False, steps=steps, lines="", effects=[effect(status="fail"), effect("membership")])
    text = text_of(report(target(finding(), plan=plan)))
    assert "Still open: model extraction." in text
    assert "Copying cannot be ruled out" in text


def test_what_was_not_measured_is_marked_as_advice(text_of):
    unmeasured = MitigationResult(name="dp_training", attacks=["membership"], advice="Add `training`.")
    text = text_of(report(target(example("membership"), mitigations=[unmeasured])))
    assert "Advice, not measured. Retrain with differential privacy" in text
    assert "Add “training”." in text
    assert "Remedy." not in text


def test_a_plan_that_does_not_pass_says_so(text_of):
    plan = Plan(passes=False, steps=[], lines="", effects=[])
    text = text_of(report(target(finding("membership"), plan=plan)))
    assert "No plan that was tried ends this risk: telling whose data" in text  # page one
    assert "No mitigation that was tried passes the policy." in text


def test_a_pass_by_a_declared_control_shows_the_result_without_it(text_of):
    relying = finding(
        status="pass", relies_on=["query_limit"], without_controls={"kappa": Metric(value=0.98)}
    )
    audited = report(target(relying))
    for text in (text_of(audited), render(audited, "md").decode(), render(audited, "junit").decode()):
        assert "relies on the query limit" in text
        assert "Without it, kappa is 0.98" in text


def test_waivers_changes_and_gaps_are_on_the_page(text_of):
    text = text_of(every_status())
    for part in (
        "Waived until 30 June 2027 by DPO",
        "baseline report of 1 December 2026",
        "Add “sensitive”.",
    ):
        assert part in text


def test_many_tables_fold_into_one_overview(text_of):
    text = text_of(report(target(*(example("hash_inversion", subject=f"C{n}") for n in range(26)))))
    assert all(f"C{n} · shift" in text for n in range(26))
    assert text.count("Reads named at the first guess") == 1


@pytest.mark.parametrize("status", ["fail", "pass"])
@pytest.mark.parametrize("attack", MEASURED)
def test_a_headline_quotes_the_figure_that_was_judged_whichever_metric_the_rule_limits(attack, status):
    for spec in attacks()[attack].metrics:
        if spec.unit == "flag":
            continue
        figure, limit = (Metric(value=437), 219) if spec.unit == "count" else (about(0.37), 0.19)
        check = Check(rule=Rule(attack=attack, metric=spec.name, max=limit), status=status, measured=figure)
        metrics = MEASURED[attack]["metrics"] | {spec.name: figure}
        sentence = headline(example(attack, status, checks=[check], metrics=metrics))
        assert re.search(r"437.*219|0\.37.*0\.19|37%.*19%", sentence), (spec.name, sentence)


def test_an_undecided_headline_gives_the_interval():
    undecided = example("extraction", "inconclusive", measured=about(0.8002, 0.04))
    assert "0.80 out of 1 (it may be 0.76 to 0.84); the policy allows 0.80." in headline(undecided)


def test_each_alert_tells_of_its_own_rule():
    named = Check(
        rule=Rule(attack="membership", metric="members_found", max=0), status="fail", measured=Metric(value=9)
    )
    both = example("membership", checks=[*example("membership").checks, named])
    first, second = json.loads(render(report(target(both)), "sarif"))["runs"][0]["results"]
    assert "coin toss" in first["message"]["text"]
    assert "For about 9 people" in second["message"]["text"]


TRACE_ATTACKS = ("identification", "sensitive_attribute", "reidentification", "hash_inversion")


def test_advice_and_notes_that_several_attacks_share_are_said_once(text_of):
    text = text_of(
        report(target(*(example(attack, notes=["Users were sampled."]) for attack in TRACE_ATTACKS)))
    )
    assert text.count("Deep Hash Embedding or ORAM") == 1
    assert text.count("Users were sampled.") == 1


def test_a_blind_spot_is_explained_once_after_page_one(text_of):
    blind = [example(attack, "inconclusive", incomplete="List the column.") for attack in TRACE_ATTACKS]
    page_one, _, rest = text_of(report(target(*blind))).partition("Contents")
    assert page_one.count("List the column.") == 1
    assert rest.count("List the column.") == 1
    assert rest.count("Section 1.1 says why.") == 3


def test_what_could_not_be_seen_of_a_subject_without_a_headline_is_still_said(text_of):
    failing = [example("hash_inversion", subject=name, strongest=name) for name in "abc"]
    blind = example("hash_inversion", "inconclusive", subject="d", incomplete="Add raw ids.")
    assert "d: Add raw ids." in text_of(report(target(*failing, blind)))


def test_a_mitigation_that_was_tried_on_another_finding_is_not_said_to_have_failed_on_this_one(text_of):
    trial = Trial(label="Round", effects=[effect(status="fail")], passes=False)
    rounding = MitigationResult(name="rounding", attacks=["extraction", "membership"], trials=[trial])
    text = text_of(report(target(finding(), finding("membership"), mitigations=[rounding])))
    assert text.count("Remedy.") == 1


def test_a_breach_that_has_no_row_of_its_own_is_named(text_of):
    rare = Check(rule=Rule(attack="hash_inversion", metric="top1", max=0.5), status="fail", measured=about(1))
    both = example("hash_inversion", checks=[*example("hash_inversion").checks, rare])
    text = text_of(report(target(both, example("hash_inversion", subject="item"))))
    assert "brand: A further rule, “right at first guess”: fail." in text
