from datetime import date

import pytest

from auditor.core.measurements import Measurement, Metric, Point
from auditor.core.policy_terms import Rule, Waiver
from auditor.policy.baseline import compare
from auditor.policy.rules import judge
from auditor.policy.waivers import waive
from auditor.targets import known_names
from tests.report.builders import report, target

K = Rule(attack="identification", metric="min_k", min=5)
AUC = Rule(attack="membership", metric="auc", max=0.6, tolerance=0.02)


def judged(rule, value, low=None, high=None, people=(), **fields):
    curves = {"users_with_k_at_most": [Point(x=k, y=Metric(value=n)) for k, n in enumerate(people, 1)]}
    metrics = {rule.metric: Metric(value=value, low=low, high=high)}
    return judge(Measurement(attack=rule.attack, metrics=metrics, curves=curves, **fields), [rule])


def against(baseline, now):
    return compare(now, "Lending", report(target(baseline)), known_names().metrics[now.attack])


@pytest.mark.parametrize(
    ("people", "status"),
    [([5, 9, 9, 9, 50], "known"), ([783, 790, 790, 790, 790], "fail"), ([5, 9, 9, 40, 40], "fail")],
)
def test_a_breach_that_reaches_more_people_has_worsened(people, status):
    assert against(judged(K, 1, people=[5, 9, 9, 9, 9]), judged(K, 1, people=people)).status == status


@pytest.mark.parametrize(("bound", "status"), [(10, "inconclusive"), (3, "fail")])
def test_a_bound_is_never_as_good_as_a_count(bound, status):
    at_most = judged(K, bound, high=bound)
    assert against(judged(K, 3), at_most).status == status
    waiver = Waiver(attack=K.attack, up_to=3, reason="Pilot", approved_by="DPO", expires=date(2030, 1, 1))
    assert waive(at_most, "Lending", [waiver], date(2027, 1, 1)).status == status


def test_a_bound_that_fails_is_known_against_itself_and_an_undecided_bound_is_not():
    for bound, status in ((3, "known"), (10, "inconclusive")):
        assert against(judged(K, bound, high=bound), judged(K, bound, high=bound)).status == status


@pytest.mark.parametrize(
    ("now", "status"),
    [
        ((0.6, 0.57, 0.63), "known"),
        ((0.61, 0.605, 0.615), "known"),
        ((0.6, 0.4, 0.8), "inconclusive"),
        ((0.7, 0.67, 0.73), "fail"),
    ],
)
def test_an_interval_that_held_the_limit_is_known_until_it_worsens(now, status):
    assert against(judged(AUC, 0.6, 0.57, 0.63), judged(AUC, *now)).status == status


def test_a_figure_in_doubt_is_never_known():
    doubted = judged(AUC, 0.6, 0.57, 0.63, doubt="The model gives one answer.")
    assert against(doubted, doubted).status == "inconclusive"
