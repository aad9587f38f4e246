import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from auditor.models.candidates.groups import QUARTILES, by_label, by_value, finer_groups
from auditor.models.candidates.label_scale import find_label_scale
from auditor.models.candidates.persons import clumped, identical_rows, looks_repeated
from auditor.models.candidates.sampling import sample_by_group
from tests.models.builders import NUMBERS, loaded, people, refusal


def sizes(grouping):
    rows = np.arange(len(grouping.codes))
    return {group.name: group.people for group in grouping.groups(rows, rows % 2 == 0)}


@pytest.mark.parametrize("never", [999, -999])
def test_a_value_that_most_rows_hold_is_set_apart_at_either_end(never):
    values = np.concatenate([np.full(1600, never), np.arange(400) % 40, np.full(300, np.nan)])
    assert sizes(by_value("days", values, QUARTILES)) == {
        f"days = {never}": 1600,
        "days of other values": 400,
        "days missing": 300,
    }


def test_bands_of_a_label_have_narrow_tails_and_quote_nobodys_value():
    labels = np.random.default_rng(0).lognormal(10, 1, 20_000)
    bands = sizes(by_label("income", labels, ()))
    assert list(bands.values()) == pytest.approx([600, 4400, 5000, 5000, 4400, 600], rel=0.1)
    assert all(name.endswith("00") for name in bands)


def test_a_sample_keeps_a_small_group_whole_and_its_weights_add_up():
    codes = (np.arange(50_000) < 200).astype(int)
    weights = sample_by_group(np.arange(50_000), [codes], 2000, np.random.default_rng(0))
    assert (weights > 0).sum() == 2000
    assert (weights[:200] == 1).all()
    assert weights.sum() == pytest.approx(50_000, rel=0.06)


def test_a_busy_person_does_not_fill_the_sample():
    persons = np.maximum(np.arange(10_000) - 9000, 0)
    weights = sample_by_group(persons, [np.zeros(10_000, int)], 1500, np.random.default_rng(0))
    assert len(set(persons[weights > 0])) == 1000


def test_equal_rows_are_one_person_only_where_chance_cannot_explain_them():
    rng = np.random.default_rng(0)
    detailed, coarse = rng.normal(size=(500, 5)), rng.integers(3, size=(1000, 5)).astype(float)
    assert len(set(identical_rows(np.vstack([detailed, detailed])))) == 500
    assert len(set(identical_rows(coarse))) == 1000


@pytest.mark.parametrize(("rows_each", "noise", "repeated"), [(1, 0, False), (2, 0, True), (10, 0.03, True)])
def test_rows_of_one_person_are_noticed(rows_each, noise, repeated):
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(4000 // rows_each, 8)).repeat(rows_each, axis=0)
    rows = np.column_stack([traits + noise * rng.normal(size=traits.shape), rng.normal(size=(4000, 2))])
    assert looks_repeated(rng.permutation(rows)) == repeated


@pytest.mark.parametrize("name", ["adult", "abalone_regression", "german_credit", "cancer", "arrhythmia"])
def test_public_tables_of_different_people_do_not_look_repeated(shared, name):
    frame = pd.read_csv(shared / "data" / f"{name}.csv").drop(columns="label").drop_duplicates()
    assert not looks_repeated(frame.sample(frac=1, random_state=0).rank(method="dense").to_numpy())


@pytest.mark.parametrize("scale", [np.positive, np.log, lambda y: -40 * y**0.1 + 7])
def test_the_scale_of_a_regressors_answers_is_found(scale):
    rng = np.random.default_rng(0)
    labels = rng.lognormal(3, 0.8, 3000)
    answers = scale(labels) + 0.1 * scale(labels).std() * rng.normal(size=3000)
    error = find_label_scale(labels, answers, np.arange(3000) < 1500)(labels) - scale(labels)
    assert np.median(abs(error)) < 0.02 * answers.std()


def files_with_persons(ids):
    rows = people(200).assign(id=ids)
    return {"training": rows[:100], "holdout": rows[100:], "label": "y", "person": "id"}


def answer(rows):
    return np.where(rows[NUMBERS[0]] > 40, "yes", "no")


def test_a_person_has_the_same_number_in_both_files():
    model = loaded(answer, **files_with_persons([f"p{at % 150}" for at in range(200)]))
    assert len(set(model.training.persons) & set(model.holdout.persons)) == 50


def test_a_row_without_a_person_is_refused():
    assert "every row needs a person" in refusal(answer, **files_with_persons(["x"] * 199 + [None]))


def test_finer_cuts_can_only_breach():
    rng = np.random.default_rng(0)
    label = by_label("y", rng.integers(2, size=8000).astype(float), ("no", "yes"))
    groups = finer_groups([label, by_value("age", rng.normal(50, 10, 8000), (0.5,))], np.arange(8000))
    assert {"y = yes, age over 50", "the highest 0.5% of age"} <= {group.name for group in groups}
    assert not any(group.can_pass for group in groups)


@pytest.mark.parametrize(("copies", "shift", "expected"), [(3, 0, True), (1, 0, False), (1, 1, False)])
def test_oversampled_rows_clump_and_drifted_rows_do_not(copies, shift, expected):
    rng = np.random.default_rng(0)
    members = rng.normal(size=(600 // copies, 4)).repeat(copies, axis=0) + rng.normal(0, 0.05, (600, 4))
    rows, each = np.vstack([members, rng.normal(shift, 1, (600, 4))]), np.arange(1200)
    nearest = KDTree(rows).query(rows, 33)[1][:, 1:]
    assert clumped(each < 600, each, nearest, each) == expected
