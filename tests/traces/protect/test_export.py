import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from auditor import InputError, protect
from auditor.core.onnx_lookups import names_read
from tests.traces.recorder.builders import PASSES, Eager, ids, inputs
from tests.traces.recorder.test_onnx import export, feed

pytestmark = pytest.mark.filterwarnings("ignore")

STEERED_BY_FIRST_INPUT = {"If", "Loop", "NonZero", "OneHot", "Range", "Unique", "TopK"}
STEERED_BY_LATER_INPUTS = ("Gather", "Scatter", "Slice", "Compress", "Reshape", "Expand", "Pad")


def steered_by_the_input(graph):
    """The nodes whose accesses depend on the values of the inputs, of any tensor and not only of tables."""
    varying, found = {value.name for value in graph.input}, []
    for node in graph.node:
        if node.op_type in STEERED_BY_FIRST_INPUT and varying & set(node.input):
            found.append(node.op_type)
        if node.op_type.startswith(STEERED_BY_LATER_INPUTS) and varying & set(node.input[1:]):
            found.append(node.op_type)
        if varying & names_read(node) and node.op_type not in ("Shape", "Size"):
            varying.update(node.output)
    return found


@pytest.mark.parametrize(
    ("dynamo", "mode", "options"),
    [
        (False, "sum", {}),
        (False, "max", {}),
        (False, "mean", {"pad_to": 4}),
        (False, "sum", {"pad_to": 3, "dhe": ["age", "item"]}),
        (True, "mean", {}),
        (True, "sum", {"pad_to": 4, "dhe": ["age"]}),
    ],
)
def test_the_export_gives_the_same_outputs_with_no_lookup(tmp_path, dynamo, mode, options):
    model = Eager()
    model.item.mode = mode
    protected = protect(model, **options)
    path = export(protected, inputs(PASSES[0]), tmp_path / "model.onnx", dynamo)
    assert steered_by_the_input(onnx.load(path).graph) == []
    session = onnxruntime.InferenceSession(path)
    for batch in [*PASSES, {"age": [3], "item": [[9]]}]:
        with torch.no_grad():
            expected = (protected if "dhe" in options else model)(*inputs(batch))
        np.testing.assert_allclose(session.run(None, feed(*inputs(batch)))[0], expected, atol=1e-5)
    assert np.isnan(session.run(None, feed(ids(0), ids(50), ids(0)))[0]).all()


def test_torchscript_takes_a_protected_model_by_tracing():
    model = Eager()
    protected = protect(model, pad_to=3)
    with pytest.raises(InputError, match=r"use torch\.jit\.trace"):
        torch.jit.script(protected)
    traced = torch.jit.trace(protected, inputs(PASSES[0]))
    torch.testing.assert_close(traced(*inputs(PASSES[1])), model(*inputs(PASSES[1])))


def test_the_check_finds_the_lookups_of_a_plain_model(tmp_path):
    path = export(Eager(), inputs(PASSES[0]), tmp_path / "model.onnx", dynamo=False)
    assert "Gather" in steered_by_the_input(onnx.load(path).graph)
