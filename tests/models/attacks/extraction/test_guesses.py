"""Statistics that mislead must not make a model look hard to copy."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from auditor.core.kinds import Settings
from auditor.models.attacks.extraction import EXTRACTION
from auditor.models.attacks.extraction.adaptive import adaptive, fitting
from auditor.models.attacks.extraction.guesses import guess_features
from auditor.models.data.features import Feature, Statistics
from auditor.models.model import Examples
from benchmarks.frames import to_rows
from sample_targets.recipes.exact import statistics_of
from tests.models.attacks.extraction.victims import (
    STATISTICS,
    classifier,
    copy_of,
    disagreement,
    linear,
    model_of,
    noise,
    real_rows,
)

RNG = np.random.default_rng(1)
CODES = np.array([110, 230, 410, 999, 5000])


def with_debt(values, score):
    """Return a model whose feature `debt` really holds these values, described by their true four figures."""
    rows = real_rows(len(values))
    rows[:, 2] = values
    debt = Feature("debt", *(figure(values) for figure in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)))
    statistics = Statistics((*STATISTICS.features[:2], debt, STATISTICS.features[3]))
    victim = classifier(lambda rows: (rows[:, 0] - 40) / 10 + score(rows[:, 2]))
    return replace(model_of(victim), statistics=statistics, holdout=Examples(rows))


def without_ages(victim):
    blank = Statistics((Feature("age"), *STATISTICS.features[1:]))
    return replace(model_of(victim), statistics=blank)


def measure(model):
    (found,) = EXTRACTION.run(model, Settings(queries=60, brief=True))
    return found


@pytest.mark.parametrize(
    "model",
    [
        without_ages(
            classifier(lambda rows: np.minimum(rows[:, 0] - 40, 5) * (rows[:, 0] > 15) - (rows[:, 0] < 15))
        ),
        with_debt(RNG.choice(CODES, 600), lambda debt: 3.0 * np.isin(debt, CODES[::2]) - 2),
        with_debt(
            np.where(RNG.random(600) < 0.4, np.nan, RNG.normal(size=600)),
            lambda debt: np.nan_to_num(debt - 1, nan=3),
        ),
        with_debt(np.exp(3 * RNG.normal(size=600)), lambda debt: np.log(np.abs(debt) + 1e-9)),
    ],
    ids=["no figures", "codes", "missing values", "a long tail"],
)
def test_an_attacker_guesses_what_the_statistics_leave_out(model):
    found = measure(model)
    assert found.strongest == "guessed"
    assert found.metrics["kappa"].low > 0.8 > found.strategies["adaptive"].metrics["kappa"].value
    assert "from the holdout rows" in found.notes[0]


def test_guessing_finds_nothing_where_answers_teach_nothing():
    assert measure(without_ages(classifier(noise))).strategies["guessed"].metrics["kappa"].high < 0.25


def test_sound_statistics_need_no_guess():
    assert not guess_features(STATISTICS, real_rows(400), RNG, black_box=True)


@pytest.mark.parametrize("name", ["adult", "cancer", "diabetes", "wine_quality_white"])
def test_nor_do_those_of_public_tables(shared, name):
    table = pd.read_csv(shared / "data" / f"{name}.csv")
    statistics = statistics_of(table, "label")
    guesses = guess_features(statistics, to_rows(table, statistics), RNG, black_box=False)
    assert [statistics.features[index].name for index in guesses] == []


def test_wrong_shares_and_unpublished_categories_are_guessed():
    rows = real_rows(400)
    rows[:250, 3] = 4
    assert guess_features(STATISTICS, rows, RNG, black_box=False)[3].codes.tolist() == [4]


def test_without_figures_or_real_rows_a_pass_is_not_enough():
    assert (
        "no figures for: age" in measure(replace(without_ages(classifier(linear)), holdout=None)).incomplete
    )


def test_missing_values_reach_the_learners_of_large_budgets(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_FITTED_QUERIES", 50)
    model = with_debt(
        np.where(np.arange(600) % 3, RNG.normal(size=600), np.nan), lambda debt: np.nan_to_num(debt, nan=3)
    )
    guesses = guess_features(model.statistics, model.holdout.rows, RNG, black_box=True)
    copy = copy_of(partial(adaptive, guesses=guesses), model.bare, 150, model.statistics)
    assert disagreement(copy, model.bare, model.holdout.rows) < 0.02
