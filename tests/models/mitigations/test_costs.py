import numpy as np
import pytest
from sklearn.metrics import precision_score, r2_score, recall_score, roc_auc_score

from auditor.core.kinds import Settings
from auditor.core.policy_terms import Constraints
from auditor.models.data.features import Feature, Statistics
from auditor.models.mitigations import outputs
from auditor.models.mitigations.costs import cost_of
from auditor.models.model import Examples
from auditor.models.oracle import Answers, Api, Victim
from benchmarks.frames import model_around


def scorer(score, threshold=0.15):
    def answer(rows):
        chances = 1 / (1 + np.exp(-score(rows)))
        return Answers((chances >= threshold).astype(int), np.column_stack([1 - chances, chances]))

    return Victim(Api("probabilities", ("repays", "defaults"), threshold=threshold), answer)


def regressor(value):
    return Victim(Api("value"), lambda rows: Answers(value(rows)))


def model_of(victim, rows, labels):
    statistics = Statistics((Feature("a"), Feature("b")))
    return model_around(victim, statistics, Examples(rows, labels))


def credit(count=8000, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 2))
    return model_of(TRUE, rows, (rng.random(count) < TRUE.answer(rows).probabilities[:, 1]).astype(int))


TRUE, BLURRED = scorer(lambda rows: 1.3 * rows[:, 0] - 3.5), scorer(lambda rows: rows @ [1.3, 0.5] - 3.5)


def test_the_figures_are_scikit_learns():
    model = credit()
    facts, labels, after = (
        cost_of(model, TRUE, BLURRED).facts,
        model.holdout.labels,
        BLURRED.answer(model.holdout.rows),
    )
    assert facts["auc"] == pytest.approx(roc_auc_score(labels, after.probabilities[:, 1]), abs=1e-6)
    for name, score in (("recall", recall_score), ("precision", precision_score)):
        worst = TRUE.api.classes.index(facts[f"{name}_class"])
        assert facts[name] == pytest.approx(score(labels, after.predictions, pos_label=worst), abs=1e-6)


def test_the_interval_of_a_loss_spans_its_spread_between_samples():
    losses = [cost_of(credit(1000, seed), TRUE, BLURRED).metrics["auc_lost"] for seed in range(25)]
    spread = np.std([loss.value for loss in losses])
    assert np.mean([loss.high - loss.low for loss in losses]) == pytest.approx(2 * 1.96 * spread, rel=0.3)


def test_a_model_that_stops_finding_defaulters_is_costly_though_its_auc_holds():
    cost = cost_of(credit(), TRUE, scorer(lambda rows: 1.3 * rows[:, 0] - 7))
    assert cost.metrics["auc_lost"].value == pytest.approx(0)
    assert (cost.facts["recall_class"], cost.facts["recall"] < 0.02) == ("defaults", True)
    assert cost.quality_loss > 0.1


@pytest.mark.parametrize(("curve", "slope"), [(np.asarray, 1), (np.exp, 1), (np.asarray, -20)])
def test_a_regressor_is_scored_on_the_scale_that_it_answers_on(curve, slope):
    rows = np.random.default_rng(0).normal(size=(500, 2))
    logs, victim = 10 + rows @ [1, 0.5], regressor(lambda rows: slope * (10 + rows[:, 0]))
    facts = cost_of(model_of(victim, rows, curve(logs)), victim, victim).facts
    assert facts["r2"] == pytest.approx(r2_score(logs, 10 + rows[:, 0]), abs=0.01)


def offered(mitigation, model, **constraints):
    return list(mitigation.candidates(model, [], Settings(constraints=Constraints(**constraints))))


def test_a_regressor_is_rounded_as_coarsely_as_the_policy_allows():
    rows, victim = (
        np.random.default_rng(0).normal(size=(2000, 2)),
        regressor(lambda rows: 15_000 * rows[:, 0]),
    )
    model = model_of(victim, rows, 15_000 * rows[:, 0])
    assert offered(outputs.ROUNDING, model)[0].lines == {"exposure": {"decimals": -3}}
    assert offered(outputs.ROUNDING, model, max_quality_loss=0.05)[0].lines == {"exposure": {"decimals": -4}}


def test_only_limits_and_noise_that_the_policy_allows_are_offered():
    limits = offered(outputs.QUERY_LIMIT, credit(), min_query_limit=150)
    assert [each.lines["exposure"]["query_limit"] for each in limits] == [500, 200, 150]
    assert offered(outputs.NOISY_BOUNDARY, credit()) == []
    (noise,) = offered(outputs.NOISY_BOUNDARY, credit(), randomised_answers=True)
    assert noise.quality_loss <= 0.02 < noise.cost["changed_answers"].value
