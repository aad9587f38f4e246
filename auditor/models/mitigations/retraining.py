"""A network trained on a target's training rows, as an ONNX model with the keys of its target file."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from auditor.core.kinds import Settings
from auditor.core.measurements import Metric
from auditor.models.data.encoding import Encoding, encoding
from auditor.models.data.features import Feature
from auditor.models.data.summary import to_csv
from auditor.models.load import load
from auditor.models.mitigations.dp_sgd import Network, train
from auditor.models.model import Model
from auditor.models.target import ModelTarget
from auditor.stats.intervals import Floats, interval, total_draws

CLIP = 5.0
"""Inputs are held to this many standard deviations."""


@dataclass(frozen=True)
class Retrained:
    files: dict[str, bytes]
    keys: dict[str, Any]
    """The target file, but for its name and its rows."""
    model: Model
    """Loaded from those files, so that the figures are those of the model that a user would get."""
    epsilon: float | None
    delta: float


def retrain(model: Model, epsilon: float | None, seeds: Callable[[], int]) -> Retrained:
    """Scales by the published statistics alone: a figure taken from the training rows would leak."""
    assert model.target
    assert model.training
    assert model.training.labels is not None
    classes, encode = model.bare.api.classes, encoding(model.statistics.features)
    center, scale = _label_scale(model)
    usable = model.training.labels >= 0 if classes else slice(None)
    inputs, labels = encode(model.training.rows[usable]).clip(-CLIP, CLIP), model.training.labels[usable]
    network = train(inputs, (labels - center) / scale, len(classes), epsilon, seeds)
    files = {
        "model.onnx": _to_onnx(network, bool(classes), center, scale),
        "statistics.csv": to_csv(model.statistics).encode(),
    }
    threshold = {"threshold": model.target.output.threshold} if model.target.output.threshold else {}
    keys = {
        "kind": "model",
        "model": "model.onnx",
        "statistics": "statistics.csv",
        "label": model.target.label,
        "sensitive": list(model.sensitive),
        "exposure": model.exposure.model_dump(exclude_none=True) | {"output": model.victim.api.output},
        "output": {"kind": "probabilities" if classes else "value", **threshold},
        **({"classes": list(classes)} if classes else {}),
        "inputs": _inputs(model.statistics.features, encode),
    }
    return Retrained(files, keys, _loaded(model, files, keys), network.epsilon, network.delta)


def accuracies(before: Model, after: Model, rng: np.random.Generator) -> tuple[float, float, Metric]:
    """Of both models on the holdout rows (R² for regressors), and the loss from one to the other."""
    assert before.holdout
    rows, labels = before.holdout.rows, np.asarray(before.holdout.labels)

    def scores(model: Model) -> Floats:
        predictions = model.bare.answer(rows).predictions
        if model.bare.api.classes:
            return np.asarray(predictions == labels, float)
        return np.asarray(1 - (predictions - labels) ** 2 / (labels.var() or 1))

    old, new = scores(before), scores(after)
    lost, count = total_draws(np.column_stack([old - new, np.ones(len(rows))]), rng).T
    return float(old.mean()), float(new.mean()), interval((old - new).mean(), lost / count)


def _label_scale(model: Model) -> tuple[float, float]:
    if model.bare.api.classes or model.holdout is None or model.holdout.labels is None:
        return 0, 1
    return float(model.holdout.labels.mean()), float(model.holdout.labels.std()) or 1


def _inputs(features: Sequence[Feature], encode: Encoding) -> list[dict[str, Any]]:
    inputs: list[dict[str, Any]] = []
    for index, feature in enumerate(features):
        own = np.flatnonzero(encode.feature == index)
        if feature.categories:
            inputs.append(
                {"feature": feature.name, "one_hot": [feature.categories[c] for c in encode.category[own]]}
            )
        else:
            center, scale = float(encode.center[own[0]]), float(encode.scale[own[0]])
            inputs.append({"feature": feature.name, "center": center, "scale": scale, "missing": center})
    return inputs


def _to_onnx(network: Network, classifies: bool, center: float, scale: float) -> bytes:
    w1, b1, w2, b2 = network.weights
    constants = {"low": -CLIP, "high": CLIP, "w1": w1, "b1": b1, "w2": w2 * scale, "b2": b2 * scale + center}
    nodes = [
        helper.make_node("Clip", ["features", "low", "high"], ["clipped"]),
        helper.make_node("Gemm", ["clipped", "w1", "b1"], ["sums"], transB=1),
        helper.make_node("Tanh", ["sums"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "w2", "b2"], ["scores"], transB=1),
        helper.make_node("Softmax" if classifies else "Identity", ["scores"], ["answer"]),
    ]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, w1.shape[1]])],
        [helper.make_tensor_value_info("answer", TensorProto.FLOAT, [None, len(b2)])],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in constants.items()],
    )
    onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(onnx.SerializeToString())


def _loaded(model: Model, files: dict[str, bytes], keys: dict[str, Any]) -> Model:
    assert model.target
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        target = ModelTarget.model_validate(keys, context={"folder": Path(folder)})
        rows = {"holdout": model.target.holdout, "training": model.target.training}
        with load(target.model_copy(update=rows), Settings()) as new:
            return replace(model, bare=new.bare, victim=new.victim, exposure=new.exposure, doubt=new.doubt)
