"""Bringing a Gaussian process up to date with the victim's latest answers."""

from dataclasses import replace

import numpy as np

from auditor.models.attacks.extraction.adaptive.gaussian_process import Fit, Process, freedom, solved, tuned
from auditor.models.attacks.extraction.adaptive.likelihoods import (
    OFFSETS,
    Belief,
    as_answers,
    damped,
    read_labels,
    read_probabilities,
    read_values,
)
from auditor.models.attacks.extraction.strategy import Array

MAX_ROWS = 2500
"""A fit costs the cube of its rows, so past this many it keeps those that teach it most."""


def learn(fit: Fit, inputs: Array, answers: Array, rng: np.random.Generator, *, tune: bool) -> Fit:
    """The fit after all queries so far, of which it has seen the first."""
    fit = _extended(fit, inputs, answers, rng)
    answers, api, features = answers[fit.rows], fit.process.api, fit.process.features
    for turn in range(1 + tune):
        main, joint, slope = fit.process.parts(features)
        covariance = fit.process.mix(main, joint)
        fit = solved(fit, covariance, fit.readings)
        if api.output == "label":
            fit = solved(fit, covariance, damped(fit.readings, read_labels(answers, api, fit.left_out)))
        if turn < tune:
            if api.output == "probabilities" and len(answers) >= 20:
                fit = _with_best_offset(fit, answers)
            fit = replace(fit, process=tuned(fit, main, joint, slope))
    if api.output == "label":  # at this scale, a softmax of the scores says how sure they are
        return replace(fit, process=replace(fit.process, scale=1.5 / fit.spread))
    return fit


def _extended(fit: Fit, inputs: Array, answers: Array, rng: np.random.Generator) -> Fit:
    """With readings of the new answers, and not yet solved."""
    process, old, new = fit.process, np.arange(len(fit.rows)), np.arange(fit.seen, len(inputs))
    scores = process.scores(inputs[new])
    if len(old) + len(new) > MAX_ROWS:
        errors = np.abs(as_answers(scores, process.api, process.offset) - answers[new]).sum(axis=1)
        # A sample in proportion to the errors: the very worst alone would mislead it.
        worst = np.argsort(-errors / rng.standard_exponential(len(new)))[
            : max(MAX_ROWS - len(old), MAX_ROWS // 3)
        ]
        new, scores = new[worst], scores[worst]
        old = np.argsort(-np.abs(process.weights).sum(axis=1))[: MAX_ROWS - len(new)]
    rows = np.append(fit.rows[old], new)
    if process.api.output == "label":
        variance = fit.doubt(inputs[new]).diagonal().clip(1e-9) + process.amplitudes[2]
        kept, fresh = (
            fit.readings,
            read_labels(answers[new], process.api, Belief(scores / process.scale, variance)),
        )
        readings = Belief(
            np.vstack([kept.mean[old], fresh.mean]), np.append(kept.variance[old], fresh.variance)
        )
    else:
        process, readings = _read(process, answers[rows], np.vstack([fit.scores_left_out[old], scores]))
    process = replace(process, features=process.kernel.expand(inputs[rows]))
    return Fit(process, fit.root, readings, rows, len(inputs))


def _read(process: Process, answers: Array, others: Array) -> tuple[Process, Belief]:
    """Probabilities or values as readings, and the process in their units."""
    api = process.api
    raw = (
        read_probabilities(answers, api, process.offset, others) if api.classes else read_values(answers, api)
    )
    center = raw.mean.mean(axis=0)
    scale = float(np.sqrt(raw.mean.var(axis=0).sum() / freedom(api))) or 1.0
    readings = Belief((raw.mean - center) / scale, (raw.variance / scale**2).clip(max=1e3))
    return replace(process, center=center, scale=scale), readings


def _with_best_offset(fit: Fit, answers: Array) -> Fit:
    """Whichever scale of scores predicts each answer best from the others."""
    others = fit.scores_left_out * (fit.process.offset == 0)

    def attempt(offset: float) -> Fit:
        process, readings = _read(replace(fit.process, offset=offset), answers, others)
        process = replace(process, weights=fit.weights_for(readings.mean))
        return replace(fit, process=process, readings=replace(fit.readings, mean=readings.mean))

    def error(fit: Fit) -> float:
        guessed = as_answers(fit.scores_left_out, fit.process.api, fit.process.offset)
        return float(np.abs(guessed - answers).mean())

    return min(map(attempt, OFFSETS), key=error)
