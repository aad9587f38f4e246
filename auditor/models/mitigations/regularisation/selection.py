"""Rank recipes by quality and leak, on the training rows alone. The holdout is kept to certify the choice.

Each recipe is fitted on both halves of the people. Every row then has an answer from a model that saw it and
one from a model that did not. The second gives the quality. The share of rows that the first fits better is
the AUC of a membership attacker who knows both answers, which is what shadow models estimate.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import isotonic_regression

from auditor.core.threads import on_all_cores
from auditor.models.mitigations.costs import auc, r_squared
from auditor.models.mitigations.regularisation.fitting import SEED, Features, new_refit
from auditor.models.mitigations.regularisation.ladders import Scale, ladders
from auditor.models.recipes.recipe import Recipe, recipe_for
from auditor.stats.intervals import Floats

MIN_GROUP = 100
"""Smaller classes are pooled, as their share would be mostly noise."""
WANTED_COMPARISONS = 2500
"""For the smallest group, whose leak is then known to about 0.01. Small tables are split repeatedly."""
MAX_SPLITS = 6
MAX_FITTED_ROWS = 30_000
"""For one recipe, over all splits. It bounds the time, and never cuts the first split short."""
MIN_NOISE = 0.001
"""Of a regressor's variance. A penalty of 0 would not regularise."""
LABEL_BANDS = (0.1, 0.9)
"""A regressor's groups: the lowest tenth of the labels, the highest, and the rest."""


@dataclass(frozen=True)
class TrainingSet:
    """The training rows as the predictor gets them."""

    features: Features
    labels: Floats
    persons: NDArray[np.int64]
    classes: int
    """0 for a regressor."""


@dataclass(frozen=True)
class Rung:
    """A recipe with its estimated merits."""

    recipe: Recipe
    quality: float
    """The AUC or R² on rows that were left out."""
    auc: float
    worst_group_auc: float
    """Those of a membership attacker."""


def rank(base: Recipe, data: TrainingSet) -> list[Rung]:
    """Estimate the merits of each regularised form of an estimator."""
    groups = label_groups(data)
    wanted = math.ceil(WANTED_COMPARISONS / np.bincount(groups).min())
    splits = max(min(wanted, MAX_SPLITS, MAX_FITTED_ROWS // len(groups)), 1)
    halves = [_halves(data, np.random.default_rng([SEED, split])) for split in range(splits)]

    def estimate(recipe: Recipe) -> Floats:
        return np.asarray(np.mean([_estimate(recipe, data, first, groups) for first in halves], axis=0))

    if data.classes:
        shares = np.bincount(data.labels.astype(int), minlength=data.classes) / len(groups)
        noise = float((shares * (1 - shares)).mean())
    else:  # what boosted trees, with their defaults, leave unexplained
        explained = _estimate(recipe_for("lightgbm.LGBM", False), data, halves[0], groups)[0]
        noise = float(data.labels.var() or 1) * float(np.clip(1 - explained, MIN_NOISE, 1))
    whole, half = (
        ladders(base, Scale(rows, data.classes, noise)) for rows in (len(groups), len(groups) // 2)
    )
    rungs = []
    for recipes, for_halves in zip(whole, half, strict=True):
        qualities, *by_group = np.transpose(on_all_cores(estimate, for_halves))
        # The leak can only fall along a ladder, and imposing that averages much of the noise away.
        leaks = np.array([isotonic_regression(own, increasing=False) for own in by_group])
        figures = np.column_stack([qualities, np.average(leaks, 0, np.bincount(groups)), leaks.max(axis=0)])
        rungs += [Rung(recipe, *own) for recipe, own in zip(recipes, figures.tolist(), strict=True)]
    return rungs


def _estimate(
    recipe: Recipe, data: TrainingSet, first: NDArray[np.bool_], groups: NDArray[np.intp]
) -> Floats:
    """Return the quality, and then for each group the share of rows that are fitted better when seen."""
    one, other = (
        new_refit(recipe, data.features[half], data.labels[half], data.classes).predict(data.features)
        for half in (first, ~first)
    )
    seen, unseen = np.where(first[:, None], one, other), np.where(first[:, None], other, one)
    if data.classes:
        labels = data.labels.astype(np.int64)
        quality, gain = auc(unseen, labels), (seen - unseen)[np.arange(len(labels)), labels]
    else:
        quality = r_squared(unseen[:, 0], data.labels)
        gain = abs(unseen[:, 0] - data.labels) - abs(seen[:, 0] - data.labels)
    return np.append(quality.value, np.bincount(groups, (np.sign(gain) + 1) / 2) / np.bincount(groups))


def label_groups(data: TrainingSet) -> NDArray[np.intp]:
    """Return each row's class or band of the label, numbered from 0, with the small ones pooled."""
    labels = data.labels
    groups = labels.astype(np.intp) if data.classes else np.digitize(labels, np.quantile(labels, LABEL_BANDS))
    return np.unique(np.where(np.bincount(groups)[groups] < MIN_GROUP, -1, groups), return_inverse=True)[1]


def _halves(data: TrainingSet, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return which rows are in the first half. People stay whole, and each class is split evenly."""
    _, first_rows, person = np.unique(data.persons, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first_rows)), data.labels[first_rows] * bool(data.classes)))
    return np.asarray(np.argsort(order)[person] % 2 == 0)
