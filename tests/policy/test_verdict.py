from auditor.core.measurements import Measurement, Metric
from auditor.core.policy_terms import Rule
from auditor.policy.policy import Policy
from auditor.policy.rules import judge
from auditor.policy.verdict import concerns, outcome

CONCERN_OF = {"extraction": "model", "membership": "people", "stored_data": "people"}


def judged(attack, value, rule_is_advisory=False, **fields):
    rule = Rule(attack=attack, metric="m", max=0.5, advisory=rule_is_advisory)
    return judge(Measurement(attack=attack, metrics={"m": Metric(value=value)}, **fields), [rule])


def test_an_advisory_breach_fails_its_concern_and_does_not_block():
    for copied in (
        judged("extraction", 0.9, advisory=True),
        judged("extraction", 0.9, rule_is_advisory=True),
    ):
        findings = [copied, judged("membership", 0.1)]
        assert outcome([findings], Policy()) == ("pass", 0)
        assert concerns(findings, CONCERN_OF) == {"people": "pass", "model": "fail"}


def test_people_do_not_pass_without_their_main_attack():
    findings = [judged("membership", None, missing="Add rows."), judged("stored_data", 0)]
    assert concerns(findings, CONCERN_OF) == {"people": "not_tested", "model": "not_tested"}


def test_an_incomplete_attack_can_fail_but_not_pass():
    statuses = [judged("membership", value, incomplete="The cap was spent.").status for value in (0.1, 0.9)]
    assert statuses == ["inconclusive", "fail"]
