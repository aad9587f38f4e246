"""The TEMPEST paper's substitute network. Many are trained at once, as one batched tensor."""

from dataclasses import dataclass

import numpy as np

from auditor.core.threads import one_thread
from auditor.models.attacks.extraction.strategy import Array

# As in the paper.
HIDDEN = 90
LEARNING_RATE = 0.01
EPOCHS = 30

# Our choices, where the paper is silent.
BATCH = 32
MAX_BATCHES = 64
"""Past this many in an epoch, batches grow instead."""


@dataclass(frozen=True)
class TrainingSchedule:
    """Adam's settings. With `anneal`, the learning rate falls quadratically to zero."""

    learning_rate: float
    epochs: int
    weight_decay: float = 0
    anneal: bool = False


PAPER = TrainingSchedule(LEARNING_RATE, EPOCHS)
THOROUGH = TrainingSchedule(0.03, 100, weight_decay=0.03, anneal=True)
"""For the adaptive strategy at large budgets; tuned on the development tables of `benchmarks.art`."""


@dataclass(frozen=True)
class SubstituteNetwork:
    """A perceptron with one hidden layer of rectified units."""

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array

    def hidden(self, inputs: Array) -> Array:
        """Return the hidden layer's activations."""
        return np.asarray(np.maximum(inputs @ self.first + self.first_bias, 0))

    def __call__(self, inputs: Array) -> Array:
        """Return logits, or a regressor's values."""
        return np.asarray(self.hidden(inputs) @ self.second + self.second_bias)


def train_networks(
    inputs: Array, targets: Array, rng: np.random.Generator, schedule: TrainingSchedule = PAPER
) -> list[SubstituteNetwork]:
    """Train networks with Adam, on cross-entropy or, for one target column, on squared error.

    Arrays are networks by rows by columns.
    Gradients and Adam are written out: at this size autograd and `torch.optim` cost several times the
    arithmetic, and the latter takes a second to import.
    """
    import torch

    count, rows, width = inputs.shape
    outputs = targets.shape[-1]
    # A classifier of one class has nothing to learn, so either loss does for it.
    mean, std = (targets.mean(1, keepdims=True), targets.std(1, keepdims=True)) if outputs == 1 else (0, 1)
    # Rows come first, so that a batch is a few whole blocks of memory.
    x = torch.as_tensor(inputs, dtype=torch.float32).transpose(0, 1).contiguous()
    y = (
        torch.as_tensor((targets - mean) / np.where(std, std, 1), dtype=torch.float32)
        .transpose(0, 1)
        .contiguous()
    )

    shapes = [(count, width, HIDDEN), (count, 1, HIDDEN), (count, HIDDEN, outputs), (count, 1, outputs)]
    fans = (width, width, HIDDEN, HIDDEN)
    start = [rng.uniform(-1, 1, shape).ravel() / fan**0.5 for shape, fan in zip(shapes, fans, strict=True)]
    weights = torch.as_tensor(np.concatenate(start), dtype=torch.float32)
    gradient, momentum, second_moment, scratch = (torch.zeros_like(weights) for _ in range(4))
    (w1, b1, w2, b2), (dw1, db1, dw2, db2) = (
        [
            part.view(shape)
            for part, shape in zip(torch.split(flat, list(map(len, start))), shapes, strict=True)
        ]
        for flat in (weights, gradient)
    )

    step, size = 0, max(BATCH, -(-rows // MAX_BATCHES))
    with one_thread(), torch.inference_mode():
        for epoch in range(schedule.epochs):
            learning_rate = schedule.learning_rate * (1 - schedule.anneal * epoch / schedule.epochs) ** 2
            for batch in torch.split(torch.as_tensor(rng.permutation(rows)), size):
                batch_inputs = x.index_select(0, batch).transpose(0, 1)
                hidden = torch.baddbmm(b1, batch_inputs, w1).relu_()
                # Classes run along the middle axis, where torch's softmax and products are far quicker.
                output = torch.baddbmm(b2.mT, w2.mT, hidden.mT)
                error = output.softmax(1) if outputs > 1 else output
                error.sub_(y.index_select(0, batch).permute(1, 2, 0)).div_(len(batch))
                dw2.copy_(torch.bmm(error, hidden).mT)
                torch.sum(error, 2, out=db2[:, 0])
                back = torch.bmm(error.mT, w2.mT).mul_(hidden.sign_())
                torch.bmm(batch_inputs.mT, back, out=dw1)
                torch.sum(back, 1, keepdim=True, out=db1)

                step += 1
                gradient.add_(1e-12)  # keeps the moments of dead units from decaying into slow denormals
                momentum.lerp_(gradient, 0.1)
                second_moment.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
                rate = learning_rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
                if schedule.weight_decay:
                    weights.mul_(1 - learning_rate * schedule.weight_decay)
                weights.addcdiv_(momentum, torch.sqrt(second_moment, out=scratch).add_(1e-8), value=-rate)

    layers = (w1.numpy(), b1.numpy(), w2.numpy() * std, b2.numpy() * std + mean)
    return [SubstituteNetwork(*parts) for parts in zip(*layers, strict=True)]
