"""The search, on a made-up target: a dict of risks that mitigations scale."""

import pytest

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.core.policy_terms import Rule
from auditor.policy.rules import judge
from auditor.remediation import remediate

RULES = [Rule(attack=attack, metric="risk", max=0.2) for attack in ("copy", "member")]
CONCERNS = {"member": "people", "copy": "model"}


def mitigation(name, *settings, attacks=None, loss=0, **keys):
    """Each setting gives the factor by which it scales each risk."""

    def candidate(at, factors):
        def apply(risks):
            return {attack: risk * factors.get(attack, 1) for attack, risk in risks.items()}

        return Candidate(label=f"{name} {at}", apply=apply, lines={"exposure": {name: at}}, quality_loss=loss)

    offered = [candidate(at, factors) for at, factors in enumerate(settings)]
    return Mitigation(name, attacks or tuple(settings[0]), lambda *_: offered, **keys)


def planned(risks, *mitigations, luck=0.0, incomplete=None):
    runs = []

    def rerun(target, attack, settings):
        runs.append(attack)
        value = target[attack] + luck * settings.seed
        metric = Metric(value=value, low=value - 0.02, high=value + 0.02)
        return [judge(Measurement(attack=attack, metrics={"risk": metric}, incomplete=incomplete), RULES)]

    findings = [finding for attack in risks for finding in rerun(risks, attack, Settings())]
    results, plan = remediate(risks, findings, mitigations, rerun, Settings(), CONCERNS)
    return results, plan, runs[len(risks) :]


def labels(plan):
    return [step.label for step in plan.steps]


def test_a_passing_target_needs_nothing():
    assert planned({"copy": 0.1}, mitigation("limit", {"copy": 0})) == ((), None, [])


def test_the_cheapest_setting_that_passes_is_chosen():
    weak, limit = (
        mitigation("round", {"copy": 0.9}),
        mitigation("limit", {"copy": 0.5}, {"copy": 0.1}, {"copy": 0}),
    )
    results, plan, runs = planned({"copy": 1}, weak, limit)
    assert [[trial.passes for trial in result.trials] for result in results] == [[False], [False, True]]
    assert (plan.passes, labels(plan), plan.lines) == (True, ["limit 1"], "exposure: {limit: 1}\n")
    assert (plan.effects[0].before.value, plan.effects[0].after.value, len(runs)) == (1, 0.1, 3)


def test_a_costly_step_that_cannot_be_avoided_makes_cheap_ones_needless():
    cheap, costly = mitigation("hash", {"copy": 0}), mitigation("oram", {"copy": 0, "member": 0})
    assert labels(planned({"copy": 1, "member": 1}, cheap, costly)[1]) == ["oram 0"]


def test_a_side_effect_that_breaks_a_passing_rule_is_mended():
    private = mitigation("dp", {"member": 0, "copy": 9}, attacks=("member",), side_effects=("copy",))
    _, plan, _ = planned({"copy": 0.1, "member": 1}, mitigation("limit", {"copy": 0.1}), private)
    assert (plan.passes, labels(plan)) == (True, ["dp 0", "limit 0"])


def test_two_that_fail_alone_may_pass_together():
    _, plan, _ = planned({"copy": 1}, mitigation("labels", {"copy": 0.3}), mitigation("limit", {"copy": 0.3}))
    assert (plan.passes, plan.lines) == (True, "exposure: {labels: 0, limit: 0}\n")


def test_it_says_so_when_nothing_passes():
    _, plan, _ = planned({"copy": 1, "member": 1}, mitigation("limit", {"copy": 0}))
    assert (plan.passes, labels(plan)) == (False, ["limit 0"])


def test_a_lucky_pass_is_not_recommended():
    _, plan, _ = planned({"copy": 1}, mitigation("limit", {"copy": 0.17}, {"copy": 0.05}), luck=0.05)
    assert (plan.passes, labels(plan)) == (True, ["limit 1"])


@pytest.mark.parametrize(("risk", "reruns", "step"), [(0.175, 4, "limit 1"), (0.16, 2, "limit 0")])
def test_the_narrower_a_pass_the_more_seeds_it_must_hold_under(risk, reruns, step):
    _, plan, runs = planned({"copy": 1}, mitigation("limit", {"copy": risk}, {"copy": 0.05}), luck=0.003)
    assert (labels(plan), len(runs)) == ([step], reruns)


def test_a_ladder_is_bisected():
    ladder = mitigation("limit", *({"copy": 1 - rung / 16} for rung in range(17)), search="bisect")
    _, plan, runs = planned({"copy": 1}, ladder)
    assert labels(plan) == ["limit 14"]
    assert len(runs) <= 6


def test_people_are_protected_even_where_copying_goes_on():
    refit = mitigation("refit", {"member": 0, "copy": 2}, attacks=("member",), side_effects=("copy",))
    limit = mitigation(
        "limit", {"copy": 0.9}, when_not_enough=lambda _, left, __: f"{left[0].attack} goes on"
    )
    _, plan, _ = planned({"copy": 1, "member": 1}, refit, limit)
    assert (plan.passes, labels(plan), plan.left_open) == (False, ["refit 0"], ("copy goes on",))
    assert plan.concerns == {"people": "pass", "model": "fail"}


def test_a_step_that_a_later_one_makes_needless_is_dropped():
    rounding = mitigation("round", {"member": 0})
    _, plan, _ = planned({"copy": 1, "member": 1}, rounding, mitigation("labels", {"copy": 0, "member": 0}))
    assert (plan.passes, labels(plan)) == (True, ["labels 0"])


def test_a_step_that_costs_too_much_is_shown_and_ruled_out():
    results, plan, _ = planned({"member": 1}, mitigation("dp", {"member": 0}, {"member": 0}, loss=0.05))
    (trial,) = results[0].trials
    assert (trial.passes, trial.reference, plan.passes, plan.steps) == (True, True, False, ())
    assert trial.ruled_out == "It loses 0.050 of quality, and the policy allows 0.02."


def test_the_limit_on_quality_holds_for_all_steps_together():
    refit, rounding = (
        mitigation("refit", {"member": 0}, loss=0.015),
        mitigation("round", {"copy": 0}, loss=0.01),
    )
    _, plan, _ = planned({"copy": 1, "member": 1}, refit, rounding, mitigation("limit", {"copy": 0}))
    assert (plan.passes, labels(plan)) == (True, ["refit 0", "limit 0"])


def test_two_retrainings_are_never_combined():
    halving = [mitigation(name, {"member": 0.3}, retrains=True) for name in ("refit", "dp")]
    assert not planned({"member": 1}, *halving)[1].passes


def test_a_command_takes_in_the_steps_before_it():
    def only(name, **keys):
        candidate = Candidate(label=name, apply=lambda risks: {"member": risks["member"] * 0.3}, **keys)
        return Mitigation(name, ("member",), lambda *_: [candidate], retrains="command" in keys)

    _, plan, _ = planned({"member": 1}, only("refit", command="harden"), only("labels", option="--labels"))
    assert [step.command for step in plan.steps] == [None, "harden --labels"]


def test_a_breach_is_ended_even_where_too_few_rows_can_prove_a_pass():
    _, plan, _ = planned({"member": 1}, mitigation("refit", {"member": 0.5}, {"member": 0.19}))
    assert (labels(plan), plan.concerns["people"]) == (["refit 1"], "inconclusive")


@pytest.mark.parametrize(
    ("value", "spread", "steps"),
    [(0.15, 0.12, []), (0.19, 0.05, ["refit 0"]), (0.5, 0.12, ["refit 0"])],
    ids=["too few rows", "near the limit", "a breach on few rows"],
)
def test_no_mitigation_chases_a_finding_that_only_more_rows_can_decide(value, spread, steps):
    def rerun(target, attack, _settings):
        risk = Metric(value=target[attack], low=target[attack] - spread, high=target[attack] + spread)
        chance = {"risk": Metric(value=0)}
        return [judge(Measurement(attack=attack, metrics={"risk": risk}, baseline=chance), RULES)]

    risks, refit = {"member": value}, mitigation("refit", {"member": 0.1}, retrains=True)
    results, plan = remediate(risks, rerun(risks, "member", None), [refit], rerun, Settings(), CONCERNS)
    assert (labels(plan), bool(results), plan.passes) == (steps, bool(steps), bool(steps))
    assert any(text.startswith("Give more") for text in plan.left_open) == (not steps)


def test_what_the_audit_could_not_see_keeps_no_step_out_and_no_plan_passing():
    limit = mitigation("limit", {"copy": 0})
    assert planned({"copy": 0.1}, limit, incomplete="A column is unlisted.")[1] is None
    _, plan, _ = planned({"copy": 1}, limit, incomplete="A column is unlisted.")
    assert (plan.passes, labels(plan)) == (False, ["limit 0"])


def test_a_retraining_that_mends_all_replaces_one_that_mends_some():
    def rerun(target, attack, _settings):
        figures = ((subject, {"risk": Metric(value=risk)}) for subject, risk in target.items())
        return [judge(Measurement(attack=attack, subject=s, metrics=own), RULES) for s, own in figures]

    def retraining(name, *results):
        offered = [Candidate(label=name, setting=at, apply=lambda _, r=r: r) for at, r in enumerate(results)]
        return Mitigation(name, ("member",), lambda *_: offered, retrains=True)

    risks, refit = {"age": 1, "sex": 1}, retraining("refit", {"age": 0, "sex": 1}, {"age": 1, "sex": 0})
    mitigations = refit, retraining("dp", {"age": 0, "sex": 0})
    _, plan = remediate(risks, rerun(risks, "member", None), mitigations, rerun, Settings(), CONCERNS)
    assert (plan.passes, labels(plan)) == (True, ["dp"])


def test_the_lesser_of_a_pair_is_not_attacked_again_by_itself():
    refit = mitigation("refit", {"member": 0, "copy": 1}, attacks=("member",), side_effects=("copy",))
    steps = refit, mitigation("labels", {"copy": 0.3}), mitigation("limit", {"copy": 0.3})
    _, plan, runs = planned({"copy": 1, "member": 1}, *steps)
    assert (labels(plan), runs.count("copy")) == (["refit 0", "labels 0", "limit 0"], 6)
