"""Synthetic people, small ONNX graphs, and targets made of them."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from auditor.core.errors import InputError
from auditor.core.kinds import Settings
from auditor.models.load import load
from auditor.models.target import ModelTarget
from benchmarks.frames import to_rows

NUMBERS = ["age", "income", "ratio"]
CENTER, SCALE, WEIGHTS = np.array([40, 50_000, 0.3]), np.array([10, 15_000, 0.1]), np.array([1.5, 0.2, -1.5])
SCALED = [{"feature": n, "center": c, "scale": s} for n, c, s in zip(NUMBERS, CENTER, SCALE, strict=True)]


def people(count=600, seed=0):
    rng = np.random.default_rng(seed)
    standard = rng.normal(size=(count, 3))
    frame = pd.DataFrame(standard * SCALE + CENTER, columns=NUMBERS).round(
        {"age": 0, "income": 0, "ratio": 3}
    )
    merit = standard @ WEIGHTS + rng.logistic(size=count) / 2
    return frame.assign(city=rng.choice(["Graz", "Linz", "Wien"], count), y=np.where(merit > 0, "yes", "no"))


def figures(frame=None):
    return (people(seed=9) if frame is None else frame)[NUMBERS].describe()


def loaded(model, statistics=None, **keys):
    target = ModelTarget(model=model, statistics=figures() if statistics is None else statistics, **keys)
    with load(target, Settings()) as result:
        return result


def refusal(model, statistics=None, **keys):
    with pytest.raises(InputError) as caught:
        loaded(model, statistics, **keys)
    return str(caught.value)


def answers(model, frame):
    return model.victim.answer(to_rows(frame, model.statistics))


def labels(model, frame):
    return np.array(model.victim.api.classes)[answers(model, frame).predictions].tolist()


def graph(path, nodes, *, shape=(None, 3), outputs=("out",), inputs=None, **weights):
    """`nodes` are (operator, inputs, output[, attributes]); the input is called x."""
    made = [helper.make_node(op, reads.split(), [out], **dict(*rest)) for op, reads, out, *rest in nodes]
    arrays = {name: np.asarray(value) for name, value in weights.items()}
    stored = [
        numpy_helper.from_array(a.astype("f") if a.dtype.kind == "f" else a, n) for n, a in arrays.items()
    ]
    inputs = inputs or [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(
        helper.make_graph(made, "g", inputs, ends, stored), opset_imports=opsets, ir_version=9
    )
    path.write_bytes(model.SerializeToString())
    return path


def logistic(path, *, scaler=False, bias=0.0, shape=(None, 3)):
    """The true model of `people`. Without its scaler it expects standardised numbers."""
    scaling = [("Sub", "x center", "c"), ("Div", "c scale", "s")] if scaler else [("Identity", "x", "s")]
    nodes = [*scaling, ("MatMul", "s w", "m"), ("Add", "m b", "z"), ("Sigmoid", "z", "out")]
    return graph(
        path, nodes, shape=shape, w=WEIGHTS[:, None], b=[bias], center=CENTER * 1.0, scale=SCALE * 1.0
    )


def export(path, estimator, features, options=None):
    from skl2onnx import to_onnx

    path.write_bytes(to_onnx(estimator, features[:1], target_opset=18, options=options).SerializeToString())
    return path
