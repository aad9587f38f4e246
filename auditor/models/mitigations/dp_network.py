"""Train the differentially private network on a target's rows, and write it as ONNX."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.models.load import load, with_onnx
from auditor.models.mitigations.dp_data import (
    CLIP,
    EncodedRows,
    PublicSchema,
    public_schema,
    require_same_reading,
)
from auditor.models.mitigations.dp_sgd import Seeds, train
from auditor.models.mitigations.dp_training import why_not_private
from auditor.models.mitigations.graphs.blank import finish_graph, new_graph
from auditor.models.model import Model
from auditor.models.remote.target import RemoteLimits
from auditor.models.target import ModelOutput, ModelTarget
from auditor.tables.sheets import positions, read_sheet

Weights = tuple[NDArray[np.float32], ...]
"""Weight and bias of the hidden layer, then of the output layer."""

NEVER = -1e4
"""The logit of a class that the network does not know."""


@dataclass(frozen=True)
class PrivateNetwork:
    """A trained network, with all that a target file must say of it."""

    weights: Weights
    epsilon: float
    schema: PublicSchema
    output: ModelOutput

    def to_onnx(self) -> onnx.ModelProto:
        """Return the network as a graph that takes the encoded features in one tensor."""
        label = self.schema.label
        (w1, b1, w2, b2), center, scale = self.weights, label.mean or 0, label.std or 1
        editor, bound = new_graph(w1.shape[1], len(b2)), np.array(CLIP, np.float32)
        sums = editor.add("Gemm", editor.add("Clip", "features", np.array(-bound), bound), w1, b1, transB=1)
        scores = editor.add("Gemm", editor.add("Tanh", sums), w2 * scale, b2 * scale + center, transB=1)
        return finish_graph(editor, scores, classifies=bool(label.categories))

    def in_place_of(self, model: Model) -> Model:
        """Return the model with this network answering, under the model's own classes."""
        w1, b1, w2, b2 = self.weights
        if classes := model.bare.api.classes:
            own = positions(classes, self.schema.label.categories)
            w2, b2 = w2[own], np.where(own < 0, np.float32(NEVER), b2[own])
        content = replace(self, weights=(w1, b1, w2, b2)).to_onnx().SerializeToString()
        return with_onnx(model, content, inputs=self.schema.inputs, output=self.output, recipe=None)


@contextmanager
def load_without_training_rows(target: ModelTarget, settings: Settings) -> Iterator[Model]:
    """Check the whole target, then yield the model as it loads without its training file.

    Loading infers from the rows which features are codes, whether the model classifies, and its classes'
    order. A single training row could tip any of those, and they shape the files that are released.
    """
    if isinstance(target.model, RemoteLimits):  # the two loads share the cap
        halved = target.model.model_copy(update={"max_rows": target.model.max_rows // 2})
        target = target.model_copy(update={"model": halved})
    with load(target, settings) as whole:
        if reason := why_not_private(whole):
            raise InputError(Problem(reason, key=("holdout" if whole.training else "training",)))
    with load(target.model_copy(update={"training": None}), settings) as model:
        yield replace(model, target=model.target.model_copy(update={"training": target.training}))


def train_network(model: Model, epsilon: float, seeds: Seeds) -> PrivateNetwork:
    """Train on the rows of the training file.

    The file is read afresh: `model.training` lacks the rows that the original model refuses, and which those
    are depends on the other rows.
    """
    target = model.target
    assert target.holdout is not None
    assert target.training is not None
    columns = [feature.name for feature in model.statistics.features]
    public = read_sheet(target.holdout, ("holdout",), columns)
    private = read_sheet(target.training, ("training",), columns)
    schema = public_schema(model, public)
    require_same_reading(private, public, schema)
    holdout, training = schema.encode(public), schema.encode(private)
    classes = len(schema.label.categories)
    trained = train(training, class_rates=_class_rates(holdout, classes), epsilon=epsilon, seeds=seeds)
    weights = _calibrated(trained.weights, holdout) if classes else trained.weights
    output = ModelOutput(kind="probabilities" if classes else "value", threshold=target.output.threshold)
    return PrivateNetwork(weights, trained.epsilon, schema, output)


def _class_rates(holdout: EncodedRows, classes: int) -> NDArray[np.float64]:
    """Return how often each class is sampled, as a share of the rate at which the rarest one is.

    Clipping shrinks the large gradients of a rare class most, so that the network would learn to ignore it.
    The square root goes half way to equal classes; all the way would leave too few rows against the noise.
    """
    counts = np.bincount(holdout.labels.astype(int)) if classes else np.ones(0)
    return np.asarray(np.sqrt(counts.min(initial=len(holdout.labels)) / counts))


def _calibrated(weights: Weights, holdout: EncodedRows) -> Weights:
    """Return the weights with a temperature and a bias for each class fitted on the holdout (Platt scaling).

    Clipping and the class rates both distort the probabilities, and a threshold needs true ones. This uses
    no training row, so it spends no epsilon.
    """
    w1, b1, w2, b2 = weights
    logits = (np.tanh(holdout.inputs @ w1.T + b1) @ w2.T + b2).astype(float)
    truth = np.eye(len(b2))[holdout.labels.astype(int)]
    start = np.append(1, np.zeros(len(b2)))

    def loss(fitted: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        # A unit normal prior about the start keeps a holdout that is small or separable from running away.
        logs, moved = log_softmax(fitted[0] * logits + fitted[1:], axis=1), fitted - start
        errors = np.exp(logs) - truth
        return moved @ moved / 2 - (truth * logs).sum(), moved + np.append(
            (errors * logits).sum(), errors.sum(0)
        )

    fitted = minimize(loss, start, jac=True, method="L-BFGS-B").x.astype(np.float32)
    return w1, b1, fitted[0] * w2, fitted[0] * b2 + fitted[1:]
