"""A Gaussian process over the victim's scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditor.models.attacks.extraction.adaptive.kernels import Kernel
from auditor.models.attacks.extraction.adaptive.likelihoods import Belief, as_answers, label_steps
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

START = (1.0, 0.3, 1e-3)
LEAST = (1e-3, 1e-6, 1e-8)
"""The first and the least amplitudes."""
CHUNK = 250_000


@dataclass(frozen=True)
class Process:
    """Scores are `center` plus `scale` times the process, whose covariance includes a constant of 1."""

    api: Api
    kernel: Kernel
    amplitudes: Array
    """The variances of the main effect, the interactions and the noise."""
    features: Array
    weights: Array
    center: Array
    scale: float = 1.0
    offset: float = 0.0

    def parts(self, features: Array, others: Array | None = None) -> tuple[Array, Array, Array]:
        """Covariances of the main effect and of the interactions, and the slope of the latter."""
        own = self.kernel.main(features), self.kernel.inner(features)
        main, inner = own if others is None else (self.kernel.main(others), self.kernel.inner(others))
        return own[0] @ main.T, *self.kernel.joint(own[1], inner)

    def mix(self, main: Array, joint: Array, constant: Array | float = 1.0) -> Array:
        mixed = np.multiply(main, self.amplitudes[0], dtype=float)
        mixed += joint * float(self.amplitudes[1])
        mixed += constant
        return np.asarray(mixed)

    def scores(self, inputs: Array) -> Array:
        kernel, found = self.kernel, []
        slopes, held = kernel.main(self.features).T @ self.weights, kernel.inner(self.features)
        weights = self.weights.astype(held.dtype)
        # Few enough covariances at a time to stay in the cache.
        for chunk in np.array_split(inputs, 1 + len(inputs) * max(len(held), 100) // CHUNK):
            features = kernel.expand(chunk)
            joint = kernel.joint(kernel.inner(features), held)[0] @ weights
            found.append(self.mix(kernel.main(features) @ slopes, joint, self.weights.sum(axis=0)))
        return np.asarray(self.center + self.scale * np.vstack(found))

    def answers(self, inputs: Array) -> Array:
        """What the API should answer on average, with its randomising of labels if it has any."""
        scores = self.scores(inputs)
        lead = (scores == scores.max(axis=1, keepdims=True)) * self.scale * 2**0.5
        steps = label_steps(self.api).items()
        return np.asarray(
            sum(rise * as_answers(scores - at * lead, self.api, self.offset) for at, rise in steps)
        )


@dataclass(frozen=True)
class Fit:
    """A process, with what only further learning needs. Beliefs are in the process's own units."""

    process: Process
    root: Array
    """The inverse of the covariance is `root @ root.T`. Only tuning needs that product in full."""
    readings: Belief
    rows: Array
    """Which of the first `seen` queries it holds."""
    seen: int = 0

    def weights_for(self, means: Array) -> Array:
        return np.asarray(self.root @ (self.root.T @ means))

    @cached_property
    def left_out(self) -> Belief:
        """What all other rows say of each row."""
        total = 1 / np.einsum("ij,ij->i", self.root, self.root)
        mean = self.readings.mean - self.process.weights * total[:, None]
        return Belief(mean, np.maximum(total - self.readings.variance, 1e-9 * total))

    @property
    def scores_left_out(self) -> Array:
        return np.asarray(self.process.center + self.process.scale * self.left_out.mean)

    @property
    def spread(self) -> float:
        """The typical error."""
        return float(np.sqrt(np.median(self.left_out.variance)))

    def doubt(self, inputs: Array) -> Array:
        """The covariance of the errors on new rows."""
        process = self.process
        new = process.kernel.expand(inputs)
        within, across = (process.mix(*process.parts(new, others)[:2]) for others in (None, process.features))
        explained = across @ self.root
        return np.asarray(within - explained @ explained.T)


def blank(api: Api, kernel: Kernel, inputs: Array) -> Fit:
    """Before the first answer."""
    nothing = np.zeros((0, max(len(api.classes), 1)))
    process = Process(api, kernel, np.array(START), kernel.expand(inputs[:0]), nothing, nothing.sum(axis=0))
    return Fit(process, np.zeros((0, 0)), Belief(nothing, np.zeros(0)), np.zeros(0, int))


def solved(fit: Fit, covariance: Array, readings: Belief) -> Fit:
    from scipy.linalg.lapack import dtrtri

    process, noisy = fit.process, covariance.copy()
    # Kernels are computed mostly in single precision, and this outweighs their rounding errors.
    _, joint, noise = process.amplitudes
    jitter = 1e-5 * joint + process.kernel.ROUNDING * covariance.diagonal()
    noisy[np.diag_indices_from(noisy)] += readings.variance + noise + jitter
    factor = np.linalg.cholesky(noisy.T).T
    fit = replace(fit, root=dtrtri(factor, overwrite_c=True)[0], readings=readings)
    return replace(fit, process=replace(process, weights=fit.weights_for(readings.mean)))


def tuned(fit: Fit, main: Array, joint: Array, slope: Array) -> Process:
    """A cautious step of MacKay's fixed point towards the greatest evidence."""
    process, precision = fit.process, fit.root @ fit.root.T
    weights = process.weights / freedom(process.api) ** 0.5
    found = np.array([np.vdot(weights, shown) for shown in (main @ weights, joint @ weights, weights)])
    by_chance = np.array([np.vdot(precision, main), np.vdot(precision, joint), precision.trace()])
    amplitudes = process.amplitudes * np.sqrt(found.clip(1e-12) / by_chance.clip(1e-12)).clip(1 / 4, 4)
    if process.api.output == "label" and process.api.truth_rate == 1:  # nothing else holds the scale
        amplitudes /= amplitudes.sum()
    kernel = process.kernel.tune(process.features, slope, weights.astype("f"), precision.astype("f"))
    return replace(process, kernel=kernel, amplitudes=amplitudes.clip(LEAST, 1e3))


def freedom(api: Api) -> int:
    """How many numbers one answer holds."""
    return max(len(api.classes) - 1, 1) if api.output == "probabilities" else 1
