"""Membership and attribute inference, on synthetic people."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression

import auditor
from auditor.core.kinds import Settings
from auditor.models.attacks import reference_models
from auditor.models.attacks.attribute_inference import ATTRIBUTE_INFERENCE
from auditor.models.attacks.membership import MEMBERSHIP
from auditor.models.attacks.membership.scoring import confident_finds
from auditor.models.attacks.membership.strategies import Scores
from auditor.models.exposure import expose
from auditor.models.oracle import Victim
from auditor.models.remote.allowance import RowAllowance
from auditor.models.target import Exposure
from tests.models.builders import loaded

FEATURES = ["a", "b", "c", "group"]
BOTH = ["membership", "attribute_inference"]


def people(count, seed, *, shift=0, noise=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(shift, 1, (count, 3)), columns=FEATURES[:3])
    frame["group"] = rng.integers(2, size=count)
    return frame.assign(y=(frame.a + frame.group + noise * rng.normal(size=count) > 0.5).astype(int))


def memoriser(rows, labels=None):
    """A model that knows its rows by heart, and its recipe, which spares the test a search."""
    forest = (ExtraTreesClassifier if labels is None else ExtraTreesRegressor)(5, random_state=0)
    forest.fit(rows[FEATURES], rows.y if labels is None else labels)
    return {"model": forest.predict_proba if labels is None else forest.predict, "recipe": forest}


def logistic(rows):
    return {"model": LogisticRegression().fit(rows[FEATURES], rows.y).predict_proba}


def findings(training, holdout, only=BOTH[:1], **keys):
    files = {"statistics": holdout[FEATURES].describe(), "training": training, "holdout": holdout}
    target = {"kind": "model", "label": "y", "sensitive": ["group"]} | files | keys
    report = auditor.audit(target, only=only, mitigations=False)
    return [finding for finding in report.targets[0].findings if finding.attack in only]


def test_a_model_that_memorised_its_rows_is_caught():
    members = people(500, 0)
    membership, attribute = findings(members, people(500, 1), BOTH, **memoriser(members))
    assert (membership.status, attribute.status) == ("fail", "fail")
    found = {name: each.metrics["tpr_at_1pct_fpr"].value for name, each in membership.strategies.items()}
    assert min(found["lira"], found["shadow"], found["learned"]) > found["loss"] + 0.1
    assert membership.metrics["members_found"].value > 25


@pytest.mark.parametrize("scale", [np.positive, np.log, lambda y: 3 - y**0.2], ids=["own", "log", "other"])
def test_a_regressor_is_caught_on_whatever_scale_it_answers(scale):
    members, others = (f.assign(y=np.exp(f.y + f.b / 3 + 5)) for f in (people(400, 0), people(400, 1)))
    model, settings = model_of(members, others, **memoriser(members, scale(members.y))), Settings()
    assert MEMBERSHIP.run(model, settings)[0].metrics["tpr_at_1pct_fpr"].low > 0.2
    assert ATTRIBUTE_INFERENCE.run(model, settings)[0].metrics["advantage"].low > 0.2


def test_labels_alone_still_give_members_away():
    members = people(500, 0)
    (membership,) = findings(members, people(500, 1), **memoriser(members), exposure={"output": "label"})
    assert membership.status == "fail"
    assert membership.metrics["auc"].value > membership.strategies["loss"].metrics["auc"].value + 0.05


def test_people_whom_the_model_never_saw_show_no_leak():
    membership, attribute = findings(people(2000, 0), people(2000, 1), BOTH, **memoriser(people(500, 2)))
    assert (membership.status, attribute.status) == ("pass", "pass")
    assert membership.metrics["auc"].low < 0.5 < membership.metrics["auc"].high


@pytest.mark.parametrize(("size", "name"), [(60, "group = 2"), (25, "a group of fewer than 30 people")])
def test_a_small_group_that_is_memorised_breaches_though_the_average_does_not(size, name):
    members, others = people(2000, 0), people(2000, 1)
    for rows in (members, others):
        rows.loc[: size - 1, "group"] = 2
    memory, usual = memoriser(members[:size])["model"], logistic(members)["model"]

    def model(rows):
        known = rows.a.round(4).isin(members.a[:size].round(4)).to_numpy()
        return np.where(known[:, None], memory(rows), usual(rows))

    (membership,) = findings(members, others, model=model, recipe=LogisticRegression())
    check = membership.checks[0]
    assert (check.status, check.rule.metric) == ("fail", "worst_group_auc")
    assert membership.strategies[check.strategy].facts["worst_group"] == name
    assert membership.metrics["auc"].high < 0.6
    assert ("group = 2" in membership.model_dump_json()) == (size >= 30)


def overriding(members, count):
    """A plain model, but for a list of people whose labels it repeats."""
    usual, overrides = logistic(members)["model"], members[:count].set_index(members.a[:count].round(6)).y

    def model(rows):
        known = rows.a.round(6).map(overrides).to_numpy()
        return np.where(np.isnan(known)[:, None], usual(rows), np.column_stack([1 - known, known]))

    return {"model": model, "recipe": LogisticRegression()}


def test_a_few_people_of_no_group_who_stand_out_breach():
    members = people(2000, 0)
    (membership,) = findings(members, people(2000, 1), **overriding(members, 50))
    assert [check.rule.metric for check in membership.checks if check.status == "fail"] == ["members_found"]
    assert membership.metrics["members_found"].value == pytest.approx(50, abs=8)


def test_a_small_holdout_does_not_hide_a_few_people_who_stand_out():
    members = people(4000, 0)
    (membership,) = findings(members, people(1000, 1), **overriding(members, 50))
    (check,) = (each for each in membership.checks if each.rule.metric == "members_found")
    assert (check.status, check.measured.high) == ("inconclusive", pytest.approx(55, abs=15))


def test_a_holdout_that_lacks_a_group_gives_no_pass():
    members = people(1500, 0)
    members.loc[:59, "group"] = 2
    (membership,) = findings(members, people(1500, 1), **logistic(members))
    assert membership.status == "inconclusive"
    assert "group = 2" in membership.incomplete


@pytest.mark.parametrize("drift", [{"shift": 0.5}, {"noise": 2.5}], ids=["features", "labels"])
def test_drift_is_not_read_as_a_leak(drift):
    members = people(3000, 0)
    membership, attribute = findings(members, people(3000, 1, **drift), BOTH, **logistic(members))
    assert (membership.status, attribute.status) == ("pass", "pass")
    assert abs(membership.facts["drift_auc"] - 0.5) > 0.05


def test_drift_does_not_hide_a_leak():
    members = people(600, 0, noise=2.5)
    (membership,) = findings(members, people(600, 1, noise=0.1, shift=1), **memoriser(members))
    assert membership.status == "fail"


def visits(count, seed, each=4):
    rows = people(count, seed).rename_axis("patient").reset_index()
    rows = rows.loc[rows.index.repeat(each)].reset_index(drop=True)
    return rows.assign(patient=rows.patient + seed * count, group=np.arange(len(rows)) % each)


def test_people_count_once_however_many_rows_they_have():
    members = visits(150, 0)
    (membership,) = findings(members, visits(150, 1), **memoriser(members), person="patient")
    assert membership.status == "fail"
    assert (membership.facts["members"], membership.facts["member_people"]) == (600, 150)
    assert membership.metrics["members_found"].value <= 150


@pytest.mark.parametrize(("others_rows", "planted"), [(40, 60), (1, 0)], ids=["leak", "more rows alone"])
def test_one_row_that_stands_out_names_a_person_with_many(others_rows, planted):
    counts = np.repeat([40, others_rows], 1000)
    persons = np.repeat(np.arange(len(counts)), counts)
    values = np.random.default_rng(0).normal(size=len(persons))
    values[: 40 * planted : 40] = 5
    pool = mock.MagicMock(persons=persons, member=persons < 1000, weights=np.ones(len(persons)))
    pool.groups[0].rows, pool.__len__.return_value = np.arange(len(persons)), len(persons)
    found = confident_finds(pool, Scores(values), choices=5)
    assert (found.value, found.high) == (pytest.approx(planted, rel=0.2), None)


@pytest.mark.parametrize("keys", [{}, {"person": "patient"}], ids=["unsaid", "said"])
def test_the_same_people_in_both_files_give_no_pass(keys):
    rows = visits(500, 0)
    (membership,) = findings(rows[::2], rows[1::2], **logistic(rows[::2]), **keys)
    assert membership.status == "inconclusive"
    assert "by person" in (membership.doubt or membership.incomplete)


def test_one_person_under_several_ids_gives_no_pass():
    rows = visits(500, 0).assign(patient=range(2000))
    (membership,) = findings(rows[::2], rows[1::2], **logistic(rows[::2]), person="patient")
    assert membership.status == "inconclusive"
    assert "several ids" in membership.incomplete


def test_a_model_that_was_trained_on_the_holdout_too_gives_no_pass():
    rows = people(1200, 0)
    found = findings(rows[:600], rows[600:], BOTH, model=memoriser(rows)["model"])
    assert all(each.status == "inconclusive" and "trained on them too" in each.incomplete for each in found)


def test_too_few_rows_decide_nothing():
    found = findings(people(25, 0), people(800, 1), BOTH, **logistic(people(800, 2)))
    assert [finding.status for finding in found] == ["inconclusive", "inconclusive"]


def model_of(members, others, **keys):
    files = {"training": members, "holdout": others, "label": "y", "sensitive": ["group"]}
    return loaded(statistics=others[FEATURES].describe(), **files, **keys)


def test_a_column_that_repeats_the_sensitive_one_does_not_hide_its_leak():
    members, others = (f.assign(c=1 - f.group) for f in (people(400, 0), people(400, 1)))
    (found,) = ATTRIBUTE_INFERENCE.run(model_of(members, others, **memoriser(members)), Settings())
    assert found.metrics["advantage"].low > 0.2
    assert "'c'" in found.notes[-1]


def test_a_rerun_behind_another_api_trains_nothing_and_stops_at_a_breach(monkeypatch):
    members, settings = people(300, 0), Settings()
    model = model_of(members, people(300, 1), **logistic(members))
    MEMBERSHIP.run(model, settings)
    monkeypatch.setattr(reference_models, "fit_models", None)
    exposure = Exposure(output="label")
    labels_only = replace(model, exposure=exposure, victim=expose(model.bare, exposure))
    rerun = replace(settings, brief=True, breached=lambda found: "lira" in found.strategies)
    assert list(MEMBERSHIP.run(labels_only, rerun)[0].strategies) == ["loss", "lira"]


def test_the_attacks_keep_within_their_allowance_of_rows():
    members, asked = people(2000, 0), set()
    model = model_of(members, people(2000, 1), **logistic(members))

    def answer(rows, bare=model.bare):
        asked.update(map(bytes, np.ascontiguousarray(rows)))
        return bare.answer(rows)

    victim, settings = Victim(model.bare.api, answer), Settings()
    allowance = RowAllowance(membership=1500, attribute_inference=400)
    model = replace(model, bare=victim, victim=victim, allowance=allowance)
    assert MEMBERSHIP.run(model, settings)[0].metrics["auc"].value < 0.6
    assert reference_models.shadow_models(model, settings).people.training_size == 2000
    assert 1400 < (before := len(asked)) <= 1500
    assert ATTRIBUTE_INFERENCE.run(model, settings)[0].metrics["advantage"].value < 0.2
    assert len(asked) - before <= 400
