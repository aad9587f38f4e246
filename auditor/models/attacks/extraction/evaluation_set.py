"""The rows that copies are scored on, and the real rows that a comparison may start from."""

from dataclasses import dataclass

import numpy as np

from auditor.models.attacks.extraction.query_distribution import query_distribution
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.data.features import Rows
from auditor.models.model import Model, taking_turns

ENOUGH_ROWS = 2000
ENOUGH_MINORITY_ROWS = 400
"""Scoring stops once it has both this many rows outside the commonest class and `ENOUGH_ROWS` in all."""
MAX_ROWS = 100_000
MAX_DRAWS = 20_000


@dataclass(frozen=True)
class EvaluationSet:
    """Rows with the victim's own predictions, and their true labels where those are known."""

    rows: Rows
    predictions: Array
    labels: Array | None
    regression: bool

    @property
    def minority_rows(self) -> int:
        """The number of rows on which the victim does not give its commonest answer."""
        return len(self.predictions) - int(np.unique(self.predictions, return_counts=True)[1].max(initial=0))


def choose_evaluation_set(model: Model, rng: np.random.Generator) -> EvaluationSet:
    """Return a random sample of the holdout rows, or else fresh draws from the statistics."""
    labels = None
    if model.holdout is None:
        rows = query_distribution(model.statistics).draw(MAX_DRAWS, rng)
    else:
        order = rng.permutation(len(model.holdout.rows))[:MAX_ROWS]
        rows = model.holdout.rows[order]
        labels = None if model.holdout.labels is None else model.holdout.labels[order]
    regression = not model.bare.api.classes
    scored = EvaluationSet(rows[:0], np.empty(0, float if regression else int), None, regression)
    while (done := len(scored.rows)) < len(rows) and scored.minority_rows < ENOUGH_MINORITY_ROWS:
        end = done + max(ENOUGH_ROWS, done // 4)
        predictions = np.concatenate([scored.predictions, model.bare.answer(rows[done:end]).predictions])
        scored = EvaluationSet(rows[:end], predictions, None if labels is None else labels[:end], regression)
    return scored


def take_real_rows(scored: EvaluationSet, count: int) -> tuple[Array, EvaluationSet]:
    """Split off up to `count` rows, at most half, balanced by class. Return them and the remaining set."""
    order = taking_turns(np.zeros(len(scored.rows)) if scored.regression else scored.predictions)
    taken, left = np.split(order, [max(1, min(count, len(order) // 2))])
    labels = None if scored.labels is None else scored.labels[left]
    return scored.rows[taken], EvaluationSet(
        scored.rows[left], scored.predictions[left], labels, scored.regression
    )
