"""The audit holds a target against what the recorder saw."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

import auditor
from sample_targets.recipes.dlrm import bags
from tests.traces.recorder.builders import drafted

USER = np.arange(100)
STATIC, HALVES = {"role": "static"}, {"scheme": "modulo", "size": 2}


def recording(folder, own, **options):
    """Everyone reads one row of `site`, and the row `own` of `rating`, whose raw ids are the users' own."""
    model = nn.ModuleDict({"site": nn.Embedding(1, 2), "rating": nn.Embedding(int(own.max()) + 1, 2)})
    with auditor.record(model, folder, **options) as recorder:
        recorder.batch(user=USER, raw=None if options else {"rating": USER})
        model["site"](torch.zeros(100, dtype=torch.int64))
        model["rating"](torch.from_numpy(own))
    return drafted(folder).model_dump(exclude_unset=True, exclude={"history"})


def identification(target, *attested):
    policy = {
        "rules": [{"attack": "identification", "metric": "min_k", "min": 5}],
        "attestations": [{"control": c, "confirmed_by": "Ops", "expires": "2099-01-01"} for c in attested],
    }
    found = auditor.audit(target, policy, only=["identification"], mitigations=False).targets[0].findings[0]
    return found.status, *found.relies_on


def test_a_hash_that_the_recording_confirms_needs_no_attestation(tmp_path):
    assert identification(recording(tmp_path, USER % 2)) == ("pass",)


@pytest.mark.parametrize(
    ("table", "keys", "control"),
    [
        (None, {"ignore": ["rating", "rating-raw"]}, "ignore"),
        (None, {"ignore": ["rating-raw"], "sensitive": ["rating"]}, "ignore"),
        ({"columns": "rating-raw", "hash": HALVES}, {}, "hash"),
        ({"hash": HALVES}, {"ignore": ["rating-raw"]}, "hash"),
        ({"merge": {"a": USER[:50].tolist(), "b": USER[50:].tolist()}}, {"ignore": ["rating-raw"]}, "merge"),
    ],
)
def test_a_line_that_the_recording_contradicts_needs_an_attestation(tmp_path, table, keys, control):
    tables = {"site": STATIC} | ({"rating": STATIC | table} if table else {})
    target = recording(tmp_path, USER) | {"tables": tables} | keys
    assert identification(target) == ("inconclusive", control)
    assert identification(target, control) == ("pass", control)


def test_a_size_that_the_table_does_not_have_is_refused(tmp_path):
    target = recording(tmp_path, USER)
    target["tables"]["site"]["size"] = 9
    with pytest.raises(auditor.InputError, match="was recorded has 1 rows"):
        identification(target)


@pytest.mark.parametrize("name", ["events.parquet", "events.PQ", "part-0"])
def test_a_table_that_was_left_out_needs_an_attestation_under_any_file_name(tmp_path, name):
    target = recording(tmp_path, USER, tables=["site"])
    target["trace"] = (tmp_path / "events.parquet").rename(tmp_path / name)
    assert identification(target) == ("inconclusive", "unrecorded")
    assert identification(target, "unrecorded") == ("pass", "unrecorded")


def test_a_table_that_a_copy_of_the_file_lacks_needs_an_attestation(tmp_path):
    target = recording(tmp_path, USER) | {"tables": {"site": STATIC}, "ignore": []}
    lines = pq.read_table(tmp_path / "events.parquet", columns=["user", "time", "site"])
    footer = pq.read_metadata(tmp_path / "events.parquet").metadata
    kept = {key: value for key, value in footer.items() if key.startswith(b"auditor")}
    pq.write_table(lines.replace_schema_metadata(kept), tmp_path / "events.parquet")
    assert identification(target) == ("inconclusive", "unrecorded")


@pytest.mark.parametrize(
    "keys",
    [
        {"time": None, "ignore": ["time"]},
        {"user": None, "ignore": ["user"]},
        {"user": None, "sensitive": ["user"]},
    ],
)
def test_a_schedule_is_not_hidden_by_setting_the_user_or_the_time_aside(tmp_path, keys):
    user, times = USER.repeat(8), np.random.default_rng(0).integers(10**6, size=800)
    times[:8] = 4321 * np.arange(8)
    model = auditor.protect(nn.ModuleDict({"item": nn.Embedding(9, 2)}))
    with auditor.record(model, tmp_path) as recorder:
        recorder.batch(user=user, time=1_700_000_000 + times)
        model["item"](torch.from_numpy(user % 9))
    target = drafted(tmp_path).model_dump(exclude_unset=True)
    assert auditor.audit(target, only=["reidentification"], mitigations=False).verdict == "fail"
    report = auditor.audit(target | keys, only=["reidentification"], mitigations=False)
    found = next(each for each in report.targets[0].findings if each.attack == "reidentification")
    assert (found.status, found.relies_on) == ("inconclusive", ("ignore",))


def test_padding_that_the_layer_does_not_have_needs_an_attestation(tmp_path):
    model, lengths = nn.ModuleDict({"tags": nn.EmbeddingBag(2, 2)}), (USER == 0) | (USER >= 50)
    with auditor.record(model, tmp_path) as recorder:
        recorder.batch(user=USER)
        model["tags"](*bags([[int(user > 0)] * int(length) for user, length in enumerate(lengths)]))
    target = drafted(tmp_path).model_dump(exclude_unset=True, exclude={"history"})
    assert identification(target | {"tables": {"tags": STATIC}}) == ("fail",)
    target["tables"] = {"tags": STATIC | {"padding": 0}}
    assert identification(target) == ("inconclusive", "padding")
    assert identification(target, "padding") == ("pass", "padding")
