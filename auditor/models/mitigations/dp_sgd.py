"""Train a small network with DP-SGD (Abadi et al., arXiv:1607.00133), through Opacus.

No setting depends on the training rows, not even on their number. So everybody is covered by the accounted
steps alone, and the epsilon and delta that are printed say nothing about the file.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from opacus.accountants import RDPAccountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

from auditor.core.threads import one_thread
from auditor.models.mitigations.dp_data import EncodedRows

HIDDEN_UNITS = 32
"""Noise is added to every weight, so a small network learns more than a wide one."""
STEPS = 250
SAMPLE_RATE = 1 / 8
"""With `STEPS`, about 30 passes over the rows. Large batches keep the noise small beside the gradient."""
LEARNING_RATE = 0.01
MAX_GRAD_NORM = 1.0
"""Each row's gradient is clipped to this norm: the usual choice for standardised inputs."""
DELTA = 1e-7
"""Delta should be well below 1 / rows. This is at most a tenth of that for up to a million rows."""
ORDERS = [1.25, 1.5, 1.75, 2.5, 3.5, *range(2, 33), 40, 48, 64, 96, 128, 256, 512, 1024]
"""Rényi orders to try. Opacus' own list stops at 63, and cannot account for an epsilon under 0.1."""

Seeds = Callable[[], int]
"""Gives a fresh seed. It is called at each step, because torch keeps only 32 bits of one."""


@dataclass(frozen=True)
class TrainedNetwork:
    """The result of DP-SGD."""

    weights: tuple[NDArray[np.float32], ...]
    """Weight and bias of the hidden layer, then of the output layer."""
    epsilon: float
    """As the accountant gives it after the last step, at `DELTA`."""


@one_thread()
def train(
    rows: EncodedRows, *, class_rates: NDArray[np.float64], epsilon: float, seeds: Seeds
) -> TrainedNetwork:
    """Train within the budget `epsilon` for each person.

    `class_rates` thins each class by a factor of at most 1. It is empty for a regressor.
    """
    generator, classes = torch.Generator().manual_seed(seeds()), len(class_rates)
    x, y = (
        torch.tensor(rows.inputs),
        torch.tensor(rows.labels, dtype=torch.long if classes else torch.float32),
    )
    chances = SAMPLE_RATE * (torch.tensor(class_rates)[y] if classes else torch.ones(len(y)))
    accountant = RDPAccountant()
    # Opacus warns of its own hooks, and of the orders that its search for the noise passes through.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # Gradients are summed: a mean would divide by the number of rows. Adam ignores their scale.
        network = GradSampleModuleFastGradientClipping(
            _initial_network(x.shape[1], classes or 1, generator),
            max_grad_norm=MAX_GRAD_NORM,
            loss_reduction="sum",
        )
        optimizer = DPOptimizerFastGradientClipping(
            torch.optim.Adam(network.parameters(), LEARNING_RATE),
            noise_multiplier=noise_multiplier(epsilon),
            max_grad_norm=MAX_GRAD_NORM,
            expected_batch_size=None,
            loss_reduction="sum",
            generator=generator,
            secure_mode=True,  # noise that does not show through floating-point gaps
        )
        optimizer.attach_step_hook(accountant.get_optimizer_hook_fn(sample_rate=SAMPLE_RATE))
        for batch in batches(rows.persons, chances, seeds):
            generator.manual_seed(seeds())  # for this step's noise
            optimizer.zero_grad()
            DPTensorFastGradientClipping(
                network, optimizer, _losses(network(x[batch]), y[batch]), "sum"
            ).backward()
            optimizer.step()
        spent = float(accountant.get_epsilon(DELTA, alphas=ORDERS))
    return TrainedNetwork(tuple(weight.detach().numpy() for weight in network.parameters()), spent)


def batches(persons: NDArray[np.intp], chances: torch.Tensor, seeds: Seeds) -> Iterator[torch.Tensor]:
    """Yield the rows of each step: one random row of each person, if that row's own coin falls for it.

    So a person is in a batch at most once, independently of all others, and with a chance of at most
    `SAMPLE_RATE`. That is the Poisson sampling that the accountant assumes.
    """
    order, counts = torch.tensor(np.argsort(persons, kind="stable")), torch.tensor(np.bincount(persons))
    for _ in range(STEPS):
        generator = torch.Generator().manual_seed(seeds())
        pick, coin = torch.rand((2, len(counts)), generator=generator, dtype=torch.float64)
        rows = order[counts.cumsum(0) - counts + (pick * counts).long()]
        yield rows[coin < chances[rows]]


def noise_multiplier(epsilon: float) -> float:
    """Return the noise, in units of the clipping norm, with which all steps together spend `epsilon`."""
    return float(
        get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=DELTA,
            sample_rate=SAMPLE_RATE,
            steps=STEPS,
            accountant="rdp",
            epsilon_tolerance=epsilon / 100,
            alphas=ORDERS,
        )
    )


def _losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return each row's loss: squared error for a regressor, else cross-entropy."""
    if labels.is_floating_point():
        return (outputs[:, 0] - labels) ** 2
    return torch.nn.functional.cross_entropy(outputs, labels, reduction="none")


def _initial_network(width: int, outputs: int, generator: torch.Generator) -> torch.nn.Module:
    with torch.random.fork_rng():  # the caller's random state stays as it was
        torch.set_rng_state(generator.get_state())
        layers = torch.nn.Linear(width, HIDDEN_UNITS), torch.nn.Tanh(), torch.nn.Linear(HIDDEN_UNITS, outputs)
    return torch.nn.Sequential(*layers)
