"""Score how closely copies follow the victim. No strategy sees anything that is here."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from auditor.core.measurements import Metric, Metrics, Point
from auditor.models.attacks.extraction.evaluation_set import EvaluationSet
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.oracle import Answers
from auditor.stats import intervals
from auditor.stats.roc import binary_auc, roc_estimates

CLONE_KAPPA = 0.9
"""From this kappa a copy counts as a clone; the figure is this tool's own."""


def score_copies(
    copies: Sequence[Answers], scored: EvaluationSet, rng: np.random.Generator, choices: int
) -> Metrics:
    """Return the attackers' mean metrics, with intervals over the scored rows and their luck."""
    guesses = [answers.predictions for answers in copies]
    compare: Callable[[Array, Array], tuple[Array, Array]] = partial(
        intervals.value_agreement if scored.regression else intervals.class_agreement,
        rng=rng,
        draws=intervals.DRAWS // len(guesses),
    )
    summary = partial(intervals.repeated, rng=rng, choices=choices)
    fidelity, kappa = zip(*(compare(scored.answers.predictions, guess) for guess in guesses), strict=True)
    metrics = {"fidelity": summary(np.array(fidelity)), "kappa": summary(np.array(kappa))}
    if not scored.regression:
        metrics["fidelity"] = _not_negative(metrics["fidelity"])
    if scored.labels is None:
        return metrics | {"accuracy": Metric()}
    known = np.isfinite(scored.labels)
    accuracy = summary(np.array([compare(scored.labels[known], guess[known])[0] for guess in guesses]))
    return metrics | {"accuracy": accuracy if scored.regression else _not_negative(accuracy)}


def ranking_metrics(copies: Sequence[Answers], scored: EvaluationSet, rng: np.random.Generator) -> Metrics:
    """Return how well copies order the rows: Spearman's correlation with the victim, and their own AUC.

    A copy that often lands on the other side of a threshold may still rank people as well as its victim.
    Both figures are undefined for more than two classes, and the AUC also for a regressor.
    """
    victim, scores = _ranking_score(scored.answers, scored), [_ranking_score(each, scored) for each in copies]
    ranked, draws = [each for each in scores if each is not None], intervals.DRAWS // len(copies)
    metrics = {"rank_correlation": Metric(), "copy_auc": Metric()}
    if victim is not None:
        outcomes = [intervals.rank_correlation(victim, each, rng, draws) for each in ranked]
        metrics["rank_correlation"] = intervals.repeated(np.array(outcomes), rng)
    if ranked and scored.labels is not None and not scored.regression:
        known, positive = scored.labels >= 0, scored.labels == 1
        areas = [roc_estimates(each[known], positive[known], np.empty(0), rng)[0] for each in ranked]
        outcomes = [np.append(area.value, area.draws[:draws]) for area in areas]
        metrics["copy_auc"] = intervals.repeated(np.array(outcomes), rng)
    return metrics


def victim_auc(scored: EvaluationSet) -> float | None:
    """Return the AUC of a victim of two classes, on the rows that score its copies."""
    score = _ranking_score(scored.answers, scored)
    return (
        None
        if score is None or scored.labels is None or scored.regression
        else binary_auc(score, scored.labels)
    )


def _ranking_score(answers: Answers, scored: EvaluationSet) -> Array | None:
    """Return a regressor's values, or the log odds of the second of two classes."""
    if scored.regression:
        return answers.predictions
    if answers.probabilities is None or answers.probabilities.shape[1] != 2:
        return None
    first, second = np.log(answers.probabilities.clip(np.finfo(float).tiny)).T
    return np.asarray(second - first)


def constant_baseline(scored: EvaluationSet) -> Metrics:
    """Return the metrics of a copy that always gives the victim's commonest class, or its mean value."""
    fidelity = 0.0 if scored.regression else 1 - scored.minority_rows / len(scored.rows)
    return {"fidelity": Metric(value=fidelity), "kappa": Metric(value=0.0)}


def queries_to_clone(curve: Sequence[Point]) -> Metric:
    """Return the first budget that gives a clone.

    Its interval runs from the last budget that surely gives none to the first that surely gives one.
    """
    budgets = [point.x for point in curve]

    def first(kappas: Sequence[float | None]) -> int:
        return next((i for i, k in enumerate(kappas) if k is not None and k >= CLONE_KAPPA), len(curve))

    if all(point.y.value is None for point in curve):
        return Metric()
    return Metric(
        value=[*budgets, None][first([point.y.value for point in curve])],
        low=[1, *budgets][first([point.y.high for point in curve])],
        high=[*budgets, None][first([point.y.low for point in curve])],
    )


def fewest_queries(budgets: Sequence[Metric]) -> Metric:
    """Return the least of several strategies' `queries_to_clone`; null stands for never."""

    def least(figures: Iterable[float | None]) -> float | None:
        return min((figure for figure in figures if figure is not None), default=None)

    return Metric(
        value=least(b.value for b in budgets),
        low=least(b.low for b in budgets),
        high=least(b.high for b in budgets),
    )


def _not_negative(share: Metric) -> Metric:
    return share if share.low is None else share.model_copy(update={"low": max(share.low, 0.0)})
