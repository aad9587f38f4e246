"""What an attacker could guess where the published statistics mislead: a feature's real distribution.

The holdout rows stand in for that guess, one feature at a time. No strategy sees a real row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from auditor.models.attacks.extraction.query_distribution import Marginal, query_distribution
from auditor.models.attacks.extraction.strategy import Array, Encode
from auditor.models.data.encoding import encoding
from auditor.models.data.features import Feature, Rows, Statistics

DRAWS = 2000
QUANTILES = 1000
MIN_REAL_VALUES = 30

# Each is set where draws from sound statistics of the public tables still pass.
MIN_MISSING_SHARE = 0.01
MAX_SHARE_OUTSIDE = 0.15
"""Of the real values, beyond all but the most extreme draws."""
MIN_SHARE_REALISTIC = 0.3
"""Of the draws, among the central 80% of the real values, or on one of the real codes."""
SLACK = 1e-4
"""A value this near to a range, as a share of the feature's spread, counts as inside it."""
MAX_SHARES_APART = 0.3
"""The total variation distance between the published and the real shares of categories."""
MAX_CODES = 50
"""A feature with no more distinct values, each held by several rows, may be a coded category."""
SKEWED_BELOW = 0.5
"""An interquartile range under this many standard deviations gets the learner the feature's rank as well."""


@dataclass(frozen=True)
class Guess:
    """One feature's real distribution."""

    marginal: Marginal
    codes: Array
    """The values that may be categories, and that the statistics do not list as such."""


def guess_features(
    statistics: Statistics, real: Rows, rng: np.random.Generator, *, black_box: bool
) -> dict[int, Guess]:
    """Return a guess for each feature whose real values are unlike the draws from its statistics.

    A graph shows which whole numbers are codes, and loading has made those categories. In a black box, any
    feature with few values may be one.
    """
    drawn, guesses = query_distribution(statistics).draw(DRAWS, rng), {}
    for index, feature in enumerate(statistics.features):
        known = np.sort(real[~np.isnan(real[:, index]), index])
        if len(known) < MIN_REAL_VALUES:
            continue
        missing, codes = 1 - len(known) / len(real), _unlisted_codes(feature, known)
        if (
            missing >= MIN_MISSING_SHARE
            or (black_box and not feature.categories and len(codes) > 2)
            or _draws_miss(feature, known, codes, drawn[:, index])
        ):
            quantiles = known[((np.arange(QUANTILES) + 0.5) * len(known) / QUANTILES).astype(int)]
            guesses[index] = Guess(Marginal(quantiles, missing), codes)
    return guesses


def guessed_encoding(statistics: Statistics, guesses: Mapping[int, Guess]) -> Encode:
    """Return the standard encoding by the guessed figures, with columns for codes, gaps and skewed ranks."""
    features = list(statistics.features)
    for index, guess in guesses.items():
        if not features[index].categories:
            own = guess.marginal.quantiles
            features[index] = replace(
                features[index], mean=own.mean(), std=own.std(), min=own[0], max=own[-1]
            )
    standard = encoding(features)

    def encode(rows: Rows) -> Array:
        columns = [standard(rows)]
        for index, guess in guesses.items():
            values, quantiles = rows[:, [index]], guess.marginal.quantiles
            columns.append(values == guess.codes)
            if guess.marginal.missing:
                columns.append(np.isnan(values))
            if not features[index].categories and not guess.codes.size and _is_skewed(quantiles):
                rank = np.searchsorted(quantiles, values) / len(quantiles)
                columns.append(np.where(np.isnan(values), 0, (rank - 0.5) * 12**0.5))
        return np.hstack(columns, dtype=np.float32)

    return encode


def _unlisted_codes(feature: Feature, known: Array) -> Array:
    values, counts = np.unique(
        known[known >= len(feature.categories)] if feature.categories else known, return_counts=True
    )
    if feature.categories:
        return np.asarray(values[np.argsort(-counts, kind="stable")[:MAX_CODES]])
    return np.asarray(values if 2 < len(values) <= min(MAX_CODES, len(known) / 5) else values[:0])


def _draws_miss(feature: Feature, known: Array, codes: Array, drawn: Array) -> bool:
    if feature.categories:
        real = np.bincount(known.astype(int), minlength=len(feature.shares)) / len(known)
        published = np.pad(feature.shares, (0, len(real) - len(feature.shares)))
        by_chance = (len(real) / len(known)) ** 0.5 / 2  # what sampling alone gives, at most
        return bool(np.abs(real - published).sum() / 2 > MAX_SHARES_APART + by_chance)
    if codes.size and np.isin(drawn, codes).mean() < MIN_SHARE_REALISTIC:
        return True
    middle = np.quantile(known, [0.1, 0.9])
    # A long tail inflates the standard deviation, so that serves only where most rows share one value.
    slack = SLACK * (np.ptp(middle) or known.std())
    outside = 1 - _share_within(known, np.quantile(drawn, [0.005, 0.995]), slack)
    central = _share_within(drawn, middle, slack)
    return outside > MAX_SHARE_OUTSIDE or central < MIN_SHARE_REALISTIC


def _share_within(values: Array, ends: Array, slack: float) -> float:
    return float(((values >= ends[0] - slack) & (values <= ends[1] + slack)).mean())


def _is_skewed(quantiles: Array) -> bool:
    return bool(np.ptp(np.quantile(quantiles, [0.25, 0.75])) < SKEWED_BELOW * quantiles.std())
