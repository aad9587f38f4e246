"""Train the differentially private network on a target's rows, and write it as ONNX."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from auditor.models.load import with_onnx
from auditor.models.mitigations.dp_data import CLIP, PublicSchema, public_schema
from auditor.models.mitigations.dp_sgd import Seeds, train
from auditor.models.model import Model
from auditor.models.target import ModelOutput
from auditor.tables.sheets import positions, read_sheet

NEVER = -1e4
"""The logit of a class that the network does not know."""


@dataclass(frozen=True)
class PrivateNetwork:
    """A trained network, with all that a target file must say of it."""

    weights: tuple[NDArray[np.float32], ...]
    """Weight and bias of the hidden layer, then of the output layer."""
    epsilon: float | None
    schema: PublicSchema
    output: ModelOutput

    def to_onnx(self) -> bytes:
        """Return the network as an ONNX file that takes the encoded features in one tensor."""
        label = self.schema.label
        (w1, b1, w2, b2), center, scale = self.weights, label.mean or 0, label.std or 1
        constants = {
            "low": -CLIP,
            "high": CLIP,
            "w1": w1,
            "b1": b1,
            "w2": w2 * scale,
            "b2": b2 * scale + center,
        }
        nodes = [
            helper.make_node("Clip", ["features", "low", "high"], ["clipped"]),
            helper.make_node("Gemm", ["clipped", "w1", "b1"], ["sums"], transB=1),
            helper.make_node("Tanh", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w2", "b2"], ["scores"], transB=1),
            helper.make_node("Softmax" if label.categories else "Identity", ["scores"], ["answer"]),
        ]
        graph = helper.make_graph(
            nodes,
            "network",
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, w1.shape[1]])],
            [helper.make_tensor_value_info("answer", TensorProto.FLOAT, [None, len(b2)])],
            [
                numpy_helper.from_array(np.asarray(value, np.float32), name)
                for name, value in constants.items()
            ],
        )
        proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(proto.SerializeToString())

    def in_place_of(self, model: Model) -> Model:
        """Return the model with this network answering, under the same classes and exposure."""
        w1, b1, w2, b2 = self.weights
        if classes := model.bare.api.classes:
            own = positions(classes, self.schema.label.categories)
            w2, b2 = w2[own], np.where(own < 0, np.float32(NEVER), b2[own])
        content = replace(self, weights=(w1, b1, w2, b2)).to_onnx()
        # The original may give labels alone, and its API then goes on doing so.
        exposure = model.exposure.model_copy(update={"output": model.victim.api.output})
        return with_onnx(
            replace(model, exposure=exposure), content, inputs=self.schema.inputs, output=self.output
        )


def train_network(model: Model, epsilon: float | None, seeds: Seeds) -> PrivateNetwork:
    """Train on the rows of the training file, or without privacy if `epsilon` is None.

    The file is read afresh: `model.training` lacks the rows that the original model refuses, and which those
    are depends on the other rows.
    """
    target = model.target
    assert target
    assert target.holdout is not None
    assert target.training is not None
    columns = [feature.name for feature in model.statistics.features]
    schema = public_schema(model, read_sheet(target.holdout, ("holdout",), columns))
    inputs, labels = schema.encode(read_sheet(target.training, ("training",), columns))
    classes = len(schema.label.categories)
    trained = train(inputs, labels, classes=classes, epsilon=epsilon, seeds=seeds)
    output = ModelOutput(kind="probabilities" if classes else "value", threshold=target.output.threshold)
    return PrivateNetwork(trained.weights, trained.epsilon, schema, output)
