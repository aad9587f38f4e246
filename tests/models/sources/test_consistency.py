"""Answers that depend on the other rows of a batch are asked for row by row, or refused."""

import numpy as np
import pytest
from onnxruntime.quantization import quantize_dynamic

from tests.models.builders import NUMBERS, SCALED, WEIGHTS, answers, graph, loaded, logistic, people, refusal

HOLDOUT = people(60, 1)
W = WEIGHTS[:, None]
SCORING = [("MatMul", "s w", "z"), ("Sigmoid", "z", "out")]


def assert_row_by_row(model):
    rows = HOLDOUT.assign(income=[-9e6, *HOLDOUT.income[1:]])
    alone = np.vstack([answers(model, rows[at : at + 1]).probabilities for at in range(len(rows))])
    assert np.array_equal(answers(model, rows).probabilities, alone)
    assert "each row was asked on its own" in model.notes[-1]


def test_dynamic_quantisation(tmp_path):
    path = graph(tmp_path / "m.onnx", [("Identity", "x", "s"), *SCORING], w=W)
    quantize_dynamic(path, tmp_path / "q.onnx", extra_options={"DefaultTensorType": 1})
    assert_row_by_row(loaded(tmp_path / "q.onnx", inputs=SCALED))
    assert loaded(logistic(path), inputs=SCALED).notes == ()


@pytest.mark.parametrize("shape", [(None, 3), (7, 3)])
def test_any_other_scale_that_a_batch_shares(tmp_path, shape):
    nodes = [("Abs", "x", "a"), ("ReduceMax", "a", "m"), ("Div", "x m", "s"), *SCORING]
    assert_row_by_row(loaded(graph(tmp_path / "m.onnx", nodes, shape=shape, w=W), inputs=SCALED))


def test_a_function_that_depends_on_its_batch():
    sizes = []

    def predict(frame):
        sizes.append(len(frame))
        return (frame.age / frame.income.max() * 500).clip(0, 1)

    model = loaded(predict)
    sizes.clear()
    answers(model, HOLDOUT[NUMBERS])
    assert set(sizes) == {1}


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        ([("CumSum", "x axis", "s")], (None, 3)),
        ([("CumSum", "x axis", "s")], (7, 1, 3)),
        ([("Identity", "x", "s")], (None, None, 3)),
        ([("ReduceMean", "x axes", "m"), ("Sub", "x m", "s")], (None, 3)),
        ([("ReduceMean", "x axes", "s")], (7, 1, 3)),
    ],
    ids=["steps", "fixed steps", "any length", "batch normalisation", "one answer for all steps"],
)
def test_models_that_need_other_rows_are_refused(tmp_path, steps, shape):
    path = graph(tmp_path / "m.onnx", [*steps, *SCORING], shape=shape, w=W, axis=0, axes=[0])
    assert "sequence" in refusal(path, inputs=SCALED, holdout=HOLDOUT, label="y")
