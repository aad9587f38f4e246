"""Update a Gaussian process with the victim's latest answers."""

from dataclasses import replace

import numpy as np

from auditor.models.attacks.extraction.adaptive.gaussian_process import (
    GaussianProcess,
    Posterior,
    condition,
    degrees_of_freedom,
    tune_hyperparameters,
)
from auditor.models.attacks.extraction.adaptive.likelihoods import (
    LOGITS,
    OFFSETS,
    Gaussians,
    damp_sites,
    label_sites,
    probability_sites,
    scores_to_answers,
    value_sites,
)
from auditor.models.attacks.extraction.strategy import Array

MAX_FITTED_QUERIES = 2500
"""A fit costs the cube of its rows, so past this many it keeps the most informative."""

# Tuned on the development tables of `benchmarks.art`.
CHOOSE_OFFSET_FROM = 20
"""With fewer answers, probabilities are always read as logits."""
LOGIT_PER_ERROR = 1.5
"""Scores fitted to labels are scaled so that their softmax says how sure they are."""
MAX_SITE_VARIANCE = 1e3


def update_posterior(
    posterior: Posterior, inputs: Array, answers: Array, rng: np.random.Generator, *, tune: bool
) -> Posterior:
    """Return the posterior given all queries so far, of which it has seen the first.

    With `tune`, the hyperparameters take one step, and the process is then fitted again.
    """
    posterior = _add_sites(posterior, inputs, answers, rng)
    answers, api = answers[posterior.rows], posterior.process.api
    for tunes in (True, False) if tune else (False,):
        main, interactions, slope = posterior.process.kernel_terms(posterior.process.features)
        covariance = posterior.process.sum_terms(main, interactions)
        posterior = condition(posterior, covariance, posterior.sites)
        if api.output == "label":
            sites = damp_sites(posterior.sites, label_sites(answers, api, posterior.cavity))
            posterior = condition(posterior, covariance, sites)
        if tunes:
            if api.output == "probabilities" and len(answers) >= CHOOSE_OFFSET_FROM:
                posterior = _choose_offset(posterior, answers)
            posterior = replace(posterior, process=tune_hyperparameters(posterior, main, interactions, slope))
    if api.output == "label":
        scale = LOGIT_PER_ERROR / posterior.typical_error
        return replace(posterior, process=replace(posterior.process, scale=scale))
    return posterior


def _add_sites(posterior: Posterior, inputs: Array, answers: Array, rng: np.random.Generator) -> Posterior:
    """Add the new answers' sites, dropping old ones if need be. The result still has to be conditioned."""
    process, old = posterior.process, np.arange(len(posterior.rows))
    new = np.arange(posterior.seen, len(inputs))
    scores = process.predict_scores(inputs[new])
    if len(old) + len(new) > MAX_FITTED_QUERIES:
        errors = np.abs(scores_to_answers(scores, process.api, process.offset) - answers[new]).sum(axis=1)
        room = max(MAX_FITTED_QUERIES - len(old), MAX_FITTED_QUERIES // 3)
        # A sample in proportion to the errors: the very worst alone would mislead the fit.
        worst = np.argsort(-errors / rng.standard_exponential(len(new)))[:room]
        new, scores = new[worst], scores[worst]
        old = np.argsort(-np.abs(process.weights).sum(axis=1))[: MAX_FITTED_QUERIES - len(new)]
    rows = np.append(posterior.rows[old], new)
    if process.api.output == "label":
        variance = posterior.covariance(inputs[new]).diagonal().clip(1e-9) + process.noise
        kept = posterior.sites
        added = label_sites(answers[new], process.api, Gaussians(scores / process.scale, variance))
        sites = Gaussians(
            np.vstack([kept.mean[old], added.mean]), np.append(kept.variance[old], added.variance)
        )
    else:
        expected = np.vstack([posterior.leave_one_out_scores[old], scores])
        process, sites = _standardised_sites(process, answers[rows], expected)
    process = replace(process, features=process.kernel.expand(inputs[rows]))
    return Posterior(process, posterior.root, sites, rows, len(inputs))


def _standardised_sites(
    process: GaussianProcess, answers: Array, expected: Array
) -> tuple[GaussianProcess, Gaussians]:
    """Return the process with the center and scale of these probabilities or values, and their sites."""
    api = process.api
    raw = (
        probability_sites(answers, api, process.offset, expected)
        if api.classes
        else value_sites(answers, api)
    )
    center = raw.mean.mean(axis=0)
    scale = float(np.sqrt(raw.mean.var(axis=0).sum() / degrees_of_freedom(api))) or 1.0
    sites = Gaussians((raw.mean - center) / scale, (raw.variance / scale**2).clip(max=MAX_SITE_VARIANCE))
    return replace(process, center=center, scale=scale), sites


def _choose_offset(posterior: Posterior, answers: Array) -> Posterior:
    """Return the posterior with the offset whose leave-one-out predictions are closest to the answers."""
    expected = posterior.leave_one_out_scores * (posterior.process.offset == LOGITS)

    def with_offset(offset: float) -> Posterior:
        process, sites = _standardised_sites(replace(posterior.process, offset=offset), answers, expected)
        process = replace(process, weights=posterior.weights_for(sites.mean))
        return replace(posterior, process=process, sites=replace(posterior.sites, mean=sites.mean))

    def error(tried: Posterior) -> float:
        predicted = scores_to_answers(tried.leave_one_out_scores, tried.process.api, tried.process.offset)
        return float(np.abs(predicted - answers).mean())

    return min(map(with_offset, OFFSETS), key=error)
