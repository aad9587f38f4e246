"""From a leaking model to a passing one, as a user goes: record, audit, follow the plan, record again."""

import numpy as np
import pytest
import torch
from torch import nn

import auditor
from auditor.traces.protect import layer
from sample_targets.recipes.dlrm import bags
from tests.traces.recorder.builders import PASSES, Calling, Eager, drafted, inputs, reads

USERS, EACH = 1500, 3


def audited(model, folder, *, night_owls=False):
    """Each user has a city and a list of purchases. The sensitive group has the longer lists."""
    rng = np.random.default_rng(0)
    group, city = rng.integers(2, size=USERS), rng.integers(8, size=USERS)
    bought = [rng.integers(200, size=size).tolist() for size in 1 + rng.integers(3, size=USERS) + 4 * group]
    users = np.arange(USERS).repeat(EACH)
    times = 1_700_006_400 + 86_400 * rng.integers(28, size=len(users)) + rng.integers(43_200, size=len(users))
    with torch.no_grad(), auditor.record(model, folder) as recorder:
        recorder.batch(users, times + 43_200 * group[users] * night_owls, sensitive={"group": group[users]})
        model(torch.from_numpy(city[users]), *bags([bought[user] for user in users]))
    return auditor.audit(folder / "target.yaml").targets[0]


@pytest.fixture
def model():
    def forward(model, city, items, offsets):
        return model.city(city) + model.bought(items, offsets)

    return Calling(forward, city=nn.Embedding(8, 4), bought=nn.EmbeddingBag(200, 4))


def test_the_printed_plan_gives_a_model_that_passes_on_evidence(model, tmp_path):
    before = audited(model, tmp_path / "plain")
    assert (before.verdict, before.plan.passes) == ("fail", True)
    assert "recorded from the model with the SHA-256 hash" in " ".join(before.overview.notes)
    names = {"auditor": auditor, "model": model}
    for step in before.plan.steps:
        exec(step.recipe, names)
    assert audited(names["model"], tmp_path / "protected").verdict == "pass"


def test_a_scan_without_padding_fails_and_the_plan_pads_it(model, tmp_path):
    report = audited(auditor.protect(model), tmp_path)
    assert (report.verdict, report.plan.passes) == ("fail", True)
    assert [step.label for step in report.plan.steps] == ["Pad bought to 7 reads"]


def test_the_plan_says_so_where_the_time_of_day_still_leaks(model, tmp_path):
    report = audited(auditor.protect(model, pad_to=7, dhe=["city"]), tmp_path, night_owls=True)
    assert (report.verdict, report.plan.passes) == ("fail", False)
    assert "when each query runs" in report.plan.model_dump_json()


def serve(model, folder):
    with auditor.record(model, folder):
        for batch in PASSES:
            model(*inputs(batch))
    return reads(folder)


def test_a_scan_is_recorded_as_one_run_of_rows_for_each_id(tmp_path):
    model = Eager()
    model.item = nn.EmbeddingBag(20_000, 8)
    assert serve(auditor.protect(model, pad_to=3), tmp_path) == {
        "age": ["0-5"] * 5,
        "item": [["0-19999"] * 3] * 5,
    }
    item = drafted(tmp_path).tables["item"]
    assert (item.protection, item.recorded, item.pad_to, item.size) == ("linear_scan", "physical", 3, 20_000)


def test_a_scan_that_stops_early_is_recorded_as_it_ran(tmp_path, monkeypatch):
    scan_sum = layer.scan_sum
    monkeypatch.setattr(
        layer, "scan_sum", lambda table, _, ids, weights: scan_sum(table, int(ids.max()) + 1, ids, weights)
    )
    assert serve(auditor.protect(Eager()), tmp_path)["age"] == ["0-5"] * 3 + ["0-2"] * 2
