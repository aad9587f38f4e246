"""Which rows substitutes are scored on, and which real rows a comparison may start from."""

import numpy as np

from auditor.models.attacks.extraction.population import population
from auditor.models.attacks.extraction.scoring import Exam
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.model import Model, taking_turns

ENOUGH_ROWS = 2000
ENOUGH_INFORMATIVE = 400
"""Scoring stops once it has both this many rows outside the commonest class and `ENOUGH_ROWS` in all."""
MAX_ROWS = 100_000
MAX_DRAWS = 20_000


def set_exam(model: Model, rng: np.random.Generator) -> Exam:
    """A random sample of the holdout rows, or else fresh draws from the statistics."""
    labels = None
    if model.holdout is None:
        rows = population(model.statistics).draw(MAX_DRAWS, rng)
    else:
        order = rng.permutation(len(model.holdout.rows))[:MAX_ROWS]
        rows = model.holdout.rows[order]
        labels = None if model.holdout.labels is None else model.holdout.labels[order]
    regression = not model.bare.api.classes
    exam = Exam(rows[:0], np.empty(0, float if regression else int), None, regression)
    while (done := len(exam.rows)) < len(rows) and exam.informative < ENOUGH_INFORMATIVE:
        end = done + max(ENOUGH_ROWS, done // 4)
        victim = np.concatenate([exam.victim, model.bare.answer(rows[done:end]).predictions])
        exam = Exam(rows[:end], victim, None if labels is None else labels[:end], regression)
    return exam


def take_real_rows(exam: Exam, count: int) -> tuple[Array, Exam]:
    """Up to `count` rows, at most half, with classes taking turns; and the exam without them."""
    order = taking_turns(np.zeros(len(exam.rows)) if exam.regression else exam.victim)
    taken, left = np.split(order, [max(1, min(count, len(order) // 2))])
    labels = None if exam.labels is None else exam.labels[left]
    return exam.rows[taken], Exam(exam.rows[left], exam.victim[left], labels, exam.regression)
