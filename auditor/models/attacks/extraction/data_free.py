"""The TEMPEST paper's baseline: the same network without statistics, every feature uniform in 0 to 1."""

from collections.abc import Sequence

import numpy as np

from auditor.models.attacks.extraction.strategy import Copies
from auditor.models.attacks.extraction.tempest import tempest
from auditor.models.data.encoding import without_figures
from auditor.models.data.features import Statistics
from auditor.models.oracle import Oracle


def data_free(
    oracles: Sequence[Oracle], statistics: Statistics, budgets: Sequence[int], rng: np.random.Generator
) -> Copies:
    """Return the copies that TEMPEST makes from the features' names and categories alone."""
    unknown = Statistics(tuple(map(without_figures, statistics.features)))
    return tempest(oracles, unknown, budgets, rng, normalisations=("minmax",))
