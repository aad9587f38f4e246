"""Rows are counted, capped, and never sent twice."""

import numpy as np
import pytest

from auditor.models.load import with_onnx
from auditor.models.oracle import Oracle, ask_together
from auditor.models.remote.target import RemoteLimits
from auditor.models.sources import metering
from auditor.models.sources.metering import MeteredSource, RowCapReached
from auditor.models.sources.protocol import Outputs
from tests.models.builders import CENTER, NUMBERS, SCALE, SCALED, WEIGHTS, loaded, logistic, people


class Doubler:
    def __init__(self):
        self.seen = []

    def run(self, feeds):
        self.seen += feeds["x"][:, 0].tolist()
        return Outputs({"y": 2 * feeds["x"]})


def ask(source, values):
    return source.run({"x": np.array(values, float)[:, None]}).arrays["y"][:, 0].tolist()


def test_no_row_is_sent_twice_and_answers_keep_their_order():
    inner, rng = Doubler(), np.random.default_rng(0)
    source = MeteredSource(inner, cached=True)
    for values in [[0.0, -0.0], *(rng.integers(60, size=25).tolist() for _ in range(8))]:
        assert ask(source, values) == [2 * value for value in values]
    assert source.rows_sent == len(inner.seen) == len(set(inner.seen))


def test_a_full_cache_is_emptied(monkeypatch):
    monkeypatch.setattr(metering, "MAX_CACHE_BYTES", 200)
    source = MeteredSource(Doubler(), cached=True)
    assert ask(source, [1, 2]) == ask(source, [1, 2]) == [2, 4]
    assert source.rows_sent == 4


def test_nothing_is_sent_past_the_cap_but_known_rows_are_still_answered():
    inner = Doubler()
    source = MeteredSource(inner, cached=True, limits=RemoteLimits(max_rows=3))
    ask(source, [1, 2])
    with pytest.raises(RowCapReached):
        ask(source, [3, 4])
    assert ask(source, [2, 1, 5]) == [4, 2, 10]
    assert inner.seen == [1, 2, 5]


def score(frame):
    return 1 / (1 + np.exp(-((frame[NUMBERS] - CENTER) / SCALE) @ WEIGHTS))


def test_loading_a_function_asks_about_samples_only():
    model = loaded(score, training=people(20_000), holdout=people(20_000, 1), label="y")
    assert model.doubt is None
    assert model.predictor.source.rows_sent < 5000


def test_oracles_that_ask_together_make_one_call_and_pay_for_their_own_rows():
    calls = []
    model = loaded(lambda frame: calls.append(len(frame)) or frame.age * 1.5)
    oracles, rows = [Oracle(model.victim, 3) for _ in range(2)], np.arange(15.0).reshape(5, 3)
    first, second = ask_together(oracles, [rows[:2], rows[2:]])
    assert (first.predictions.tolist(), second.predictions.tolist()) == ([0, 4.5], [9, 13.5, 18])
    assert (calls[-1], [oracle.used for oracle in oracles]) == (5, [2, 3])


def test_an_onnx_model_in_memory_replaces_a_function(tmp_path):
    model = loaded(score, holdout=people(), label="y", exposure={"output": "label"})
    new = with_onnx(model, logistic(tmp_path / "m.onnx").read_bytes(), inputs=SCALED)
    assert (new.holdout, new.victim.api, new.doubt) == (model.holdout, model.victim.api, None)
    old, fresh = (each.bare.answer(model.holdout.rows).probabilities for each in (model, new))
    assert np.allclose(old, fresh, atol=1e-5)
    assert new.graph.stored.graph.node[-1].op_type == "Sigmoid"
