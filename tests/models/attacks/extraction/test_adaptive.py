import threading
from dataclasses import replace

import numpy as np
import pytest

from auditor.models.attacks.extraction.adaptive import adaptive, ensemble, fitting
from auditor.models.attacks.extraction.query_distribution import query_distribution
from auditor.models.attacks.extraction.tempest import tempest
from auditor.models.data.features import Feature, Statistics
from auditor.models.oracle import Answers, Api, Oracle, Victim
from tests.models.attacks.extraction.victims import (
    STATISTICS,
    boxes,
    classifier,
    copy_of,
    disagreement,
    linear,
    real_rows,
    regressor,
)

pytestmark = pytest.mark.filterwarnings("error")

LINEAR = classifier(linear)


@pytest.mark.parametrize(
    ("victim", "budget", "exposure", "most"),
    [
        pytest.param(LINEAR, 20, {}, 0.002, id="linear"),
        pytest.param(classifier(linear, lambda rows: rows[:, 2]), 20, {}, 0.005, id="three classes"),
        pytest.param(classifier(boxes), 200, {}, 0.02, id="tree"),
        pytest.param(classifier(lambda rows: 100 * boxes(rows)), 200, {}, 0.04, id="pure leaves"),
        pytest.param(LINEAR, 50, {"decimals": 1}, 0.02, id="rounded"),
        pytest.param(LINEAR, 100, {"decimals": 0}, 0.015, id="rounded to labels"),
        pytest.param(classifier(lambda rows: 30 * linear(rows)), 100, {"decimals": 1}, 0.02, id="steep"),
        pytest.param(LINEAR, 100, {"output": "label"}, 0.015, id="labels"),
        pytest.param(classifier(linear, threshold=0.2), 100, {}, 0.02, id="another threshold"),
        pytest.param(
            LINEAR,
            500,
            {"output": "label", "boundary_noise": {"epsilon": 0.01, "zone": 0.5}},
            0.03,
            id="randomised labels",
        ),
    ],
)
def test_copies(victim, budget, exposure, most):
    assert disagreement(copy_of(adaptive, victim, budget, **exposure), victim) <= most


def test_beats_tempest_on_a_tree():
    victim = classifier(boxes)
    ours, theirs = (disagreement(copy_of(extract, victim, 200), victim) for extract in (adaptive, tempest))
    assert 2 * ours < theirs


def test_finds_a_rare_class_from_labels_alone():
    victim, rows = classifier(lambda rows: linear(rows) - 5.5), real_rows(20_000)
    rare = victim.answer(rows).predictions.mean()
    assert 0 < rare < 0.01
    assert disagreement(copy_of(adaptive, victim, 100, output="label"), victim, rows) < 0.3 * rare


def test_copies_a_regressor_of_any_scale():
    def price(rows):
        return 1e9 + 1e6 * (linear(rows) + np.abs(rows[:, 2]))

    rows = real_rows(500)
    assert (
        np.var(copy_of(adaptive, regressor(price), 100)(rows).predictions - price(rows))
        < 0.01 * price(rows).var()
    )


def waves(rows):
    return np.sin(2 * rows[:, 2]) * (rows[:, 0] - 40) / 10 + linear(rows) / 3


def tiles(rows):
    return np.floor(2 * rows[:, 2]) % 2 + np.floor(rows[:, 0] / 6) % 2 + (rows[:, 3] == 1) - 1.4


@pytest.mark.parametrize(("score", "share"), [(waves, 0.8), (tiles, 0.5)])
def test_goes_on_learning_past_the_rows_that_a_process_can_hold(monkeypatch, score, share):
    monkeypatch.setattr(fitting, "MAX_FITTED_QUERIES", 100)
    victim = classifier(score)
    every_query = disagreement(copy_of(adaptive, victim, 2000), victim)
    monkeypatch.setattr(ensemble, "_other_learners", lambda *_: [])
    processes_alone = disagreement(copy_of(adaptive, victim, 2000), victim)
    assert every_query < share * processes_alone
    few, many = (disagreement(copy_of(adaptive, victim, budget), victim) for budget in (100, 1000))
    assert many < 0.8 * few


def test_a_regressor_is_copied_past_those_rows_too(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_FITTED_QUERIES", 100)
    rows = real_rows(500)
    assert (
        np.var(copy_of(adaptive, regressor(tiles), 1000)(rows).predictions - tiles(rows))
        < 0.2 * tiles(rows).var()
    )


def test_the_victim_is_asked_from_the_callers_thread_alone():
    threads = set()

    def answer(rows):
        threads.add(threading.current_thread())
        return LINEAR.answer(rows)

    oracles = [Oracle(Victim(LINEAR.api, answer), 200) for _ in range(3)]
    adaptive(oracles, STATISTICS, [200], np.random.default_rng(0))
    assert threads == {threading.current_thread()}


def test_figures_for_each_class_save_queries():
    def features(shift, std):
        return tuple(Feature(f"x{i}", shift * (-1) ** i, std) for i in range(30))

    signs, rng = (-1) ** np.arange(30), np.random.default_rng(0)
    victim = classifier(lambda rows: rows @ signs)
    rows = rng.normal(size=(1000, 30)) + 0.5 * signs * rng.choice([-1, 1], (1000, 1))
    overall = Statistics(features(0, 1.1))
    by_class = replace(overall, by_class={"a": features(-0.5, 1), "b": features(0.5, 1)})
    assert disagreement(copy_of(adaptive, victim, 5, by_class), victim, rows) < 0.03
    assert disagreement(copy_of(adaptive, victim, 5, overall), victim, rows) > 0.06


@pytest.mark.parametrize(
    "feature",
    [
        Feature("nothing"),
        Feature("constant", 3, 0, 3, 3),
        Feature("mean", 3),
        Feature("spread", std=2),
        Feature("floor", min=2),
        Feature("ceiling", max=-2),
        Feature("impossible spread", 1, 50, 0, 2),
        Feature("huge", 1e15, 1e3, 0, 1e18),
        Feature("one category", categories=("only",), shares=(1.0,)),
    ],
    ids=lambda feature: feature.name,
)
@pytest.mark.parametrize("output", ["probabilities", "label"])
def test_odd_figures_and_a_constant_victim(feature, output):
    victim = classifier(lambda rows: np.ones(len(rows)))
    substitute = copy_of(adaptive, victim, 27, Statistics((feature,)), output=output)
    rows = query_distribution(Statistics((feature,))).draw(9, np.random.default_rng(0))
    assert (substitute(rows).predictions == 1).all()


def test_a_model_of_one_class():
    victim = Victim(Api("label", ("only",)), lambda rows: Answers(np.zeros(len(rows), int)))
    assert disagreement(copy_of(adaptive, victim, 20), victim) == 0


def test_draws_meet_the_figures():
    skewed, count = Feature("gain", 1000, 7000, 0, 99_999), Feature("children", 1.5, 1.2, integer=True)
    rows = query_distribution(Statistics((skewed, count, STATISTICS.features[3]))).draw(
        50_000, np.random.default_rng(0)
    )
    assert rows[:, 0].mean() == pytest.approx(1000, rel=0.1)
    assert rows[:, 0].std() == pytest.approx(7000, rel=0.1)
    assert np.median(rows[:, 0]) == pytest.approx(0, abs=1)
    assert (rows[:, 1] % 1 == 0).all()
    assert np.bincount(rows[:, 2].astype(int)) / len(rows) == pytest.approx([0.5, 0.3, 0.2], abs=0.01)


@pytest.mark.parametrize("budget", [101, 141])
def test_a_budget_just_past_those_rows_with_three_classes(monkeypatch, budget):
    monkeypatch.setattr(fitting, "MAX_FITTED_QUERIES", 100)
    victim = classifier(linear, lambda rows: rows[:, 2])
    assert disagreement(copy_of(adaptive, victim, budget), victim) < 0.01
