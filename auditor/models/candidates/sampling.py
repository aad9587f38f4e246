"""Sampling people so that small groups keep enough of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor.models.candidates.persons import Codes
from auditor.stats.intervals import Floats

MAX_ROWS_OF_A_PERSON = 20
"""Where rows are short, more people tell more than further rows of a busy person."""


def sample_by_group(
    persons: Codes, groupings: Sequence[Codes], limit: int, rng: np.random.Generator
) -> Floats:
    """Choose up to `limit` rows; return how many people each row's person stands for, or 0 if left out.

    This is priority sampling (Duffield, Lund and Thorup, 2007). About half of the sample is spread evenly
    over the people, and half evenly over the groups.
    """
    if len(persons) <= limit:
        return np.ones(len(persons))
    persons = np.unique(persons, return_inverse=True)[1]
    kept = pd.Series(persons).groupby(persons).cumcount().to_numpy() < MAX_ROWS_OF_A_PERSON
    rarity = np.zeros(persons.max() + 1)
    for codes in groupings:
        _, group, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        np.maximum.at(rarity, persons, len(codes) / (len(sizes) * sizes[group]))
    importance = 1 + rarity
    priority = importance / rng.random(len(importance))
    order = np.argsort(-priority)
    count = np.searchsorted(np.bincount(persons[kept])[order].cumsum(), limit, side="right")
    threshold = priority[order[count]] if count < len(order) else 0
    weights = np.where(priority > threshold, np.maximum(threshold / importance, 1), 0)
    return np.asarray(weights[persons] * kept)
