"""How closely substitutes follow the victim. No strategy sees anything that is here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.core.measurements import Metric, Metrics, Point
from auditor.models.attacks.extraction.strategy import Array, Substitute
from auditor.models.data.features import Rows
from auditor.stats import intervals

CLONE_KAPPA = 0.9


@dataclass(frozen=True)
class Exam:
    """The rows that substitutes are scored on."""

    rows: Rows
    victim: Array
    """The victim's own predictions."""
    labels: Array | None
    regression: bool

    @property
    def informative(self) -> int:
        """Rows on which the victim does not give its commonest answer."""
        return len(self.victim) - int(np.unique(self.victim, return_counts=True)[1].max(initial=0))


def score(substitutes: Sequence[Substitute], exam: Exam, rng: np.random.Generator, choices: int) -> Metrics:
    """The attackers' mean, with an interval over both the scored rows and the attackers' luck."""
    guesses = [substitute(exam.rows) for substitute in substitutes]
    compare: Callable[[Array, Array], tuple[Array, Array]] = partial(
        intervals.value_agreement if exam.regression else intervals.class_agreement,
        rng=rng,
        draws=intervals.DRAWS // len(guesses),
    )
    summary = partial(intervals.repeated, rng=rng, choices=choices)
    fidelity, kappa = zip(*(compare(exam.victim, guess) for guess in guesses), strict=True)
    metrics = {"fidelity": summary(np.array(fidelity)), "kappa": summary(np.array(kappa))}
    if not exam.regression:
        metrics["fidelity"] = _not_negative(metrics["fidelity"])
    if exam.labels is None:
        return metrics | {"accuracy": Metric()}
    known = np.isfinite(exam.labels)
    accuracy = summary(np.array([compare(exam.labels[known], guess[known])[0] for guess in guesses]))
    return metrics | {"accuracy": accuracy if exam.regression else _not_negative(accuracy)}


def baseline(exam: Exam) -> Metrics:
    """Always the victim's commonest class, or its mean value."""
    fidelity = 0.0 if exam.regression else 1 - exam.informative / len(exam.rows)
    return {"fidelity": Metric(value=fidelity), "kappa": Metric(value=0.0)}


def queries_to_clone(curve: Sequence[Point]) -> Metric:
    """The first budget that gives a clone, between the last that surely does not and the first that does."""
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


def soonest(budgets: Sequence[Metric]) -> Metric:
    """The least of several strategies' `queries_to_clone`; null stands for never."""

    def least(figures: Iterable[float | None]) -> float | None:
        return min((figure for figure in figures if figure is not None), default=None)

    return Metric(
        value=least(b.value for b in budgets),
        low=least(b.low for b in budgets),
        high=least(b.high for b in budgets),
    )


def _not_negative(share: Metric) -> Metric:
    return share if share.low is None else share.model_copy(update={"low": max(share.low, 0.0)})
