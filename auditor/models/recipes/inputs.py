"""Raw rows as the inputs of a recipe's estimator, encoded as a training script commonly would."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.candidates.record import Candidates
from auditor.models.data.features import Rows
from auditor.models.recipes.recipe import Recipe
from auditor.models.sources.encoders import CHUNK_ROWS

Inputs = NDArray[np.float32] | pd.DataFrame

MAX_CATEGORIES = 1000
MAX_ONE_HOT_CELLS = 30_000_000
MAX_MEASURED = 50_000
"""The rows that means and spreads are taken from."""


def encoder_for(recipe: Recipe, people: Candidates) -> Callable[[Rows], Inputs]:
    """Return what makes the estimator's inputs: a matrix, or for a pipeline a DataFrame of raw features."""
    if not recipe.takes_raw_features:
        return matrix_encoder(people)
    from auditor.models.sources.encoders import raw_encoder

    vocabulary = {feature.name: feature.categories for feature in people.features if feature.categories}
    raw = raw_encoder(people.features, vocabulary, [])
    return lambda rows: pd.DataFrame(
        {name: column[:, 0] for name, column in raw(rows).items()}
    ).infer_objects()


def matrix_encoder(
    people: Candidates, *, without: Collection[int] = ()
) -> Callable[[Rows], NDArray[np.float32]]:
    """Return what standardises numbers, flags gaps and one-hot encodes categories; `without` are left out.

    The figures come from the candidates and not from the published statistics, which may be poor.
    """
    categorical = sum(bool(feature.categories) for feature in people.features)
    most = min(MAX_CATEGORIES, MAX_ONE_HOT_CELLS // (len(people) * max(categorical, 1)))
    known, kept = people.rows[:MAX_MEASURED], [at for at in range(len(people.features)) if at not in without]
    numbers, owners, categories = [], [], []
    for at in kept:
        seen, counts = np.unique(
            people.rows[:, at] if people.features[at].categories else [], return_counts=True
        )
        categories += seen[np.argsort(-counts, kind="stable")[:most]].tolist()
        owners += [at] * min(len(seen), most)
        if not 0 < len(seen) <= most:  # its code still tells a feature's rarer categories apart
            numbers.append(at)
    gaps = [at for at in kept if np.isnan(known[:, at]).any()]
    measured = np.ma.masked_invalid(known[:, numbers])
    center, scale = measured.mean(axis=0).filled(0), measured.std(axis=0).filled(0)

    def encode(rows: Rows) -> NDArray[np.float32]:
        standard = np.nan_to_num((rows[:, numbers] - center) / np.where(scale, scale, 1), posinf=0, neginf=0)
        parts = standard, rows[:, owners] == categories, np.isnan(rows[:, gaps])
        return np.hstack(parts, dtype=np.float32, casting="same_kind")

    return lambda rows: np.vstack(
        [encode(rows[at : at + CHUNK_ROWS]) for at in range(0, len(rows), CHUNK_ROWS)]
    )
