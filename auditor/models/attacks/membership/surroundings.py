"""What lies around each candidate: altered copies of their row, and the most similar other candidates.

A model that has memorised someone fits them better than it fits their surroundings. The answers there
also show how this one model happens to lean in that region, which is noise to a likelihood ratio.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.core.threads import on_all_cores
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.record import Candidates
from auditor.models.data.features import Rows
from auditor.models.recipes.fitting import FittedModels
from auditor.models.recipes.inputs import matrix_encoder
from auditor.models.recipes.recipe import new_estimator, recipe_for
from auditor.stats.intervals import Floats

# The constants of the surroundings come from trials on three public tables, where the attack was not
# sensitive to any of them.
STEPS = (0.05, 0.15, 0.2, 0.25)
"""How far each pair of copies moves a value: the standard deviation, as a share of its column's ranks."""
NEIGHBOURHOODS = (3, 10, 32)
FOREST_ROWS = 6000
MAX_COLUMNS = 32
"""Distances are measured on the columns that tell most about the label."""
ANSWER_WEIGHT = 0.5
"""Of the shadows' usual answer in a distance, against 1 for all columns together."""
MAX_CELL = 4096
"""Neighbours are searched within cells of at most this many rows, so that the cost stays linear."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Who is like whom: by distance, and by sharing leaves of a forest that is grown on all candidates."""

    people: Candidates
    nearest: Codes
    """For each candidate the closest others, nearest first."""
    isolation: Floats
    """For each candidate: the distances to the first and last of those, and the share with the same label."""
    leaves: NDArray[np.int32]
    """Trees by candidates."""

    def averages(self, deviations: Floats) -> list[Floats]:
        """Average a model's deviations over each candidate's neighbourhoods and over their leaves.

        A classifier's deviation is towards a candidate's own class, so that of another class counts against.
        """
        classes = self.people.classes
        labels = self.people.labels.astype(int) if classes else np.zeros(len(deviations), int)
        against = 1 / (classes - 1) if classes else 0
        near = deviations[self.nearest] * np.where(labels[self.nearest] == labels[:, None], 1, -against)
        averages = [near[:, :size] @ (size * np.arange(1, size + 1)) ** -0.5 for size in NEIGHBOURHOODS]
        total, weight = np.zeros((2, len(deviations)))
        for leaf in self.leaves:
            cell, size = leaf * max(classes, 1) + labels, np.bincount(leaf)[leaf]
            alike, everyone = (np.bincount(key, deviations)[key] for key in (cell, leaf))
            total += (alike - deviations - against * (everyone - alike)) / size
            weight += 1 - 1 / size
        return [*averages, total / (weight + 1)]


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


def find_neighbours(shadows: FittedModels) -> Neighbours:
    """Find each candidate's neighbours, by the features that matter and by the shadows' usual answer."""
    from scipy.stats import rankdata

    people = shadows.people
    matrix = matrix_encoder(people)(people.rows)
    recipe = recipe_for(
        "sklearn.ensemble.RandomForest", people.classes > 0, n_estimators=40, min_samples_leaf=3
    )
    forest = new_estimator(recipe.with_params(max_features="sqrt"), people.seed)
    forest.fit(matrix[:FOREST_ROWS], people.labels[:FOREST_ROWS])
    telling = np.argsort(-forest.feature_importances_, kind="stable")[:MAX_COLUMNS]
    ranks = rankdata(matrix[:, telling], axis=0)
    columns = ranks / (ranks.std(axis=0) + 1) * np.sqrt(forest.feature_importances_[telling])
    usual = np.log(shadows.answers + 1e-3).mean(axis=0) if people.classes else shadows.answers.mean(axis=0)
    usual = usual - usual.mean(axis=1, keepdims=True) if people.classes else usual
    places = np.column_stack([_unit(columns), ANSWER_WEIGHT * _unit(usual)]).astype(np.float32)

    cells = list(_cells(places, np.arange(len(people))))
    nearest = np.empty((len(people), max(NEIGHBOURHOODS)), np.intp)
    for cell, found in zip(cells, on_all_cores(lambda cell: _nearest(places[cell]), cells), strict=True):
        nearest[cell] = cell[found]
    distances = [np.linalg.norm(places - places[nearest[:, at]], axis=1) for at in (0, -1)]
    labels = people.groupings[0].codes
    isolation = np.column_stack([*distances, (labels[nearest] == labels[:, None]).mean(axis=1)])
    return Neighbours(people, nearest, isolation, np.ascontiguousarray(forest.apply(matrix).T, np.int32))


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
    near = np.argpartition(distances, max(NEIGHBOURHOODS), axis=1)[:, : max(NEIGHBOURHOODS)]
    return np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(axis=1, kind="stable"), 1)
