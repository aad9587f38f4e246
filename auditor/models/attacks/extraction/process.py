"""A Gaussian process over the victim's scores, which tunes itself to the answers as they come."""

from dataclasses import dataclass, replace

import numpy as np

from auditor.models.attacks.extraction.kernels import Kernel
from auditor.models.attacks.extraction.readings import (
    OFFSETS,
    Belief,
    probabilities,
    read_labels,
    read_probabilities,
)
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Api

MAX_ROWS = 2500
"""A fit costs the cube of its rows, so past this many it keeps those that teach it most."""
START = (1.0, 0.3, 1e-3)
LEAST = (1e-3, 1e-6, 1e-8)
DAMPING = 0.7
EP = 2
TEMPER = 1.0
CONST = 1.0


@dataclass(frozen=True)
class Process:
    api: Api
    kernel: Kernel
    amplitudes: Array
    """The variances of the main effect, the interactions and the noise, in units of `scale`."""
    features: Array
    weights: Array
    center: Array
    scale: float = 1.0
    offset: float = 0.0

    def covariance(self, a: Array, b: Array) -> Array:
        return _mix(self.amplitudes, *self.kernel.parts(a, b)[:2])

    def scores(self, inputs: Array) -> Array:
        found = []
        for chunk in np.array_split(inputs, 1 + len(inputs) // 256):  # small enough to stay in the cache
            main, joint, _ = self.kernel.parts(self.kernel.expand(chunk), self.features)
            weighed = (part @ self.weights.astype(part.dtype) for part in (main, joint))
            found.append(_mix(self.amplitudes, *weighed, constant=CONST * self.weights.sum(axis=0)))
        return np.asarray(self.center + self.scale * np.vstack(found))

    def outputs(self, inputs: Array) -> Array:
        """In the form of the answers: probabilities, or a regressor's values."""
        scores = self.scores(inputs)
        return probabilities(scores, self.offset) if self.api.classes else scores


@dataclass(frozen=True)
class Fit:
    """A process, with what only further learning needs. Beliefs are in the process's units."""

    process: Process
    precision: Array
    readings: Belief
    rows: Array
    """Which of the queries it holds."""
    seen: int = 0

    @property
    def left_out(self) -> Belief:
        """What all other rows say of each row."""
        total = 1 / self.precision.diagonal()
        mean = self.readings.mean - self.process.weights * total[:, None]
        return Belief(mean, np.maximum(total - self.readings.variance, 1e-9 * total))

    @property
    def spread(self) -> float:
        """The typical error of a score."""
        return float(np.sqrt(np.median(self.left_out.variance)))

    def doubt(self, inputs: Array) -> Array:
        """The covariance of the errors in new rows' scores."""
        process = self.process
        features = process.kernel.expand(inputs)
        across = process.covariance(features, process.features)
        return np.asarray(process.covariance(features, features) - across @ self.precision @ across.T)


def blank(api: Api, kernel: Kernel, inputs: Array) -> Fit:
    """Before the first answer."""
    nothing = np.zeros((0, max(len(api.classes), 1)))
    process = Process(api, kernel, np.array(START), kernel.expand(inputs[:0]), nothing, nothing.sum(axis=0))
    return Fit(process, np.zeros((0, 0)), Belief(nothing, np.zeros(0)), np.zeros(0, int))


def learn(fit: Fit, inputs: Array, answers: Array, *, tune: bool) -> Fit:
    """The fit after all queries so far, of which it has seen the first."""
    fit = _extended(fit, inputs, answers)
    answers = answers[fit.rows]
    labels, features = fit.process.api.output == "label", fit.process.features
    for turn in range(1 + tune):
        main, joint, slope = fit.process.kernel.parts(features, features)
        covariance = _mix(fit.process.amplitudes, main, joint)
        fit = _solved(fit, covariance, fit.readings)
        for _ in range(EP if labels else 0):
            fit = _solved(fit, covariance, _damped(fit.readings, read_labels(answers, fit.left_out)))
        if turn == 0 and fit.process.api.output == "probabilities" and len(answers) >= 20:
            fit = _with_best_offset(fit, answers)
        if turn < tune:
            fit = replace(fit, process=_tuned(fit, main, joint, slope))
    # Labels leave the scale open. At this one, a softmax of the scores says how sure they are.
    return replace(fit, process=replace(fit.process, scale=1.5 / fit.spread)) if labels else fit


def _extended(fit: Fit, inputs: Array, answers: Array) -> Fit:
    """With readings of the new answers, and not yet solved."""
    process, new = fit.process, np.arange(fit.seen, len(inputs))
    old, scores = np.arange(len(fit.rows)), process.scores(inputs[new])
    if len(old) + len(new) > MAX_ROWS:
        guessed = probabilities(scores, process.offset) if process.api.classes else scores
        surprising = np.argsort(-np.abs(guessed - answers[new]).sum(axis=1))
        surprising = surprising[: max(MAX_ROWS - len(old), MAX_ROWS // 3)]
        new, scores = new[surprising], scores[surprising]
        old = np.argsort(-np.abs(process.weights).sum(axis=1))[: MAX_ROWS - len(new)]
    rows = np.append(fit.rows[old], new)
    if process.api.output == "label":
        variance = fit.doubt(inputs[new]).diagonal().clip(1e-9) + process.amplitudes[2]
        fresh = read_labels(answers[new], Belief(scores / process.scale, variance))
        readings = Belief(
            np.vstack([fit.readings.mean[old], fresh.mean]),
            np.append(fit.readings.variance[old], fresh.variance),
        )
    else:
        process, readings = _read(process, answers[rows], np.vstack([_scores_left_out(fit)[old], scores]))
    process = replace(process, features=process.kernel.expand(inputs[rows]))
    return Fit(process, fit.precision, readings, rows, len(inputs))


def _read(process: Process, answers: Array, others: Array) -> tuple[Process, Belief]:
    api = process.api
    if api.classes:
        raw = read_probabilities(answers, api, process.offset, others)
    else:
        raw = Belief(answers, np.full(len(answers), 0 if api.decimals is None else 100.0**-api.decimals / 12))
    center = raw.mean.mean(axis=0)
    scale = float(np.sqrt(raw.mean.var(axis=0).sum() / _freedom(api))) or 1.0
    readings = Belief((raw.mean - center) / scale, (raw.variance / scale**2).clip(max=1e3))
    return replace(process, center=center, scale=scale), readings


def _with_best_offset(fit: Fit, answers: Array) -> Fit:
    """Whichever scale of scores predicts each answer best from the others."""
    others = _scores_left_out(fit) * (fit.process.offset == 0)

    def attempt(offset: float) -> Fit:
        process, readings = _read(replace(fit.process, offset=offset), answers, others)
        process = replace(process, weights=fit.precision @ readings.mean)
        return replace(fit, process=process, readings=replace(fit.readings, mean=readings.mean))

    def error(fit: Fit) -> float:
        return float(np.abs(probabilities(_scores_left_out(fit), fit.process.offset) - answers).mean())

    return min(map(attempt, OFFSETS), key=error)


def _scores_left_out(fit: Fit) -> Array:
    return np.asarray(fit.process.center + fit.process.scale * fit.left_out.mean)


def _solved(fit: Fit, covariance: Array, readings: Belief) -> Fit:
    from scipy.linalg import inv

    process, noisy = fit.process, covariance.copy()
    _, joint, noise = process.amplitudes
    jitter = 1e-5 * joint + process.kernel.ROUNDING * covariance.diagonal()
    noisy[np.diag_indices_from(noisy)] += readings.variance + noise + jitter
    precision = inv(noisy, overwrite_a=True, check_finite=False, assume_a="pos")
    process = replace(process, weights=precision @ readings.mean)
    return replace(fit, process=process, precision=precision, readings=readings)


def _tuned(fit: Fit, main: Array, joint: Array, slope: Array) -> Process:
    """One step of MacKay's fixed point towards the greatest evidence."""
    process = fit.process
    weights = process.weights / _freedom(process.api) ** 0.5
    if weights.shape[1] == 2:  # the second column mirrors the first
        weights = weights[:, :1] * 2**0.5
    found = [np.vdot(weights, main @ weights), np.vdot(weights, joint @ weights), np.vdot(weights, weights)]
    by_chance = [np.vdot(fit.precision, main), np.vdot(fit.precision, joint), fit.precision.trace()]
    amplitudes = (
        process.amplitudes
        * (np.maximum(found, 1e-12) / np.maximum(by_chance, 1e-12)).clip(1 / 16, 16) ** TEMPER
    )
    if process.api.output == "label":
        amplitudes /= amplitudes.sum()
    kernel = process.kernel.tune(process.features, slope, weights.astype("f"), fit.precision.astype("f"))
    return replace(process, kernel=kernel, amplitudes=amplitudes.clip(LEAST, 1e3))


def _damped(old: Belief, new: Belief) -> Belief:
    """All rows are read again at once, which would overshoot."""
    a, b = (1 - DAMPING) / old.variance, DAMPING / new.variance
    return Belief((a[:, None] * old.mean + b[:, None] * new.mean) / (a + b)[:, None], 1 / (a + b))


def _mix(amplitudes: Array, main: Array, joint: Array, constant: Array | float | None = None) -> Array:
    mixed = np.multiply(main, amplitudes[0], dtype=float)
    mixed += joint * float(amplitudes[1])
    mixed += CONST if constant is None else constant
    return np.asarray(mixed)


def _freedom(api: Api) -> int:
    """How many numbers one answer holds."""
    return max(len(api.classes) - 1, 1) if api.output == "probabilities" else 1
