"""What a server or a function gives beside, or in place of, the usual probabilities is never overlooked."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.ensemble import ExtraTreesClassifier

import auditor
from auditor.models.overview import overview
from tests.models.builders import NUMBERS, answers, figures, loaded, people
from tests.models.sources.endpoint.servers import CLASSES, MLFLOW, probabilities

TRAINING, HOLDOUT = people(300), people(300, 1)
ROWS = {"training": TRAINING, "holdout": HOLDOUT, "label": "y"}
FOREST = ExtraTreesClassifier(10, random_state=0).fit(TRAINING[NUMBERS], TRAINING.y)


def serve(server, outputs):
    """`outputs` makes a reply's columns from the true probability of "yes" and the rows."""

    def reply(handler):
        columns = outputs(probabilities(handler.rows)[:, 1], handler.rows)
        return handler.reply({"predictions": {name: own.tolist() for name, own in columns.items()}})

    server.fault = reply


def decision(yes):
    return CLASSES[1 * (yes > 0.5)]


@pytest.mark.parametrize(
    ("outputs", "stated"),
    [
        (lambda p, _: {"answer": decision(p), "more": (300 + 550 * p).astype(int)}, {"name": "answer"}),
        (lambda p, _: {"answer": p.round(1), "more": logit(p)}, {}),
        (lambda p, _: {"answer": p.round(1), "more": p}, {"name": "answer"}),
        (lambda p, rows: {"answer": p, "more": rows.income / 7}, {}),
    ],
    ids=["points beside a label", "a logit beside a rounded score", "named", "unrelated"],
)
def test_an_output_that_tells_more_prevents_a_pass(server, outputs, stated):
    serve(server, outputs)
    model = server.loaded(MLFLOW, holdout=HOLDOUT, label="y", output=stated)
    assert set(model.incomplete) == {"extraction", "membership", "attribute_inference"}
    assert "also gives 'more'" in model.incomplete["membership"]


@pytest.mark.parametrize(
    "more",
    [logit, lambda p: p.round(1), lambda p: np.maximum(p, 1 - p), lambda p: np.outer(logit(p), [-0.5, 0.5])],
    ids=["logit", "band", "confidence", "logits"],
)
def test_an_output_that_follows_from_the_answer_does_not(server, more):
    serve(server, lambda p, _: {"answer": p, "more": more(p)})
    model = server.loaded(MLFLOW, output={"name": "answer"})
    assert (model.incomplete, model.warnings) == ({}, ())


def test_a_separate_prediction_is_left_to_its_own_target_once_one_is_chosen(server):
    serve(server, lambda p, rows: {"answer": p, "more": rows.income / 7})
    model = server.loaded(MLFLOW, output={"name": "answer"})
    assert model.incomplete == {}
    assert "also gives 'more'" in model.warnings[0]


def test_a_server_that_gives_one_output_at_a_time(server):
    server.fault = lambda handler: len(handler.body.get("outputs", [])) > 1 and handler.reply({}, 400)
    assert server.loaded(exposure={"output": "label"}).victim.api.output == "probabilities"


def test_a_server_that_answers_an_unknown_output_with_a_message(server):
    server.fault = lambda handler: "outputs" in handler.body and handler.reply({"error": "no such output"})
    assert server.loaded().victim.api.output == "label"


def test_a_label_that_repeats_a_real_row_reaches_no_report(server):
    income = HOLDOUT.income[0]
    serve(server, lambda p, rows: {"answer": np.where(rows.income == income, f"bad: {income}", decision(p))})
    model = server.loaded(MLFLOW, {"send_real_rows": True}, holdout=HOLDOUT[:200], label="y")
    assert model.victim.api.classes == ("class 1", "no", "yes")
    assert str(income) not in overview(model).model_dump_json()


def test_points_are_not_taken_for_logits():
    def points(rows):
        return 300.5 + 550 * FOREST.predict_proba(rows[NUMBERS])[:, 1] + rows.ratio

    assert "looks like points" in loaded(points, **ROWS).doubt
    assert loaded(lambda rows: logit(probabilities(rows)[:, 1]), **ROWS).doubt is None
    coded = {name: ROWS[name].assign(y=1 * (ROWS[name].y == "yes")) for name in ("training", "holdout")}
    target = {"kind": "model", "model": points, "statistics": figures(), "output": {"kind": "value"}}
    assert auditor.audit(target | ROWS | coded, only=["membership"], mitigations=False).verdict == "fail"


def test_a_function_that_gives_a_label_beside_its_probability():
    def predict(rows):
        yes = probabilities(rows)[:, 1]
        return pd.DataFrame({"decision": decision(yes), "score": yes})

    model = loaded(predict, **ROWS)
    assert model.victim.api.classes == ("no", "yes")
    assert np.allclose(answers(model, HOLDOUT).probabilities, probabilities(HOLDOUT))
