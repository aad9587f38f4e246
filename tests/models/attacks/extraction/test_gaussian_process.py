"""The kernels, the posterior and expectation propagation, each against an independent computation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import PairwiseKernel

from auditor.models.attacks.extraction.adaptive import gaussian_process, kernels, likelihoods
from auditor.models.attacks.extraction.adaptive.gaussian_process import condition, empty_posterior
from auditor.models.attacks.extraction.adaptive.kernels import smooth_kernel, step_kernel
from auditor.models.attacks.extraction.adaptive.likelihoods import Gaussians, damp_sites, label_sites
from auditor.models.oracle import Api

SAMPLE = np.random.default_rng(0).normal([0, 1, -2], [1, 2, 0.5], (500, 3))
LABELS = Api("label", ("no", "yes"))
KERNELS = {"smooth": smooth_kernel(SAMPLE, np.arange(500) % 2), "steps": step_kernel(SAMPLE)}


def interactions(kernel, inputs):
    vectors = kernel.interaction_vectors(kernel.expand(inputs))
    return kernel.interactions(vectors, vectors)[0]


def prior(api, kernel, inputs):
    """Return an unconditioned posterior on these rows, and their prior covariance."""
    empty = empty_posterior(api, kernel, inputs)
    process = replace(empty.process, features=kernel.expand(inputs))
    return replace(empty, process=process), process.sum_terms(*process.kernel_terms(process.features)[:2])


def test_the_smooth_kernel_is_the_covariance_of_a_wide_random_network():
    kernel = replace(KERNELS["smooth"], relevance=np.array([0.2, 0.5, 1.0]))
    inputs = np.column_stack([(SAMPLE[:6] - kernel.center) * kernel.relevance, [kernels.BIAS_INPUT] * 6])
    units = np.maximum(inputs @ np.random.default_rng(1).normal(size=(4, 400_000)), 0)
    assert interactions(kernel, SAMPLE[:6]) == pytest.approx(2 * units @ units.T / 400_000, rel=0.02)


def test_the_step_kernel_is_a_sum_over_products_of_three_steps():
    relevance, share, threshold = np.array([0.5, 1.0, 2.0]), np.array([0.5, 0.4, 0.1]), np.array([0, 1, -1.5])
    kernel = kernels.StepKernel(np.arange(3), threshold, share, relevance, relevance, relevance)
    steps = ((SAMPLE[:8] > threshold) - share) * relevance**0.5
    factors = [np.ones(8), *steps.T]
    products = np.array([a * b * c for a, b, c in product(factors, repeat=3)])
    assert interactions(kernel, SAMPLE[:8]) == pytest.approx(products.T @ products / 8)
    main = kernel.main_vectors(kernel.expand(SAMPLE[:8]))
    assert main @ main.T == pytest.approx(steps @ steps.T)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_the_posterior_and_its_cavity_match_scikit_learn(kernel):
    _, whole = prior(Api("value"), kernel, SAMPLE[:30])
    posterior, covariance = prior(Api("value"), kernel, SAMPLE[:20])
    sites = Gaussians(np.sin(SAMPLE[:20, :1]), np.linspace(0.05, 0.3, 20))
    posterior = condition(posterior, covariance, sites)

    def reference(fitted, asked):
        table = PairwiseKernel(metric=lambda a, b, gamma: whole[int(a[0]), int(b[0])])
        noise = sites.variance[fitted] + posterior.process.noise
        regressor = GaussianProcessRegressor(table, alpha=noise, optimizer=None)
        return regressor.fit(fitted[:, None], sites.mean[fitted, 0]).predict(asked[:, None], return_cov=True)

    mean, spread = reference(np.arange(20), np.arange(20, 30))
    assert posterior.process.predict_scores(SAMPLE[20:30])[:, 0] == pytest.approx(mean, abs=1e-3)
    assert posterior.covariance(SAMPLE[20:30]) == pytest.approx(spread, abs=1e-3)
    mean, spread = reference(np.arange(1, 20), np.arange(1))
    assert posterior.cavity.mean[0] == pytest.approx(mean, abs=1e-3)
    assert posterior.cavity.variance[0] == pytest.approx(spread[0, 0] + posterior.process.noise, abs=1e-3)


def test_tuning_moves_each_amplitude_up_the_marginal_likelihood():
    posterior, covariance = prior(Api("value"), KERNELS["smooth"], SAMPLE[:60])
    values = np.abs(SAMPLE[:60, :1]) + np.random.default_rng(1).normal(0, 0.2, (60, 1))
    posterior = condition(posterior, covariance, Gaussians(values, np.zeros(60)))
    main, joint, slope = posterior.process.kernel_terms(posterior.process.features)

    def evidence(amplitudes):
        noisy = amplitudes[0] * main + amplitudes[1] * joint + 1 + amplitudes[2] * np.eye(60)
        return -(values.T @ np.linalg.solve(noisy, values)).item() - np.linalg.slogdet(noisy)[1]

    before = posterior.process.amplitudes
    after = gaussian_process.tune_hyperparameters(posterior, main, joint, slope).amplitudes
    slopes = [evidence(before * (1 + 1e-4 * step)) - evidence(before) for step in np.eye(3)]
    assert (np.sign(after - before) == np.sign(slopes)).all()
    assert evidence(after) > evidence(before)


@pytest.mark.parametrize(
    ("truth_rate", "margin", "variance"),
    [(1, 0, 1), (1, 0.8, 0.5), (1, -1, 2), (0.8, 0.2, 0.6), (0.6, 0.5, 0.3)],
)
def test_a_label_site_matches_the_moments_found_by_quadrature(truth_rate, margin, variance):
    def likelihood(x):
        near = abs(x) < likelihoods.ZONE
        return likelihoods.LABEL_NOISE + ((truth_rate if x > 0 else 1 - truth_rate) if near else x > 0)

    def moment(power):
        jumps = [-likelihoods.ZONE, 0, likelihoods.ZONE]
        return quad(
            lambda x: x**power * likelihood(x) * norm.pdf(x, margin, variance**0.5), -12, 12, points=jumps
        )[0]

    cavity = Gaussians(np.array([[-margin, margin]]) / 2**0.5, np.array([variance]))
    site = label_sites(np.array([[0.0, 1.0]]), replace(LABELS, truth_rate=truth_rate), cavity)
    matched_variance = 1 / (1 / variance + 1 / site.variance[0])
    matched_mean = matched_variance * (
        margin / variance + np.diff(site.mean[0])[0] / 2**0.5 / site.variance[0]
    )
    assert matched_mean == pytest.approx(moment(1) / moment(0))
    assert matched_variance == pytest.approx(moment(2) / moment(0) - matched_mean**2)


def test_expectation_propagation_converges_to_the_posterior_found_by_sampling():
    """The labels follow a plane. Contradictory ones give several modes, which no Gaussian matches."""
    yes = SAMPLE[:6, 1] > np.median(SAMPLE[:6, 1])
    posterior, covariance = prior(LABELS, KERNELS["smooth"], SAMPLE[:6])
    sites = Gaussians(np.zeros((6, 2)), np.full(6, 100.0))
    for _ in range(30):
        posterior = condition(posterior, covariance, sites)
        sites = damp_sites(sites, label_sites(np.eye(2)[1 * yes], LABELS, posterior.cavity))
    margins = np.diff(posterior.process.predict_scores(SAMPLE[:6]))[:, 0] / 2**0.5

    noisy = covariance + posterior.process.noise * np.eye(6)
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(6), noisy, 500_000)
    weights = (((draws > 0) == yes) + likelihoods.LABEL_NOISE).prod(axis=1)
    assert margins == pytest.approx(np.average(draws, axis=0, weights=weights), abs=0.03)
