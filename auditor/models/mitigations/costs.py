"""Measure what a mitigation costs in the quality of a model's answers."""

import numpy as np

from auditor.core.measurements import Metric
from auditor.models.model import Model
from auditor.stats.intervals import Floats, interval, total_draws


def accuracies(before: Model, after: Model, rng: np.random.Generator) -> tuple[float, float, Metric]:
    """Return both models' accuracy on the holdout rows (R² for regressors), and the loss between them."""
    assert before.holdout
    rows, labels = before.holdout.rows, np.asarray(before.holdout.labels)

    def scores(model: Model) -> Floats:
        predictions = model.bare.answer(rows).predictions
        if model.bare.api.classes:
            return np.asarray(predictions == labels, float)
        return np.asarray(1 - (predictions - labels) ** 2 / (labels.var() or 1))

    old, new = scores(before), scores(after)
    lost, count = total_draws(np.column_stack([old - new, np.ones(len(rows))]), rng).T
    return float(old.mean()), float(new.mean()), interval((old - new).mean(), lost / count)
