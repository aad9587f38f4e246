import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from auditor.core.kinds import Settings
from auditor.models.attacks.extraction import EXTRACTION, STRATEGIES
from auditor.models.attacks.extraction.comparisons import COMPARISONS
from auditor.models.attacks.extraction.evaluation_set import choose_evaluation_set, take_real_rows
from auditor.models.model import Examples
from auditor.models.oracle import Oracle
from auditor.models.remote.allowance import RowAllowance
from tests.models.attacks.extraction.victims import (
    STATISTICS,
    classifier,
    linear,
    model_of,
    noise,
    real_rows,
    regressor,
)

LINEAR = classifier(linear)


def measure(model, **settings):
    (found,) = EXTRACTION.run(model, Settings(**settings))
    return found


@pytest.fixture(scope="module")
def found():
    return measure(model_of(LINEAR), queries=20, compare=frozenset(COMPARISONS))


def test_finds_a_model_that_is_easy_to_copy(found):
    assert found.strongest == "adaptive"
    assert found.metrics["kappa"].low > 0.95
    assert found.metrics["queries_to_clone"].value <= 10
    assert [point.x for point in found.curves["kappa"]] == [5, 10, 20]
    assert found.curves["kappa"][-1].y == found.metrics["kappa"]
    assert set(found.metrics) == {spec.name for spec in EXTRACTION.metrics}
    assert found.doubt is None


def test_finds_nothing_where_answers_teach_nothing():
    found = measure(model_of(classifier(noise)), queries=20)
    assert all(strategy.metrics["kappa"].high < 0.25 for strategy in found.strategies.values())
    never = found.metrics["queries_to_clone"]
    assert (never.value, never.low, never.high) == (None, 20, None)


def test_comparisons_run_on_request_and_never_decide(found):
    assert {name for name, strategy in found.strategies.items() if strategy.decides} == set(STRATEGIES)
    assert {"prada", "initial_samples", "gen_min_minmax"} < set(found.strategies)


def test_a_brief_run_gives_the_same_figures(found):
    brief = measure(model_of(LINEAR), queries=20, brief=True, compare=frozenset(COMPARISONS))
    assert set(brief.strategies) == set(STRATEGIES)
    for name, strategy in brief.strategies.items():
        assert strategy.metrics["kappa"] == found.strategies[name].metrics["kappa"]


@pytest.mark.parametrize("output", ["probabilities", "label"])
@pytest.mark.parametrize(
    ("queries", "limit", "accounts", "budget"), [(1, None, 1, 1), (99, 3, 2, 6), (11, 9, 5, 11)]
)
def test_no_strategy_exceeds_its_budget(output, queries, limit, accounts, budget):
    model, asked = model_of(LINEAR, query_limit=limit, output=output), []
    counted = replace(model.victim, answer=lambda rows: asked.append(len(rows)) or model.victim.answer(rows))
    found = measure(
        replace(model, victim=counted), queries=queries, accounts=accounts, compare=frozenset(COMPARISONS)
    )
    assert {strategy.metrics["queries"].value for strategy in found.strategies.values()} == {budget}
    assert sum(asked) == budget * found.facts["repeats"] * len(found.strategies)


@pytest.mark.parametrize("name", STRATEGIES)
def test_the_oracle_stops_a_strategy_that_asks_for_more(name):
    with pytest.raises(RuntimeError, match="more than its 5 queries"):
        STRATEGIES[name]([Oracle(LINEAR, 5)], STATISTICS, [6], np.random.default_rng(0))


def test_a_regressor_is_decidable():
    found = measure(model_of(regressor(linear), decimals=2), queries=10, compare=frozenset({"prada"}))
    assert found.metrics["kappa"].low > 0.9
    assert found.metrics["fidelity"].low > 0.9
    assert "Lin's concordance" in found.notes[0]


def test_without_holdout_rows_it_scores_on_draws():
    found = measure(model_of(LINEAR, holdout=0), queries=5, compare=frozenset({"prada"}))
    assert found.facts["scored_on"] == "draws"
    assert found.metrics["accuracy"].value is None
    assert "prada" not in found.strategies
    assert "prada" in found.notes[1]


def test_doubts():
    assert "30 are needed" in measure(model_of(LINEAR, holdout=40), queries=1).doubt
    assert "all but 0 of" in measure(model_of(classifier(lambda rows: rows[:, 0] + 99)), queries=3).doubt
    assert measure(replace(model_of(LINEAR), doubt="Fed wrongly."), queries=1).doubt == "Fed wrongly."


def test_holdout_rows_may_have_gaps_and_unknown_categories():
    rows = real_rows(300)
    rows[:5, 2], rows[5:10, 3] = np.nan, 7
    found = measure(replace(model_of(LINEAR), holdout=Examples(rows)), queries=20, brief=True)
    assert found.metrics["kappa"].value > 0.95


def test_rare_events_are_scored_on_more_rows():
    rng = np.random.default_rng(0)
    common = choose_evaluation_set(model_of(LINEAR, holdout=30_000), rng)
    rare = choose_evaluation_set(model_of(classifier(lambda rows: linear(rows) - 4), holdout=30_000), rng)
    assert len(common.rows) == 2000
    assert rare.minority_rows >= 400


def test_real_rows_that_an_attacker_holds_are_not_scored():
    taken, rest = take_real_rows(choose_evaluation_set(model_of(LINEAR), np.random.default_rng(0)), 20)
    assert LINEAR.answer(taken).predictions.sum() == 10
    assert not np.isin(taken[:, 0], rest.rows[:, 0]).any()


def test_importing_loads_nothing_heavy():
    code = "import sys, auditor.models.attacks.extraction; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "sklearn", "scipy"} & set(loaded)


def test_a_copy_may_rank_as_well_as_its_victim_and_agree_less():
    rows = real_rows(2000)
    labels = 1 * (linear(rows) + np.random.default_rng(1).logistic(size=len(rows)) > 0)
    model = replace(model_of(LINEAR, output="label"), holdout=Examples(rows, labels))
    found = measure(model, queries=15)
    assert found.metrics["rank_correlation"].value > found.metrics["kappa"].value
    assert found.facts["model_auc"] == pytest.approx(roc_auc_score(labels, linear(rows)))
    assert found.metrics["copy_auc"].value == pytest.approx(found.facts["model_auc"], abs=0.05)


@pytest.mark.parametrize(("allowed", "repeats", "queries"), [(1000, 10, 20), (250, 3, 20), (100, 2, 13)])
def test_keeps_within_an_endpoints_rows_by_fewer_repeats_first(allowed, repeats, queries):
    asked = []
    counted = replace(LINEAR, answer=lambda rows: asked.append(len(rows)) or LINEAR.answer(rows))
    model = replace(
        model_of(LINEAR), victim=counted, bare=counted, allowance=RowAllowance(extraction=allowed)
    )
    found = measure(model, queries=20, brief=True)
    assert sum(asked) <= allowed
    assert (found.facts["repeats"], found.metrics["queries"].value) == (repeats, queries)
    assert (found.incomplete is None) == (queries == 20)


def test_a_rerun_stops_at_a_part_of_the_budget_that_already_breaches():
    def breached(measurement):
        return any(strategy.metrics["kappa"].low > 0.8 for strategy in measurement.strategies.values())

    early = measure(model_of(LINEAR), queries=1000, brief=True, breached=breached)
    assert (early.metrics["queries"].value, early.metrics["kappa"].high) == (100, None)
    whole = measure(model_of(classifier(noise)), queries=100, brief=True, breached=breached)
    assert set(whole.strategies) == set(STRATEGIES)
    assert whole.metrics["queries"].value == 100
