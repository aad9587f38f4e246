"""A small network trained with DP-SGD (Abadi et al., arXiv:1607.00133), through Opacus."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from opacus import GradSampleModule
from opacus.accountants import RDPAccountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer

from auditor.core.threads import one_thread

HIDDEN = 32
STEPS = 250
LEARNING_RATE = 0.01
MAX_GRAD_NORM = 1.0
ORDERS = [1.25, 1.5, 1.75, 2.5, 3.5, *range(2, 33), 40, 48, 64, 96, 128, 256, 512, 1024]
"""Rényi orders to try. Opacus' own list stops at 63, and cannot account for an epsilon under 0.1."""

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Network:
    weights: tuple[Array, ...]
    """Weight and bias of the hidden layer, then of the output layer."""
    epsilon: float | None
    """As the accountant gives it after the last step. None without privacy."""
    delta: float


@one_thread()
def train(
    inputs: Array, labels: NDArray[np.generic], classes: int, epsilon: float | None, seeds: Callable[[], int]
) -> Network:
    """`classes` is 0 for a regressor. `seeds` is asked at each step, as torch keeps only 32 bits of one."""
    generator = torch.Generator().manual_seed(seeds())
    network = _untrained(inputs.shape[1], classes or 1, generator)
    batch = min(max(len(inputs) // 8, 64), 512, len(inputs))
    rate, delta = batch / len(inputs), 10.0 ** -max(5, math.ceil(math.log10(len(inputs))) + 1)
    optimizer, accountant = torch.optim.Adam(network.parameters(), LEARNING_RATE), RDPAccountant()
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # on hooks, and on orders being tried
        if epsilon is not None:
            network = GradSampleModule(network)
            optimizer = DPOptimizer(
                optimizer,
                noise_multiplier=_noise_for(epsilon, delta, rate),
                max_grad_norm=MAX_GRAD_NORM,
                expected_batch_size=batch,
                generator=generator,
                secure_mode=True,  # noise that does not show through floating-point gaps
            )
            optimizer.attach_step_hook(accountant.get_optimizer_hook_fn(sample_rate=rate))
        x, y = torch.tensor(inputs), torch.tensor(labels, dtype=torch.long if classes else torch.float32)
        loss = torch.nn.functional.cross_entropy if classes else torch.nn.functional.mse_loss
        for chosen in _poisson_batches(len(x), rate, generator, seeds):
            optimizer.zero_grad()
            torch.autograd.backward(loss(network(x[chosen]), y[chosen] if classes else y[chosen, None]))
            optimizer.step()
        spent = None if epsilon is None else float(accountant.get_epsilon(delta, alphas=ORDERS))
    return Network(tuple(weight.detach().numpy() for weight in network.parameters()), spent, delta)


def _noise_for(epsilon: float, delta: float, rate: float) -> float:
    return float(
        get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=rate,
            steps=STEPS,
            accountant="rdp",
            epsilon_tolerance=epsilon / 100,
            alphas=ORDERS,
        )
    )


def _untrained(width: int, outputs: int, generator: torch.Generator) -> torch.nn.Module:
    with torch.random.fork_rng():  # the caller's random state stays as it was
        torch.set_rng_state(generator.get_state())
        layers = torch.nn.Linear(width, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, outputs)
    return torch.nn.Sequential(*layers)


def _poisson_batches(
    rows: int, rate: float, generator: torch.Generator, seeds: Callable[[], int]
) -> Iterator[torch.Tensor]:
    """Each row by its own coin, as the accountant assumes."""
    for _ in range(STEPS):
        chosen = torch.rand(rows, generator=generator.manual_seed(seeds())) < rate
        generator.manual_seed(seeds())  # for this step's noise
        yield chosen
