"""Gaussian-process regression of the victim's scores (Rasmussen and Williams, 2006, chapters 2 and 5).

The prior covariance is k = a_0 main + a_1 interactions + 1. With sites N(y, s) and noise a_2, let
K = k(X, X) + diag(s + a_2). The posterior mean at x is k(x, X) w, with the weights w = K^-1 y.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditor.models.attacks.extraction.adaptive.kernels import MAX_UPDATE, Kernel
from auditor.models.attacks.extraction.adaptive.likelihoods import (
    Gaussians,
    label_likelihood,
    scores_to_answers,
)
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

# Tuned on the development tables of `benchmarks.art`, in the order of `GaussianProcess.amplitudes`.
INITIAL_AMPLITUDES = (1.0, 0.3, 1e-3)
MIN_AMPLITUDES = (1e-3, 1e-6, 1e-8)
MAX_AMPLITUDE = 1e3
JITTER = 1e-5
"""The interactions are computed in single precision, and this share of them outweighs the rounding."""
COVARIANCES_AT_ONCE = 250_000
"""Few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class GaussianProcess:
    """All that prediction needs. The victim's scores are `center` plus `scale` times the posterior mean."""

    api: Api
    kernel: Kernel
    amplitudes: Array
    """The variances of the main effect, the interactions and the noise."""
    features: Array
    """Of the queries that it was fitted on."""
    weights: Array
    center: Array
    scale: float = 1.0
    offset: float = 0.0
    """Scores are log(probability + offset)."""

    @property
    def noise(self) -> np.float64:
        """The variance of the noise."""
        return np.float64(self.amplitudes[2])

    def kernel_terms(self, features: Array, others: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the covariances of the main effect and of the interactions, and the latter's slope."""
        kernel = self.kernel
        own = kernel.main_vectors(features), kernel.interaction_vectors(features)
        main, inner = (
            own if others is None else (kernel.main_vectors(others), kernel.interaction_vectors(others))
        )
        return own[0] @ main.T, *kernel.interactions(own[1], inner)

    def sum_terms(self, main: Array, interactions: Array, constant: Array | float = 1.0) -> Array:
        """Add up the kernel's terms, each times its amplitude."""
        total = np.multiply(main, self.amplitudes[0], dtype=float)
        total += interactions * float(self.amplitudes[1])
        total += constant
        return np.asarray(total)

    def predict_scores(self, inputs: Array) -> Array:
        """Return the posterior mean of the victim's scores, rows by outputs."""
        kernel, found = self.kernel, []
        slopes = kernel.main_vectors(self.features).T @ self.weights
        fitted = kernel.interaction_vectors(self.features)
        weights = self.weights.astype(fitted.dtype)
        for chunk in np.array_split(inputs, 1 + len(inputs) * max(len(fitted), 100) // COVARIANCES_AT_ONCE):
            features = kernel.expand(chunk)
            joint = kernel.interactions(kernel.interaction_vectors(features), fitted)[0] @ weights
            main = kernel.main_vectors(features) @ slopes
            found.append(self.sum_terms(main, joint, self.weights.sum(axis=0)))
        return np.asarray(self.center + self.scale * np.vstack(found))

    def predict_answers(self, inputs: Array) -> Array:
        """Return what the API should answer on average, allowing for any randomising of its labels."""
        scores = self.predict_scores(inputs)
        lead = (scores == scores.max(axis=1, keepdims=True)) * self.scale * 2**0.5
        steps = label_likelihood(self.api).items()
        return np.asarray(
            sum(rise * scores_to_answers(scores - at * lead, self.api, self.offset) for at, rise in steps)
        )


@dataclass(frozen=True)
class Posterior:
    """A process, with what further fitting and the choice of queries need. Sites are in its own units."""

    process: GaussianProcess
    root: Array
    """K^-1 is `root @ root.T`. Only tuning needs that product in full."""
    sites: Gaussians
    rows: Array
    """Which of the first `seen` queries it is fitted on."""
    seen: int = 0

    def weights_for(self, means: Array) -> Array:
        """Return K^-1 means."""
        return np.asarray(self.root @ (self.root.T @ means))

    @cached_property
    def cavity(self) -> Gaussians:
        """Each row's leave-one-out prediction: N(y_i - w_i / P_ii, 1 / P_ii - s_i), where P = K^-1."""
        total = 1 / np.einsum("ij,ij->i", self.root, self.root)
        mean = self.sites.mean - self.process.weights * total[:, None]
        return Gaussians(mean, np.maximum(total - self.sites.variance, 1e-9 * total))

    @property
    def leave_one_out_scores(self) -> Array:
        """The cavity's means, in the victim's units."""
        return np.asarray(self.process.center + self.process.scale * self.cavity.mean)

    @property
    def typical_error(self) -> float:
        """The median standard deviation of the leave-one-out predictions."""
        return float(np.sqrt(np.median(self.cavity.variance)))

    def covariance(self, inputs: Array) -> Array:
        """Return the posterior covariance of new rows: k(x, x) - k(x, X) K^-1 k(X, x)."""
        process = self.process
        new = process.kernel.expand(inputs)
        within, across = (
            process.sum_terms(*process.kernel_terms(new, others)[:2]) for others in (None, process.features)
        )
        explained = across @ self.root
        return np.asarray(within - explained @ explained.T)


def empty_posterior(api: Api, kernel: Kernel, inputs: Array) -> Posterior:
    """Return the posterior before any answer. `inputs` only gives the shape of a row."""
    nothing = np.zeros((0, max(len(api.classes), 1)))
    amplitudes, features = np.array(INITIAL_AMPLITUDES), kernel.expand(inputs[:0])
    process = GaussianProcess(api, kernel, amplitudes, features, nothing, nothing.sum(axis=0))
    return Posterior(process, np.zeros((0, 0)), Gaussians(nothing, np.zeros(0)), np.zeros(0, int))


def condition(posterior: Posterior, covariance: Array, sites: Gaussians) -> Posterior:
    """Return the posterior given the prior covariance of its rows and their sites, by Cholesky's method."""
    from scipy.linalg.lapack import dtrtri

    process, noisy = posterior.process, covariance.copy()
    _, interactions, noise = process.amplitudes
    jitter = JITTER * interactions + process.kernel.ROUNDING * covariance.diagonal()
    noisy[np.diag_indices_from(noisy)] += sites.variance + noise + jitter
    factor = np.linalg.cholesky(noisy.T).T
    posterior = replace(posterior, root=dtrtri(factor, overwrite_c=True)[0], sites=sites)
    return replace(posterior, process=replace(process, weights=posterior.weights_for(sites.mean)))


def tune_hyperparameters(
    posterior: Posterior, main: Array, interactions: Array, slope: Array
) -> GaussianProcess:
    """Return the process after half a step of MacKay's fixed point on the marginal likelihood.

    The amplitude of each term T is multiplied by sqrt(w' T w / trace(K^-1 T)).
    """
    process, precision = posterior.process, posterior.root @ posterior.root.T
    weights = process.weights / degrees_of_freedom(process.api) ** 0.5
    observed = np.array(
        [np.vdot(weights, term) for term in (main @ weights, interactions @ weights, weights)]
    )
    expected = np.array([np.vdot(precision, main), np.vdot(precision, interactions), precision.trace()])
    update = np.sqrt(observed.clip(1e-12) / expected.clip(1e-12)).clip(1 / MAX_UPDATE, MAX_UPDATE)
    amplitudes = process.amplitudes * update
    if process.api.output == "label" and process.api.truth_rate == 1:  # plain labels do not fix the scale
        amplitudes /= amplitudes.sum()
    kernel = process.kernel.tune(process.features, slope, weights.astype("f"), precision.astype("f"))
    return replace(process, kernel=kernel, amplitudes=amplitudes.clip(MIN_AMPLITUDES, MAX_AMPLITUDE))


def degrees_of_freedom(api: Api) -> int:
    """Return how many independent numbers one answer holds."""
    return max(len(api.classes) - 1, 1) if api.output == "probabilities" else 1
