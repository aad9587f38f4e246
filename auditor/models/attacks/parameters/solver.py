"""Solve the leaf equations for a vector x of zeros and ones, by expectation propagation.

This is binary compressed sensing (Braunstein et al., 2020). Each candidate's two-point prior is stood in for
by a Gaussian site N(r, d), so that the equations A x + c = noise can be imposed exactly, through the matrix
S = A diag(d) A' + noise. What the equations and all other sites say of a candidate, the cavity, gives that
candidate's odds and next site. The unknown hyperparameters and the noise are fitted in the same passes.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import brentq
from scipy.special import expit, logit

from auditor.models.attacks.parameters.leaf_equations import LeafEquations
from auditor.stats.intervals import Floats

ROUNDING_VARIANCE = 1e-11
"""Leaf values in single precision leave residuals of up to 2e-6 in a scaled equation."""

# Tuned on Adult and on synthetic data.
WARM_UP_EQUATIONS, WARM_UP_SHARE, WARM_UP_PASSES, WARM_UP_NOISE = 600, 0.25, 8, 0.01
"""The hyperparameters are first fitted on a few equations, at most this share of the candidates."""
INITIAL_NOISE, MAX_NOISE = 0.1, 10.0
"""Relative to the sum of an equation's squared terms. Row subsampling and unlisted members add noise."""
NOISE_CHANGE = (0.03, 10)
"""The least and greatest factor by which one pass changes the noise."""
MAX_WEIGHT_STEP, MIN_LOG_WEIGHT = 0.7, 0.4
"""People weigh rare classes up. A log weight that the warm-up puts lower than this starts from 0."""
FIT_WEIGHTS_BELOW, FIT_ANY_BELOW = 0.02, 0.2
"""With more noise than this, hyperparameters stay as they are, since they would only absorb it."""
DAMPING = 0.75
SITE_VARIANCES = (1e-4, 1.0)
SITE_MEANS = (-1, 2)
"""Unbounded sites diverge, as the cavities' precisions are only estimates."""
PROBES = 64
"""The random vectors that estimate every cavity's precision, in place of inverting S."""
SETTLED = 0.005
"""The search ends when the candidates' chances change by less than this on average."""
MIN_PASSES, MAX_PASSES = 2, 24
MAX_PRODUCTS = 4e9
"""For forming S in all passes together, which takes about 30 s."""


@dataclass(frozen=True)
class _System:
    """The equations A x + c = 0 at given hyperparameters: 1 / rate, lambda / rate, alpha and log weights."""

    equations: LeafEquations
    hyperparameters: Floats
    weights: Floats
    matrix: sparse.csr_array
    constant: Floats

    def slopes(self, x: Floats) -> Floats:
        """Return the residuals' derivatives in the hyperparameters."""
        own = self.equations
        by_class = self.matrix @ (own.classes * x[:, None])
        return np.column_stack([own.hessians @ (self.weights * x), own.values, own.signs, by_class])


@dataclass(frozen=True)
class _State:
    """What one pass hands to the next. Each array but the first has a value for each candidate."""

    hyperparameters: Floats
    noise: float
    odds: Floats
    chance: Floats
    """Of being a member, averaged over the last passes."""
    site_mean: Floats
    site_variance: Floats
    mean: Floats
    """Of x, given the sites and the equations."""
    leverage: Floats | None = None
    """The share of a site's variance that the equations remove."""


def membership_odds(equations: LeafEquations, share: float, rng: np.random.Generator) -> Floats:
    """Return each candidate's log odds of being a member, given that this share of them are."""
    prior = np.full(equations.gradients.shape[1], share)
    first = equations.take(slice(min(WARM_UP_EQUATIONS, int(WARM_UP_SHARE * len(prior)) + 1)))
    g, h = first.gradients @ prior, first.hessians @ prior
    hyperparameters = np.append(-(g @ h) / (h @ h or 1), np.zeros(2 + equations.classes.shape[1]))
    state = _State(hyperparameters, INITIAL_NOISE, logit(prior), prior, prior, prior * (1 - prior), prior)
    for _ in range(WARM_UP_PASSES):  # with every site held at the prior
        fitted = _propagate(first, replace(state, noise=WARM_UP_NOISE), share, rng)
        state = replace(
            state, hyperparameters=fitted.hyperparameters, mean=fitted.mean, leverage=fitted.leverage
        )
    shared, log_weights = np.split(state.hyperparameters, [3])
    log_weights = np.where(log_weights < MIN_LOG_WEIGHT, 0, log_weights)
    state = replace(state, hyperparameters=np.append(shared, log_weights))
    for _ in range(
        int(np.clip(MAX_PRODUCTS * len(prior) / equations.gradients.nnz**2, MIN_PASSES, MAX_PASSES))
    ):
        before, state = state, _propagate(equations, state, share, rng)
        if np.abs(expit(state.odds) - before.chance).mean() < SETTLED:
            break
    # Each leaf's quantile is some member's residual, which outweighs anything that the counts say.
    return np.where(equations.sole_quantiles, state.odds.max() + equations.sole_quantiles, state.odds)


def _propagate(equations: LeafEquations, state: _State, share: float, rng: np.random.Generator) -> _State:
    """Impose the equations on the sites, and update the sites, the hyperparameters and the noise."""
    system, variance = _system(equations, state.hyperparameters), state.site_variance
    matrix, bonus = system.matrix, _jacobian_bonus(system, state.chance)
    noises = state.noise * (matrix.power(2) @ state.chance) + ROUNDING_VARIANCE
    tilted = state.site_mean + variance * bonus
    # The first column is the real residual. The others are drawn from its assumed distribution.
    probes = rng.normal(size=(len(variance), PROBES)) * np.sqrt(variance)[:, None]
    drawn = matrix @ probes + rng.normal(size=(len(noises), PROBES)) * np.sqrt(noises)[:, None]
    residuals = np.column_stack([-(matrix @ tilted + system.constant), drawn])
    multipliers, step = _solve(system, state, noises, bonus, residuals)
    observed, *expected = noises @ multipliers**2  # their ratio is MacKay's update of the noise
    pulls = matrix.T @ multipliers
    mean = tilted + variance * pulls[:, 0]

    errors = probes - variance[:, None] * pulls[:, 1:]  # draws from the posterior, less its mean
    precision = variance * (pulls[:, 1:] ** 2).sum(axis=1) / (errors**2).sum(axis=1)
    field = bonus + pulls[:, 0] + precision * mean  # the cavity is exp(field x - precision x^2 / 2)
    odds = _with_share(field - precision / 2, share)
    site_mean, site_variance = _sites(expit(odds), field, precision)
    return _State(
        hyperparameters=state.hyperparameters + step,
        noise=min(state.noise * np.clip(observed / np.mean(expected), *NOISE_CHANGE), MAX_NOISE),
        odds=odds,
        chance=_damp(state.chance, expit(odds)),
        site_mean=_damp(state.site_mean, site_mean),
        site_variance=_damp(variance, site_variance),
        mean=mean,
        leverage=1 - 1 / (1 + variance * precision),
    )


def _damp(old: Floats, new: Floats) -> Floats:
    return DAMPING * new + (1 - DAMPING) * old


def _system(equations: LeafEquations, hyperparameters: Floats) -> _System:
    inverse_rate, l2, l1 = hyperparameters[:3]
    weights = np.exp(equations.classes @ hyperparameters[3:])
    matrix = (equations.gradients + inverse_rate * equations.hessians) @ sparse.diags_array(weights)
    return _System(equations, hyperparameters, weights, matrix, l2 * equations.values + l1 * equations.signs)


def _solve(
    system: _System, state: _State, noises: Floats, bonus: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return S^-1 times what the hyperparameters cannot explain of each column, and their step for the first.

    The step is the generalised least-squares fit of their slopes to the residuals.
    """
    covariance = (system.matrix @ sparse.diags_array(state.site_variance) @ system.matrix.T).toarray()
    covariance[np.diag_indices_from(covariance)] += noises + ROUNDING_VARIANCE * covariance.diagonal()
    solve = partial(cho_solve, cho_factor(covariance.T, lower=True, overwrite_a=True), check_finite=False)
    slopes = system.slopes(state.mean) * (state.noise < FIT_ANY_BELOW)
    slopes[:, 3:] *= state.noise < FIT_WEIGHTS_BELOW
    whitened = solve(slopes)
    gradients = whitened.T @ residuals
    if state.leverage is not None:
        # A class's weight also changes the Jacobian and det S. Ignoring that would shrink it to nothing.
        gradients[3:, 0] += (bonus * state.mean - state.leverage) @ system.equations.classes
    steps = np.linalg.lstsq(slopes.T @ whitened, gradients)[0]
    step = np.append(steps[:3, 0], steps[3:, 0].clip(-MAX_WEIGHT_STEP, MAX_WEIGHT_STEP))
    return solve(residuals) - whitened @ steps, step


def _jacobian_bonus(system: _System, chance: Floats) -> Floats:
    """Return each candidate's slope of sum log(H + lambda), over the leaves, where H sums members' Hessians.

    What was observed is v, so the likelihood has this Jacobian. Without it, "nobody was a member" would
    explain every noisy equation.
    """
    equations, (inverse_rate, l2) = system.equations, system.hyperparameters[:2]
    penalty = max(l2 / (inverse_rate or 1), 0) * equations.values
    totals = equations.hessians @ (system.weights * (chance + 0.02)) + penalty
    inverse = np.divide(1, totals, out=np.zeros_like(totals), where=totals != 0)
    return np.asarray(system.weights * (equations.hessians.T @ inverse))


def _with_share(odds: Floats, share: float) -> Floats:
    """Shift the log odds so that the expected share of members is the known one."""
    reach = np.abs(odds).max() + 50
    return odds + float(brentq(lambda shift: expit(odds + shift).mean() - share, -reach, reach, disp=False))


def _sites(chance: Floats, field: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Return the sites that, times the cavities, have the mean and variance of a coin with this chance."""
    least, most = SITE_VARIANCES
    variance = 1 / np.maximum(1 / (chance * (1 - chance)).clip(1e-14) - precision, 1 / most)
    return (chance + variance * (chance * precision - field)).clip(*SITE_MEANS), variance.clip(least)
