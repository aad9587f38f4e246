"""Fit a recipe on a model's own features, with what its estimator needs before and after."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.recipes.recipe import Recipe, new_estimator
from auditor.stats.intervals import Floats

Features = NDArray[np.float32]

SEED = 0
"""Fixed, so that `harden` writes the very model that an audit with any seed recommended."""
KEPT_SHARE = 0.8
"""A class that is answered less often than this, beside the original, has its odds raised."""


@dataclass(frozen=True)
class Refit:
    """A fitted estimator. It answers `estimator((features - center) / scale) @ mapping + offset`."""

    estimator: Any
    center: Features
    scale: Features
    mapping: Floats
    """For a classifier, a line for each class that it saw and a column for each of the model's, with the
    factor on that class's odds; the result is normalised. For a regressor, the label's scale."""
    offset: float | None
    """The centre of a regressor's label. None for a classifier."""

    def predict(self, features: Features) -> Floats:
        """Return a column of probabilities for each of the model's classes, or one of values."""
        inputs = (features - self.center) / self.scale
        with warnings.catch_warnings(action="ignore"):  # LightGBM warns of column names that it made up
            if self.offset is not None:
                return np.asarray(self.estimator.predict(inputs)[:, None] @ self.mapping + self.offset)
            weighted = self.estimator.predict_proba(inputs) @ self.mapping
        return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))


def new_refit(recipe: Recipe, features: Features, labels: Floats, classes: int) -> Refit:
    """Fit the recipe. `labels` are class indices, or a regressor's values if `classes` is 0."""
    center, scale = np.zeros_like(features[0]), np.ones_like(features[0])
    if recipe.family in ("linear", "network"):  # their penalty presumes inputs of like size
        measured = ~np.isin(features, (0, 1)).all(axis=0) & (features.std(axis=0) > 0)
        center[measured], scale[measured] = (
            features[:, measured].mean(axis=0),
            features[:, measured].std(axis=0),
        )
    offset: float | None = None
    targets: NDArray[Any]
    if classes:
        seen, targets = np.unique(labels.astype(int), return_inverse=True)
        mapping = np.eye(classes)[seen]
    else:
        offset, spread = (labels.mean(), labels.std() or 1) if recipe.family == "network" else (0, 1)
        targets, mapping = (labels - offset) / spread, np.array([[float(spread)]])
    with warnings.catch_warnings(action="ignore"):  # a network is stopped before it converges, on purpose
        estimator = new_estimator(recipe, SEED).fit((features - center) / scale, targets)
    return Refit(estimator, center, scale, mapping, offset)


def with_decisions_kept(
    refit: Refit, features: Features, decisions: NDArray[np.generic], threshold: float
) -> Refit:
    """Raise the odds of each class that the refit answers far less often than the original's `decisions`.

    Regularising pulls scores towards the common class, and the original may have been trained with class
    weights. Either way a rare class would all but vanish from the answers. No label is used.
    """
    classes = refit.mapping.shape[1]
    bars = np.array([1 - threshold, threshold]) if classes == 2 else np.ones(classes)
    for own in np.flatnonzero(refit.mapping.any(axis=0)):
        scores = np.log(refit.predict(features).clip(1e-12) / bars)
        shortfall = np.delete(scores, own, axis=1).max(axis=1) - scores[:, own]
        share = float(np.mean(decisions == own))
        if np.mean(shortfall < 0) < KEPT_SHARE * share:
            factor = float(f"{np.exp(np.quantile(shortfall, share)):.3g}")
            refit = replace(refit, mapping=refit.mapping * np.where(np.arange(classes) == own, factor, 1))
    return refit
