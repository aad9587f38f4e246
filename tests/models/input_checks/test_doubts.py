"""A wrong scale or column order is caught; a right one, a weak model and rare events are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from auditor.models.overview import overview
from tests.models.builders import (
    CENTER,
    NUMBERS,
    SCALE,
    SCALED,
    export,
    figures,
    loaded,
    logistic,
    people,
    refusal,
)

TRAINING, HOLDOUT = people(), people(seed=1)
EVIDENCE = pytest.mark.parametrize(
    "evidence",
    [{}, {"holdout": HOLDOUT}, {"holdout": HOLDOUT, "label": "y"}, {"training": TRAINING, "label": "y"}],
    ids=["statistics", "holdout", "labels", "training"],
)
SWAPPED = figures()[["ratio", "income", "age"]]


def forest(path, features):
    features = features.to_numpy(np.float32)
    return export(
        path, RandomForestClassifier(5, random_state=0).fit(features, TRAINING.y.to_numpy(str)), features
    )


@EVIDENCE
def test_scaling_left_out(tmp_path, evidence):
    trees = forest(tmp_path / "f.onnx", (TRAINING[NUMBERS] - CENTER) / SCALE)
    for model in (logistic(tmp_path / "l.onnx"), trees):
        assert loaded(model, inputs=SCALED, **evidence).doubt is None
        assert loaded(model, **evidence).doubt
        assert loaded(model, inputs=[SCALED[0] | {"scale": 0.1}, *SCALED[1:]], **evidence).doubt


@EVIDENCE
def test_scaling_done_twice_and_columns_in_another_order(tmp_path, evidence):
    for model in (logistic(tmp_path / "l.onnx", scaler=True), forest(tmp_path / "f.onnx", TRAINING[NUMBERS])):
        assert loaded(model, **evidence).doubt is None
        assert "lie far from" in loaded(model, inputs=SCALED, **evidence).doubt
        assert "'ratio', 'age' lie far from" in loaded(model, SWAPPED, **evidence).doubt


def test_categories_that_the_encoder_never_saw(tmp_path):
    features = TRAINING[["city", "ratio"]]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city"]), remainder="passthrough"
    )
    original = make_pipeline(columns, ExtraTreesClassifier(3, random_state=0)).fit(
        features, TRAINING.y.to_numpy(str)
    )
    model = export(tmp_path / "m.onnx", original, features)
    assert loaded(model, holdout=HOLDOUT).doubt is None
    assert "categories of 'city'" in loaded(model, holdout=HOLDOUT.assign(city=HOLDOUT.city.str[0])).doubt


def test_trees_know_the_grid_of_a_standardised_column(tmp_path):
    trees = forest(tmp_path / "f.onnx", (TRAINING[NUMBERS] - [40.3, 50_000, 0.3]) / [9.7, 15_000, 0.1])
    inputs = [SCALED[0] | {"center": 40.3, "scale": 9.7}, *SCALED[1:]]
    assert loaded(trees, inputs=inputs, holdout=HOLDOUT).doubt is None
    assert "'age' in another column" in loaded(trees, inputs=inputs[::-1], holdout=HOLDOUT).doubt


def test_labels_show_the_order_of_columns_that_look_alike(tmp_path):
    keys = {"inputs": [SCALED[1], SCALED[0], SCALED[2]], "holdout": HOLDOUT, "label": "y"}
    assert "clearly better" in loaded(logistic(tmp_path / "l.onnx"), **keys).doubt
    verified = loaded(tmp_path / "l.onnx", inputs_verified=True, **keys)
    assert verified.doubt is None
    assert any("inputs_verified" in note for note in overview(verified).notes)


def test_a_swap_that_only_hides_what_a_model_memorised_is_found(tmp_path):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(1200, 4)), columns=list("abcd")).astype("f")
    rows, known = features.assign(y=1 * (features.a > 0)), features[:600].to_numpy()
    memory = ExtraTreesClassifier(20, random_state=0).fit(known, rows.y[:600])
    model = export(tmp_path / "m.onnx", memory, known)

    def doubt(order):
        given = rows[[*order, "y"]]
        return loaded(
            model, given[list(order)].describe(), training=given[:600], holdout=given[600:], label="y"
        ).doubt

    assert doubt("abcd") is None
    assert "'d' and 'c' swapped" in doubt("abdc")


def test_figures_for_each_class_stand_in_for_labels(tmp_path):
    lines = [
        (name, center + shift * scale, scale, group)
        for group, shifts in {"0": (-1, 0, 0), "1": (1, 0, 0)}.items()
        for name, center, scale, shift in zip(NUMBERS, CENTER, SCALE, shifts, strict=True)
    ]
    statistics = pd.DataFrame(lines, columns=["feature", "mean", "std", "class"])
    assert loaded(logistic(tmp_path / "l.onnx"), statistics, inputs=SCALED).doubt is None
    assert "each class" in loaded(tmp_path / "l.onnx", statistics, inputs=SCALED[::-1]).doubt


def test_rare_events_are_judged_once_enough_rows_are_flagged(tmp_path):
    model, many = logistic(tmp_path / "l.onnx", scaler=True, bias=-5.0), people(6000, 2)
    merit = 1.5 * (many.age - 40) / 10 - 1.5 * (many.ratio - 0.3) / 0.1
    many = many.assign(y=(merit > 5).astype(int))
    assert loaded(model, holdout=many, label="y").doubt is None
    assert loaded(model, holdout=many).doubt is None
    assert "rare events" in loaded(model, holdout=many[:500], label="y").doubt
    assert "rare events" in loaded(model).doubt


def test_a_model_of_noise_is_sound_if_it_has_learnt_its_training_rows():
    training, holdout = (frame.assign(y=frame.city == "Graz") for frame in (TRAINING, HOLDOUT))
    memory = ExtraTreesClassifier(5, random_state=0).fit(training[NUMBERS], training.y)
    assert "chance" in loaded(memory.predict_proba, holdout=holdout, label="y").doubt
    assert loaded(memory.predict_proba, holdout=holdout, training=training, label="y").doubt is None


@pytest.mark.parametrize("transform", [np.log, lambda y: 100.0 * y, lambda y: 1 / y])
def test_a_regressor_of_a_transformed_label_is_sound_but_not_with_its_columns_swapped(tmp_path, transform):
    truth = np.exp(8 + (HOLDOUT[NUMBERS] - CENTER) / SCALE @ [0.5, 0.1, 0.2])
    features = ((HOLDOUT[NUMBERS] - CENTER) / SCALE).to_numpy(np.float32)
    model = export(tmp_path / "m.onnx", LinearRegression().fit(features, transform(truth)), features)
    keys = {"holdout": HOLDOUT.assign(y=truth), "label": "y"}
    found = overview(loaded(model, inputs=SCALED, **keys))
    assert found.warnings == ()
    assert "another scale" in " ".join(found.notes)
    assert "clearly better" in loaded(model, inputs=[SCALED[1], SCALED[0], SCALED[2]], **keys).doubt
    assert "standardised" in loaded(model, **keys).doubt


def test_a_regressor_must_follow_its_labels():
    keys = {"holdout": HOLDOUT.assign(y=HOLDOUT.age * 2.5), "label": "y"}
    assert overview(loaded(lambda frame: frame.age * 2.5, **keys)).facts["r2"] == 1
    assert "chance" in loaded(lambda frame: frame.ratio * 250.5, **keys).doubt


def test_overview_reports_class_shares_and_accuracy(tmp_path):
    rows = pd.DataFrame({"age": [60, 60, 20, 60], "income": 50_000, "ratio": 0.3, "y": [1, 1, 0, 0]})
    found = overview(loaded(logistic(tmp_path / "l.onnx", scaler=True), holdout=rows, label="y"))
    assert (found.facts["accuracy"], found.facts["holdout_rows"]) == (0.75, 4)
    assert found.tables["classes"][1] == {"class": "1", "predicted_share": 0.75, "true_share": 0.5}


def test_overlap_is_refused_but_natural_duplicates_are_not(tmp_path):
    model = logistic(tmp_path / "l.onnx", scaler=True)
    assert "100 of the 700" in refusal(model, training=TRAINING, holdout=pd.concat([HOLDOUT, TRAINING[:100]]))
    training, holdout = (frame.round({"age": -1, "income": -4, "ratio": 1}) for frame in (TRAINING, HOLDOUT))
    assert loaded(model, training=training, holdout=holdout).warnings == ()
    assert "also training rows" in refusal(model, training=training, holdout=training)
