import pytest

from auditor.core.measurements import Measurement, Metric, Strategy
from auditor.core.policy_terms import Rule
from auditor.policy.policy import Policy
from auditor.policy.rules import absent_subjects, judge
from auditor.policy.verdict import coverage, outcome

AT_MOST = Rule(attack="a", metric="m", max=0.5)
AT_LEAST = Rule(attack="a", metric="m", min=5)


def status(rule, doubt=None, **figures):
    return judge(Measurement(attack="a", metrics={"m": Metric(**figures)}, doubt=doubt), [rule]).status


def strategy(value, low, high, decides=True):
    return Strategy(metrics={"m": Metric(value=value, low=low, high=high)}, decides=decides)


@pytest.mark.parametrize(
    ("rule", "figures", "expected"),
    [
        (AT_MOST, {"value": 0.4, "low": 0.3, "high": 0.5}, "pass"),
        (AT_MOST, {"value": 0.4, "low": 0.3, "high": 0.51}, "inconclusive"),
        (AT_MOST, {"value": 0.6, "low": 0.5, "high": 0.7}, "inconclusive"),
        (AT_MOST, {"value": 0.6, "low": 0.51, "high": 0.7}, "fail"),
        (AT_MOST, {}, "inconclusive"),
        (AT_MOST, {"value": float("nan")}, "inconclusive"),
        (AT_LEAST, {"value": 5}, "pass"),
        (AT_LEAST, {"value": 4}, "fail"),
        (AT_LEAST, {"value": 2, "low": 2}, "inconclusive"),
        (AT_LEAST, {"value": 9, "low": 9}, "pass"),
        (AT_LEAST, {"value": 9, "high": 9}, "inconclusive"),
        (AT_LEAST, {"value": 4, "high": 4}, "fail"),
        (AT_LEAST, {"low": 1000}, "pass"),
    ],
)
def test_the_whole_interval_decides(rule, figures, expected):
    assert status(rule, **figures) == expected


def test_a_doubt_never_passes():
    assert status(AT_MOST, doubt="Too few rows.", value=0.0) == "inconclusive"


def test_every_deciding_strategy_must_pass():
    strategies = {
        "strongest": strategy(0.4, 0.35, 0.45),
        "erratic": strategy(0.3, 0.0, 0.6),
        "other_threat_model": strategy(0.9, 0.8, 1.0, decides=False),
    }
    (check,) = judge(Measurement(attack="a", strategies=strategies), [AT_MOST]).checks
    assert (check.status, check.strategy) == ("inconclusive", "erratic")
    assert "0.00 to 0.60" in check.reason


@pytest.mark.parametrize(
    ("required", "applies", "expected"),
    [(True, True, "inconclusive"), (True, False, "not_tested"), (False, True, "not_tested")],
)
def test_missing_input_blocks_only_a_required_rule(required, applies, expected):
    rule = AT_MOST.model_copy(update={"required": required})
    finding = judge(Measurement(attack="a", missing="Add rows.", applies=applies), [rule])
    assert finding.status == expected
    assert coverage([finding]).tested == 0


def test_a_subjects_own_rule_replaces_the_general_one():
    rules = [Rule(attack="a", metric="m", subject="brand", max=0.9), AT_MOST]
    found = {
        subject: judge(
            Measurement(attack="a", subject=subject, metrics={"m": Metric(value=0.7)}), rules
        ).status
        for subject in ("brand", "item")
    }
    assert found == {"brand": "pass", "item": "fail"}


def test_a_rule_for_a_misspelt_subject_stays_visible():
    rule = Rule(attack="a", metric="m", subject="brnad", max=0.1, required=True)
    (absent,) = absent_subjects([Measurement(attack="a", subject="brand")], [rule])
    assert judge(absent, [rule]).status == "inconclusive"


def test_warn_lets_an_undecided_rule_through_but_never_an_untested_target():
    passed, undecided = (
        judge(Measurement(attack="a", metrics={"m": metric}), [AT_MOST])
        for metric in (Metric(value=0), Metric())
    )
    warn = Policy(on_inconclusive="warn")
    assert outcome([[passed]], Policy()) == ("pass", 0)
    assert outcome([[passed, undecided]], Policy()) == ("inconclusive", 3)
    assert outcome([[passed, undecided]], warn) == ("inconclusive", 0)
    assert outcome([[passed], []], warn) == ("inconclusive", 3)
