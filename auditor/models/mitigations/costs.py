"""Measure what a mitigation costs, in the terms in which the model is used.

Accuracy is left out on purpose: it can rise for a model that no longer finds a rare class. Each interval
is a paired bootstrap, by person, of the figure's influence values (for the AUC, DeLong's placements).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from auditor.core.measurements import Facts, Metric, Metrics
from auditor.models.candidates.label_scale import LabelScale, find_label_scale
from auditor.models.data.rows import probe_rows
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.stats.intervals import MIN_SCORED, Floats, interval, total_draws
from auditor.stats.roc import share_below

MAX_ROWS = 50_000
"""Of the holdout. With 2% positives, a loss of AUC is then known to about 0.005."""


@dataclass(frozen=True)
class Cost:
    """The price of a change, as the report gives it."""

    metrics: Metrics
    facts: Facts
    """The figures before and after, and the classes that lose most."""
    quality_loss: float
    """What `max_quality_loss` limits: the loss of AUC or R², or of balanced accuracy if surely greater."""


@dataclass(frozen=True)
class Figure:
    """A statistic, with each row's first-order influence on it."""

    value: float
    influence: Floats


Loss = Callable[[Figure, Figure], Metric]


def scoring_rows(model: Model, *, draws: int = MAX_ROWS) -> Examples:
    """Return the holdout rows that costs are measured on, or at most `draws` from the statistics."""
    count, holdout = min(MAX_ROWS, model.allowance.scoring), model.holdout
    if holdout is None:
        return Examples(probe_rows(model.statistics.features, min(count, draws)))
    labels = None if holdout.labels is None else holdout.labels[:count]
    persons = None if holdout.persons is None else holdout.persons[:count]
    return Examples(holdout.rows[:count], labels, persons)


def label_scale(model: Model) -> LabelScale:
    """Return the map from a regressor's labels to the scale of its answers, such as the logarithm."""
    parts = [scoring_rows(replace(model, holdout=own)) for own in (model.training, model.holdout) if own]
    labels, rows = (
        np.concatenate([np.asarray(p.labels, float) for p in parts]),
        np.vstack([p.rows for p in parts]),
    )
    answers = np.asarray(model.bare.answer(rows).predictions, float)
    return find_label_scale(labels, answers, np.arange(len(rows)) < len(parts[0].rows))


def cost_of(model: Model, before: Victim, after: Victim) -> Cost:
    """Compare the answers before and after a change, on the model's `scoring_rows`."""
    examples = scoring_rows(model)
    old, new, labels = before.answer(examples.rows), after.answer(examples.rows), examples.labels
    persons = np.arange(len(examples.rows)) if examples.persons is None else examples.persons

    def loss(first: Figure, second: Figure) -> Metric:
        by_person = np.bincount(
            np.unique(persons, return_inverse=True)[1], first.influence - second.influence
        )
        value = first.value - second.value
        return interval(
            value, value + total_draws(np.asarray(by_person, float)[:, None], np.random.default_rng(0))[:, 0]
        )

    if not before.api.classes:
        first, second = (np.asarray(answers.predictions, float) for answers in (old, new))
        plain = first if labels is None else np.asarray(labels, float)
        truth = first if labels is None else label_scale(model)(plain)
        # The private network answers on the labels' own scale, whatever the original's is.
        new_fit = max(r_squared(second, truth), r_squared(second, plain), key=lambda fit: fit.value)
        return _compared("r2", r_squared(first, truth), new_fit, loss)
    changed = loss(_mean(old.predictions != new.predictions), Figure(0, np.zeros(len(persons))))
    if labels is None or len(np.unique(labels[labels >= 0])) < 2:
        return Cost({"changed_answers": changed}, {}, changed.value or 0)
    cost = _classifier_cost(old, new, np.asarray(labels, np.int64), model.class_names, loss)
    return Cost(cost.metrics | {"changed_answers": changed}, cost.facts, cost.quality_loss)


def auc(probabilities: Floats, labels: NDArray[np.int64]) -> Figure:
    """Return the AUC; with more than two classes, the mean of each class's AUC against the rest."""
    figures = []
    for own in np.unique(labels[labels >= 0]):
        scores, positive, negative = probabilities[:, own], labels == own, (labels != own) & (labels >= 0)
        above = _mean(share_below(scores, scores[negative]), positive)
        below = _mean(share_below(scores, scores[positive]), negative)
        figures.append(Figure(above.value, above.influence - below.influence))
    return _average(figures)


def r_squared(predictions: Floats, labels: Floats) -> Figure:
    """Return the share of the labels' variance that the predictions explain."""
    return _mean(1 - (predictions - labels) ** 2 / (labels.var() or 1))


def _classifier_cost(
    old: Answers, new: Answers, labels: NDArray[np.int64], classes: tuple[str, ...], loss: Loss
) -> Cost:
    present, counts = np.unique(labels[labels >= 0], return_counts=True)
    recalls = {c: [_mean(a.predictions == c, labels == c) for a in (old, new)] for c in present}
    precisions = {c: [_mean(labels == c, a.predictions == c) for a in (old, new)] for c in present}
    balanced = [_average([pair[side] for pair in recalls.values()]) for side in (0, 1)]
    if old.probabilities is None or new.probabilities is None:
        overall = _compared("balanced_accuracy", balanced[0], balanced[1], loss)
    else:
        overall = _compared("auc", auc(old.probabilities, labels), auc(new.probabilities, labels), loss)
    metrics, facts = dict(overall.metrics), dict(overall.facts)
    # Of two classes the rarer is the one at stake, and its recall and precision also show the other's losses.
    at_stake = counts == counts.min() if len(present) == 2 else counts > 0
    if len(named := present[at_stake & (counts >= MIN_SCORED)]):
        for name, pairs in (("recall", recalls), ("precision", precisions)):
            worst = named[np.argmax([pairs[c][0].value - pairs[c][1].value for c in named])]
            own = _compared(name, pairs[worst][0], pairs[worst][1], loss)
            metrics, facts = metrics | own.metrics, facts | own.facts | {f"{name}_class": classes[worst]}
    return Cost(metrics, facts, max(overall.quality_loss, loss(balanced[0], balanced[1]).low or 0))


def _compared(name: str, before: Figure, after: Figure, loss: Loss) -> Cost:
    """Return the cost in one statistic: its loss with an interval, and its value before and after."""
    facts: Facts = {f"{name}_before": round(before.value, 6), name: round(after.value, 6)}
    return Cost({f"{name}_lost": loss(before, after)}, facts, before.value - after.value)


def _mean(values: NDArray[np.generic], among: NDArray[np.bool_] | None = None) -> Figure:
    """Return the mean of the values among some rows, or 0 if there are none."""
    weights = np.ones(len(values)) if among is None else among.astype(float)
    weights /= weights.sum() or 1
    numbers = np.asarray(values, float)
    mean = float(weights @ numbers)
    return Figure(mean, weights * (numbers - mean))


def _average(figures: list[Figure]) -> Figure:
    return Figure(float(np.mean([f.value for f in figures])), np.mean([f.influence for f in figures], axis=0))
