"""For each family of model, recipes that run from lightly to heavily regularised.

Shrinking every weight hides little from shadow models, since it shrinks one person's effect and the noise
around it alike. What hides people is fitting fewer things. So most ladders raise the significance, as a
chi-squared statistic, that a split or a coefficient must reach. The steps were chosen on public and
synthetic tables as those that kept the most AUC for their leak.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from auditor.models.recipes.recipe import Param, Recipe

Params = dict[str, Param]


@dataclass(frozen=True)
class Scale:
    """What the parameters are scaled by."""

    rows: int
    classes: int
    """0 for a regressor."""
    noise: float
    """The variance that chance gives one label: p(1 - p) for classes, the residual variance for values."""


class BoostingStep(NamedTuple):
    """`bins` limits the thresholds that a feature can be split at."""

    depth: int
    rounds: int
    rate: float
    chi_squared: float
    bins: int = 255


class ForestStep(NamedTuple):
    """Each tree sees a `sample` of the rows, and a `leaf` needs this share of that sample."""

    trees: int
    sample: float
    leaf: float
    chi_squared: float


BOOSTING = (
    [(5, 150, 0.1, 3), (4, 100, 0.15, 7), (3, 100, 0.2, 12), (2, 80, 0.2, 20)],
    [
        (2, 100, 0.2, 7, 16),
        (1, 100, 0.3, 7, 16),
        (1, 80, 0.3, 10, 8),
        (1, 60, 0.3, 20, 8),
        (1, 30, 0.3, 45, 8),
    ],
)
FORESTS = (
    [(100, 0.5, 0.001, 4), (60, 0.25, 0.002, 6), (40, 0.12, 0.004, 6), (30, 0.08, 0.006, 10)],
    [(50, 0.1, 0.03, 2), (30, 0.1, 0.05, 3), (20, 0.1, 0.08, 4), (15, 0.05, 0.1, 4), (10, 0.03, 0.15, 4)],
)
"""Each has one ladder that keeps fine detail, and a coarse one for rare classes and few rows."""
TREES = ((0.001, 8), (0.002, 14), (0.005, 20), (0.01, 35), (0.03, 60), (0.1, 100))
"""The share of the rows that a leaf needs, and chi-squared."""
LASSO = (0.1, 1, 3, 6, 12, 30)
"""Chi-squared for one coefficient."""
NETWORKS = ((0.0002, 30), (0.002, 20), (0.005, 10), (0.015, 10), (0.05, 5))
"""The L2 penalty beside the mean loss, and epochs."""

SUBSAMPLE = 0.5
"""Each boosted tree sees half the rows, so that nobody can solve its leaves for the members."""
BOOSTED_LEAF = 0.002
"""The share of the rows, or of their Hessians, that a boosted leaf needs."""
FOREST_FEATURES = 0.4
"""Few splits are left, so each must choose among more features than the usual square root."""
BATCHES, MAX_BATCH = 20, 200
"""A network needs this many steps an epoch to learn a small table. 200 rows is scikit-learn's default."""
MIN_SAMPLE, MIN_LEAF = 30, 3
"""Rows for one tree and for one leaf, however small the table."""


def ladders(base: Recipe, scale: Scale) -> list[list[Recipe]]:
    """Return the ladders of the recipe's family. One that keeps training rows, such as an SVM, has none."""
    steps: list[list[Params]] = []
    match base.family:
        case "lightgbm" | "xgboost" | "boosting" | "hist_boosting":
            steps = [[_boosting(base, BoostingStep(*step), scale) for step in own] for own in BOOSTING]
        case "forest":
            steps = [[_forest(ForestStep(*step), scale) for step in own] for own in FORESTS]
        case "tree":
            steps = [[_pruning(scale.rows, leaf, chi_squared, scale) for leaf, chi_squared in TREES]]
        case "network":
            steps = [[_network(penalty, epochs, scale) for penalty, epochs in NETWORKS]]
        case "linear":
            base = base if scale.classes else Recipe(estimator="sklearn.linear_model.Lasso")
            steps = [[_lasso(chi_squared, scale) for chi_squared in LASSO]]
    return [[base.with_params(**step) for step in own] for own in steps]


def _boosting(base: Recipe, step: BoostingStep, scale: Scale) -> Params:
    params: Params = {"max_depth": step.depth, "learning_rate": step.rate}
    sampled, classes = scale.rows * SUBSAMPLE, scale.classes
    leaf = max(round(BOOSTED_LEAF * sampled), MIN_LEAF)
    if base.family == "hist_boosting":  # it cannot demand a gain, so it stops sooner
        rounds = round(step.rounds * min(3 / step.chi_squared, 1))
        return params | {
            "max_iter": rounds,
            "max_bins": step.bins,
            "min_samples_leaf": 2 * leaf,
            "early_stopping": False,
        }
    params |= {"n_estimators": step.rounds, "subsample": SUBSAMPLE}
    if base.family == "boosting":  # it has no bins, so larger leaves stand in for fewer thresholds
        share = max(BOOSTED_LEAF, 1 / step.bins / 2)
        return params | _pruning(sampled, share, step.chi_squared, scale, gini=False)
    # Under the log loss the gain is already chi-squared, and a row's Hessian is p(1 - p).
    gain, hessian = (step.chi_squared, scale.noise) if classes else (step.chi_squared * scale.noise, 1)
    params |= {"max_bin": step.bins, "min_child_weight": _round(leaf * hessian), "reg_lambda": 1}
    if base.family == "xgboost":
        return params | {"gamma": _round(gain)}
    return params | {"min_split_gain": _round(gain), "min_child_samples": leaf, "subsample_freq": 1}


def _forest(step: ForestStep, scale: Scale) -> Params:
    sample = min(max(step.sample, _round(MIN_SAMPLE / scale.rows)), 1.0)
    params: Params = {"n_estimators": step.trees, "max_features": FOREST_FEATURES, "bootstrap": True}
    return (
        params | {"max_samples": sample} | _pruning(scale.rows * sample, step.leaf, step.chi_squared, scale)
    )


def _pruning(rows: float, leaf: float, chi_squared: float, scale: Scale, *, gini: bool = True) -> Params:
    """Put a split's significance in scikit-learn's terms: impurity falls by chi_squared * noise / rows."""
    noise = scale.noise * (scale.classes if gini and scale.classes else 1)  # Gini sums over the classes
    return {
        "min_samples_leaf": max(round(leaf * rows), MIN_LEAF),
        "min_impurity_decrease": _round(chi_squared * noise / rows),
    }


def _network(penalty: float, epochs: int, scale: Scale) -> Params:
    batch = min(max(scale.rows // BATCHES, 2), MAX_BATCH)  # scikit-learn divides `alpha` by it
    return {
        "alpha": _round(penalty * batch),
        "batch_size": batch,
        "max_iter": epochs,
        "learning_rate_init": 0.01,
    }


def _lasso(chi_squared: float, scale: Scale) -> Params:
    """Return the L1 penalty at which a standardised feature needs this significance to get a weight."""
    penalty = math.sqrt(chi_squared * scale.noise * scale.rows)
    if not scale.classes:
        return {"alpha": _round(penalty / scale.rows)}
    return {"C": _round(1 / penalty), "l1_ratio": 1, "solver": "liblinear" if scale.classes == 2 else "saga"}


def _round(value: float) -> float:
    """Keep two digits, for a parameter that a person will read and type."""
    return float(f"{value:.2g}")
