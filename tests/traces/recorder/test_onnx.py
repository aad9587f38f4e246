import hashlib

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import parser, save
from onnxruntime.quantization import quantize_dynamic
from torch import nn

from auditor import InputError, check, protect, record
from auditor.traces.recorder.provenance import read_recording
from tests.traces.recorder.builders import (
    LOOKUPS,
    PASSES,
    Calling,
    Eager,
    drafted,
    ids,
    inputs,
    lacking,
    reads,
)

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ("ages", "items", "offsets")


def export(model, example, path, dynamo):
    if dynamo:
        pytest.importorskip("onnxscript")
    axes = [{0: torch.export.Dim.DYNAMIC}] * len(example)
    shapes = {"dynamic_shapes": (tuple(axes),) if isinstance(model, Calling) else tuple(axes)}
    names = list(NAMES[: len(example)])
    free = shapes if dynamo else {"dynamic_axes": {name: {0: name} for name in names}}
    torch.onnx.export(model.eval(), example, path, dynamo=dynamo, input_names=names, verbose=False, **free)
    return path


def feed(*tensors):
    return {name: tensor.numpy() for name, tensor in zip(NAMES, tensors, strict=False)}


@pytest.mark.parametrize("dynamo", [False, True])
def test_the_trace_equals_the_lookups_of_an_exported_model(tmp_path, dynamo):
    path = export(Eager(), inputs(PASSES[0]), tmp_path / "model.onnx", dynamo)
    with record(path, tmp_path) as recorder:
        for batch in PASSES:
            recorder.batch(user=range(len(batch["age"])))
            outputs = recorder.run(feed(*inputs(batch)))
    assert (reads(tmp_path), lacking(tmp_path)) == (LOOKUPS, ())
    shapes = {name: (table.size, table.row_bytes) for name, table in drafted(tmp_path).tables.items()}
    assert shapes == {"age": (6, 32), "item": (50, 32)}
    np.testing.assert_array_equal(outputs, onnxruntime.InferenceSession(path).run(None, feed(*inputs(batch))))
    files = b"".join(file.read_bytes() for file in sorted(tmp_path.glob("model.onnx*")))
    assert read_recording(tmp_path / "events.parquet").model_sha256 == hashlib.sha256(files).hexdigest()

    quantize_dynamic(path, tmp_path / "small.onnx", ["Gather"], extra_options={"EnableSubgraph": True})
    with record(tmp_path / "small.onnx", tmp_path / "small") as recorder:
        for batch in PASSES:
            recorder.run(feed(*inputs(batch)))
    assert reads(tmp_path / "small") == LOOKUPS


@pytest.mark.parametrize("dynamo", [False, True])
def test_other_bags_and_indexing(tmp_path, dynamo):
    def forward(model, grid, items, offsets):
        weights = items.float()
        return model.grid(grid) + model.closed(items, offsets, weights) + model.bare[grid % 2].sum(1)

    closed = nn.EmbeddingBag(9, 2, mode="sum", include_last_offset=True)
    grid = nn.EmbeddingBag(9, 2, padding_idx=0 if dynamo else None)  # the older exporter refuses padding
    model = Calling(forward, grid=grid, closed=closed, bare=nn.Parameter(torch.randn(2, 2)))
    example = ids([1, 2], [3, 0], [5, 5]), ids(4, 5, 6, 7), ids(0, 3, 3, 4)
    with record(export(model, example, tmp_path / "model.onnx", dynamo), tmp_path) as recorder:
        recorder.run(feed(*example))
    assert list(reads(tmp_path).values()) == [
        [[1, 2], [3, 0], [5, 5]],
        [[4, 5, 6], [], [7]],
        [[1, 0], [1, 0], [1, 1]],
    ]
    assert lacking(tmp_path) == ()


def graph(folder, body):
    text = f"""<ir_version: 9, opset_import: ["": 18]>
    model (int64[N] ids) => (float[?, 2] out) <float[3, 2] item = {{1, 2, 3, 4, 5, 6}}, int64[1] end = {{3}}>
    {{ {body} }}"""
    save(parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("out = Slice(item, ids, end)", "cannot record 'item': Slice"),
        ("size = Shape(ids) out = Gather(item, size)", "no lookup in this graph depends on its input"),
        (
            """yes = Cast<to = 9>(end)
            out = If(yes) <then_branch = a () => (float[?, 2] x) { x = Gather(item, ids) },
                           else_branch = b () => (float[?, 2] y) { y = Identity(item) }>""",
            "cannot record 'item': it is read inside a loop or branch",
        ),
        ("out = Gather(item, ids, ids)", "onnxruntime cannot load it"),
    ],
)
def test_what_cannot_be_recorded_is_named(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause), record(graph(tmp_path, body), tmp_path):
        pass


def test_a_gather_on_activations_is_named_in_the_footer(tmp_path):
    with record(graph(tmp_path, "read = Gather(item, ids) out = Gather(read, ids)"), tmp_path) as recorder:
        recorder.run({"ids": np.array([1, 0])})
    assert lacking(tmp_path) == ("activations",)


@pytest.mark.parametrize("protected", [False, True])
def test_a_recommender_that_is_audited_as_a_model_is_told_that_its_tables_were_not_tested(
    tmp_path, protected
):
    layers = nn.Embedding(6, 2), nn.Flatten(), nn.Linear(2, 2), nn.Softmax(1)
    model = protect(nn.Sequential(*layers)) if protected else nn.Sequential(*layers)
    path = export(model, (ids([1], [2]),), tmp_path / "model.onnx", dynamo=False)
    (tmp_path / "statistics.csv").write_text("feature,type,min,max\nages,integer,0,5\n")
    warnings = check({"kind": "model", "model": path, "statistics": tmp_path / "statistics.csv"})
    assert ("embedding tables by its inputs (0.weight)" in str(warnings)) != protected
