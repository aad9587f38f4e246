"""The search, on a made-up target: a dict of risks that mitigations scale."""

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.core.report import Rule
from auditor.policy.rules import judge
from auditor.remediation import remediate

RULES = [Rule(attack=attack, metric="risk", max=0.2) for attack in ("copy", "member")]


def mitigation(name, *settings, attacks=None, **keys):
    """Each setting gives the factor by which it scales each risk."""

    def candidate(at, factors):
        def apply(risks):
            return {attack: risk * factors.get(attack, 1) for attack, risk in risks.items()}

        return Candidate(label=f"{name} {at}", apply=apply, lines={"exposure": {name: at}})

    offered = [candidate(at, factors) for at, factors in enumerate(settings)]
    return Mitigation(name, attacks or tuple(settings[0]), lambda *_: offered, **keys)


def planned(risks, *mitigations, luck=0.0):
    runs = []

    def rerun(target, attack, settings):
        runs.append(attack)
        value = target[attack] + luck * settings.seed
        metric = Metric(value=value, low=value - 0.02, high=value + 0.02)
        return [judge(Measurement(attack=attack, metrics={"risk": metric}), RULES)]

    findings = [finding for attack in risks for finding in rerun(risks, attack, Settings())]
    results, plan = remediate(risks, findings, mitigations, rerun, Settings())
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


def test_a_ladder_is_bisected():
    ladder = mitigation("limit", *({"copy": 1 - rung / 16} for rung in range(17)), search="bisect")
    _, plan, runs = planned({"copy": 1}, ladder)
    assert labels(plan) == ["limit 14"]
    assert len(runs) <= 6
