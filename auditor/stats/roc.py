"""How well a score tells two groups apart, with intervals."""

import numpy as np

from auditor.core.measurements import Metric
from auditor.stats.intervals import DRAWS, Floats, interval

BINS = 400


def roc_metrics(
    positives: Floats,
    negatives: Floats,
    rates: Floats,
    rng: np.random.Generator,
    *,
    choices: int = 1,
    spread: float = 1,
) -> tuple[Metric, list[Metric]]:
    """Return the AUC, and the true-positive rate at each false-positive rate; `spread` widens both."""
    _, level, ties = np.unique(
        -np.concatenate([positives, negatives]), return_inverse=True, return_counts=True
    )
    auc, hit_rates = _roc(_counts(level, len(positives)), rates)
    binned = _counts(((ties.cumsum() - ties) * BINS // len(level))[level], len(positives))
    binned[:, [0, -1]] += 0.5  # or a perfect separation of few rows would seem certain
    auc_draws, hit_draws = _roc(rng.standard_gamma(binned, (DRAWS // 2, *binned.shape)), rates)

    def metric(value: Floats, draws: Floats) -> Metric:
        return interval(value, (value + spread * (draws - draws.mean())).clip(0, 1), choices=choices)

    return metric(auc, auc_draws), [
        metric(value, draws) for value, draws in zip(hit_rates, hit_draws, strict=True)
    ]


def _counts(level: np.typing.NDArray[np.intp], positives: int) -> Floats:
    groups = level[:positives], level[positives:]
    return np.array([np.bincount(group, minlength=level.max() + 1) for group in groups], float)


def _roc(counts: Floats, rates: Floats) -> tuple[Floats, list[Floats]]:
    """Return the AUC and hit rates from counts that run from the highest score down."""
    hits, alarms = np.moveaxis(counts / counts.sum(axis=-1, keepdims=True), -2, 0)
    before = alarms.cumsum(axis=-1) - alarms
    auc = (hits * (1 - before - alarms / 2)).sum(axis=-1)
    return auc, [
        (hits * ((rate - before) / np.maximum(alarms, 1e-12)).clip(0, 1)).sum(axis=-1) for rate in rates
    ]
