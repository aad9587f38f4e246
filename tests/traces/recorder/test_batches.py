import numpy as np
import pytest
import torch
from torch import nn

from auditor import record
from auditor.core.documents import read_document
from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.traces.load import load
from auditor.traces.recorder import batches as batching
from auditor.traces.target import TraceTarget
from sample_targets.recipes.dlrm import Dlrm, bags
from tests.traces.builders import lines
from tests.traces.recorder.builders import ids, recorded

EPOCH = 1_700_000_000


def test_the_trace_equals_the_lookups_of_a_dlrm_and_its_target_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "BUFFERED_READS", 100)
    rng, expected = np.random.default_rng(0), []
    model = Dlrm({"age": 5, "bought": 5000}, bottom=[2, 4], top=[1])
    with record(model, tmp_path) as recorder:
        for batch in range(6):
            users, times = rng.integers(9, size=16), EPOCH + 16 * batch + np.arange(16)
            bought = [rng.integers(5000, size=rng.integers(4)).tolist() for _ in users]
            recorder.batch(user=torch.from_numpy(users), time=times)
            model(torch.zeros(16, 2), {"age": bags((users % 5)[:, None].tolist()), "bought": bags(bought)})
            expected += zip(users, times, users % 5, bought, strict=True)
    assert list(zip(*map(recorded(tmp_path).get, ["user", "time", "age", "bought"]), strict=True)) == expected

    target = read_document(tmp_path / "target.yaml").parse(TraceTarget)
    described = {name: (spec.role, spec.size, spec.row_bytes) for name, spec in target.tables.items()}
    assert described == {"age": ("static", 5, 16), "bought": ("dynamic", 5000, 16)}
    with load(target, Settings()) as trace:
        reads = lines(trace, trace.dynamic["bought"].accesses, "user", "time", "row")
    assert reads == sorted((user, time * 10**6, row) for user, time, _, rows in expected for row in rows)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["events.parquet", "target.yaml"]


def test_every_way_of_calling_a_layer(tmp_path):
    model = nn.ModuleDict(
        {
            "user": nn.Embedding(9, 2),
            "item": nn.Embedding(9, 2, padding_idx=0),
            "tags": nn.EmbeddingBag(9, 2, include_last_offset=True),
            "unused": nn.Embedding(9, 2),
        }
    )
    with record(model, tmp_path) as recorder:
        recorder.batch(user=["ann", "bo"])
        buffer = ids(1, 2)
        model["user"](input=buffer)
        model["item"](buffer.add_(2))
        model["item"](ids([0, 5], [6, 7]))
        model["tags"](ids(1, 2, 3).int(), offsets=ids(0, 3, 3).int())
    columns = recorded(tmp_path)
    del columns["time"]
    assert columns == {
        "user": ["ann", "bo"],
        "user_table": [1, 2],
        "item": [3, 4],
        "item-2": [[0, 5], [6, 7]],
        "tags": [[1, 2, 3], []],
    }
    target = read_document(tmp_path / "target.yaml").parse(TraceTarget)
    with load(target, Settings()) as trace:
        assert lines(trace, trace.dynamic["item-2"].accesses, "row") == [(5,), (6,), (7,)]
    assert not any(layer._forward_pre_hooks or layer._forward_hooks for layer in model.modules())


@pytest.mark.parametrize(
    "change",
    [lambda rows: None, lambda rows: rows.numpy().fill(8), lambda rows: rows.add_(1) if rows[0] else None],
    ids=["never", "by NumPy", "after the first pass"],
)
def test_inputs_that_are_changed_in_place_are_recorded_as_they_were_read(tmp_path, change):
    class Stepping(nn.Module):
        def forward(self, rows):
            self.inner(rows)
            change(rows)

    model = nn.Sequential(Stepping())
    model[0].inner, buffer = nn.Embedding(9, 2), ids(0)
    with torch.no_grad(), record(model, tmp_path, tables=["0.inner"]):
        for row in range(3):
            model(buffer.fill_(row))
    assert recorded(tmp_path)["0_inner"] == [0, 1, 2]


def test_one_user_is_scored_against_many_candidates(tmp_path):
    model = nn.ModuleDict({"age": nn.Embedding(9, 2), "item": nn.Embedding(9, 2)})
    with record(model, tmp_path) as recorder:
        recorder.batch(user=7, time=EPOCH)
        model["age"](ids(3))
        model["item"](ids(4, 5))
    assert recorded(tmp_path) == {"time": [EPOCH] * 2, "user": [7, 7], "age": [3, None], "item": [4, 5]}


def test_lines_already_written_are_kept_when_a_table_changes_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "BUFFERED_READS", 1)
    model = nn.ModuleDict({"a": nn.EmbeddingBag(9, 2), "late": nn.Embedding(9, 2)})
    with record(model, tmp_path) as recorder:
        for rows in ([[1], []], [[2, 3], [4]], [[5], [6]]):
            recorder.batch(time=EPOCH)
            model["a"](*bags(rows))
        model["late"](ids(7, 8))
    assert recorded(tmp_path)["a"] == [[1], [], [2, 3], [4], [5], [6]]
    assert recorded(tmp_path)["late"] == [None] * 4 + [7, 8]


def serve(folder, *batches, tables=None):
    """A batch is its users, or None for no call of `batch`, and its rows."""
    model = nn.Sequential(nn.Embedding(9, 2))
    with record(model, folder, tables=tables) as recorder:
        for users, rows in batches:
            if users:
                recorder.batch(user=users)
            model(ids(*rows))


def test_a_failure_keeps_the_batches_before_it(tmp_path):
    with pytest.raises(IndexError):
        serve(tmp_path, ([1], [2]), ([1], [99]))
    assert recorded(tmp_path)["0"] == [2]


@pytest.mark.parametrize(
    ("batches", "tables", "cause"),
    [
        ([([1], [2]), (None, [3])], None, "before every forward pass"),
        ([([1, 2], [1, 2, 3])], None, "the batch has 2 queries"),
        ([], None, "no embedding layer was called"),
        ([], ["item"], "no embedding layer is named 'item'"),
    ],
)
def test_misuse_is_named(tmp_path, batches, tables, cause):
    with pytest.raises(InputError, match=cause):
        serve(tmp_path, *batches, tables=tables)


def test_nothing_is_overwritten(tmp_path):
    serve(tmp_path, (None, [1]))
    with pytest.raises(InputError, match="already exists"):
        serve(tmp_path, (None, [2]))
    assert recorded(tmp_path)["0"] == [1]
