"""The made-up rows with which loading and the input checks probe a model."""

from collections.abc import Sequence

import numpy as np

from auditor.models.data.features import Feature, Rows
from auditor.models.data.rows import plausible_rows

PROBE_ROWS = 2000
"""Enough to know each class's share within about two points."""


def probe_rows(features: Sequence[Feature], limit: int) -> Rows:
    """Return up to `limit` draws from the statistics: always the same, as loading must not depend on luck."""
    return plausible_rows(features, PROBE_ROWS, np.random.default_rng(0))[:limit]
