"""What lies around each candidate: altered copies of their row, and their nearest fellow candidates.

A model that has memorised someone fits them better than it fits their surroundings. The answers there
also show how this one model happens to lean in that region, which is noise to a likelihood ratio.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.candidates.persons import Codes
from auditor.models.candidates.pool import Candidates
from auditor.models.data.features import Rows
from auditor.models.recipes.fitting import FittedModels, fitted, on_all_cores
from auditor.models.recipes.inputs import matrix_encoder
from auditor.models.recipes.recipe import new_estimator, recipe_for

STEPS = (0.08, 0.15, 0.2, 0.25)
"""How far each pair of copies moves a value: the standard deviation, as a share of its column's ranks."""
NEIGHBOURS = 32
MAX_COLUMNS = 24
"""Distances are measured on the columns that tell most about the label."""
IMPORTANCE_POWER = 0.35
ANSWER_WEIGHT = 0.7
"""Of the shadows' usual answer in a distance, against 1 for all columns. Both come from trials."""
IMPORTANCE_ROWS = 10_000
MAX_CELL = 4096
"""Neighbours are searched within cells of at most this many rows, so that the cost stays linear."""


def altered_copies(people: Candidates, pair: int) -> Rows:
    """Return two copies of all rows, one after the other, with each value moved up its column or down."""
    rng, count = people.rng("copies", pair), len(people)
    copies = np.empty((2, *people.rows.shape))
    for at, column in enumerate(people.rows.T):
        order = np.lexsort((rng.random(count), column))
        step = rng.normal(0, STEPS[pair] * count, count)
        ranks = (np.argsort(order) + np.array([step, -step])).round().clip(0, count - 1).astype(int)
        copies[:, :, at] = column[order][ranks]
    return copies.reshape(2 * count, -1)


def nearest_candidates(shadows: FittedModels) -> Codes:
    """Return each candidate's nearest others, nearest first, by the features that matter and the answers."""
    people = shadows.people
    usual = np.log(shadows.answers + 1e-3).mean(axis=0) if people.classes else shadows.answers.mean(axis=0)
    usual = usual - usual.mean(axis=1, keepdims=True) if people.classes else usual
    places = np.column_stack([_unit(_weighted_ranks(people)), ANSWER_WEIGHT * _unit(usual)]).astype(
        np.float32
    )
    cells = list(_cells(places, np.arange(len(people))))
    nearest = np.empty((len(people), NEIGHBOURS), np.intp)
    for cell, found in zip(cells, on_all_cores(lambda cell: _nearest(places[cell]), cells), strict=True):
        nearest[cell] = cell[found]
    return nearest


def _weighted_ranks(people: Candidates) -> NDArray[Any]:
    from scipy.stats import rankdata

    matrix, recipe = matrix_encoder(people)(people.rows), recipe_for("lightgbm.LGBM", False)
    # Class indices serve as numbers here, since any column that tells classes apart then gains.
    trees = new_estimator(recipe.with_params(n_estimators=40, importance_type="gain"), people.seed)
    fitted(trees, matrix[:IMPORTANCE_ROWS], people.labels[:IMPORTANCE_ROWS], 0)
    gains = trees.feature_importances_ + 1e-12
    chosen = np.argsort(-gains, kind="stable")[:MAX_COLUMNS]
    ranks = rankdata(matrix[:, chosen], axis=0)
    return np.asarray(ranks / (ranks.std(axis=0) + 1) * gains[chosen] ** IMPORTANCE_POWER)


def _unit(columns: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((columns - columns.mean(axis=0)) / (np.sqrt(columns.var(axis=0).sum()) or 1))


def _cells(places: NDArray[np.float32], rows: Codes) -> Iterator[Codes]:
    """Halve the rows along their widest column until each part is small, as a k-d tree does."""
    if len(rows) <= MAX_CELL:
        yield rows
        return
    order = np.argsort(places[rows, places[rows].var(axis=0).argmax()], kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _cells(places, half)


def _nearest(places: NDArray[np.float32]) -> Codes:
    distances = (places**2).sum(axis=1) - 2 * places @ places.T
    np.fill_diagonal(distances, np.inf)
    near = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(axis=1, kind="stable"), 1)
