"""The rows that copies are scored on, and the real rows that a comparison may start from."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.query_distribution import query_distribution
from auditor.models.attacks.extraction.strategy import Array, concatenate_answers
from auditor.models.data.features import Rows
from auditor.models.model import Model, taking_turns
from auditor.models.oracle import Answers

ENOUGH_ROWS = 2000
ENOUGH_MINORITY_ROWS = 400
"""Scoring stops once it has both this many rows outside the commonest class and `ENOUGH_ROWS` in all."""
MAX_ROWS = 100_000
MAX_DRAWS = 20_000
ALLOWANCE_SHARE = 0.2
"""Of the rows that an endpoint allows the attack, scoring takes at most this share."""


@dataclass(frozen=True)
class EvaluationSet:
    """Rows with the victim's own answers, and their true labels where those are known."""

    rows: Rows
    answers: Answers
    labels: Array | None
    regression: bool

    @property
    def minority_rows(self) -> int:
        """The number of rows on which the victim does not give its commonest answer."""
        return len(self.rows) - int(np.unique(self.answers.predictions, return_counts=True)[1].max(initial=0))


def choose_evaluation_set(model: Model, rng: np.random.Generator) -> EvaluationSet:
    """Return a random sample of the holdout rows, or else fresh draws from the statistics."""
    labels, most = None, min(MAX_ROWS, max(int(ALLOWANCE_SHARE * model.allowance.extraction), 1))
    if model.holdout is None:
        rows = query_distribution(model.statistics).draw(MAX_DRAWS, rng)[:most]
    else:
        order = rng.permutation(len(model.holdout.rows))[:most]
        rows = model.holdout.rows[order]
        labels = None if model.holdout.labels is None else model.holdout.labels[order]
    replies, done = [], 0
    while True:
        end = done + max(ENOUGH_ROWS, done // 4)
        replies.append(model.bare.answer(rows[done:end]))
        own_labels, done = None if labels is None else labels[:end], end
        scored = EvaluationSet(
            rows[:end], concatenate_answers(replies), own_labels, not model.bare.api.classes
        )
        if end >= len(rows) or scored.minority_rows >= ENOUGH_MINORITY_ROWS:
            return scored


def take_real_rows(scored: EvaluationSet, count: int) -> tuple[Array, EvaluationSet]:
    """Split off up to `count` rows, at most half, balanced by class. Return them and the remaining set."""
    predictions, shares = scored.answers.predictions, scored.answers.probabilities
    order = taking_turns(np.zeros(len(scored.rows)) if scored.regression else predictions)
    taken, left = np.split(order, [max(1, min(count, len(order) // 2))])
    answers = Answers(predictions[left], None if shares is None else shares[left])
    labels = None if scored.labels is None else scored.labels[left]
    return scored.rows[taken], EvaluationSet(scored.rows[left], answers, labels, scored.regression)
