"""How well an answer fits a candidate's true label, as one number."""

import numpy as np

from auditor.models.candidates.record import Candidates
from auditor.models.oracle import Answers
from auditor.stats.intervals import Floats
from auditor.stats.roc import share_below

MAX_FLOOR = 0.02
"""The most that a probability of 0 is taken for."""
MIN_ERROR = 1e-6
"""Single precision tells a regressor's errors no finer."""


def margins(people: Candidates, answers: Answers) -> Floats:
    """Return the log-odds of the true class, or ±1 for a right or wrong label.

    For a regressor, return the signed error in standard deviations of the label.
    """
    if not people.classes:
        return np.asarray((answers.predictions - people.labels) / (people.labels.std() or 1))
    if answers.probabilities is None:
        return np.where(answers.predictions == people.labels, 1.0, -1.0)
    # A probability of 0 is taken for half of the smallest that the model gives, be it rounded or a vote.
    given = answers.probabilities
    floored = np.maximum(
        given, np.min(given, axis=0, where=given > 0, initial=2 * MAX_FLOOR) / 2, dtype=float
    )
    true = people.labels[:, None] == np.arange(people.classes)
    right, wrong = ((floored * side).sum(axis=1) for side in (true, ~true))
    return np.asarray(np.log(right / wrong))


def closeness(people: Candidates, margins: Floats) -> Floats:
    """Return what rises as the answer fits better: the margin, or minus the logarithm of the error."""
    return margins if people.classes else -np.log(abs(margins) + MIN_ERROR)


def likelihood(people: Candidates, margins: Floats) -> Floats:
    """Return the probability of the true class, or for a regressor e^-|error|."""
    return 1 / (1 + np.exp(-margins)) if people.classes else np.exp(-abs(margins))


def quantile_ranks(values: Floats, reference: Floats) -> Floats:
    """Return the share of `reference` below each value, drawn in so that it is never 0 or 1."""
    return (share_below(values, reference) * len(reference) + 0.5) / (len(reference) + 1)
