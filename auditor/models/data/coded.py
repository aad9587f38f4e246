"""Make categories of features that the statistics call numbers and a model's graph treats as codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from auditor.models.data.features import Feature, Statistics
from auditor.tables.sheets import Sheet

MAX_CODES = 1000
"""A feature with more values stays a number. It is an id, or it is wired to the wrong column."""
TILTS = np.linspace(-30, 30, 1201)
"""The slopes of a share's logarithm, across the range of codes, among which the published mean picks."""


def with_coded_categories(
    statistics: Statistics, codes: Mapping[str, Sequence[int]], sheets: Sequence[Sheet]
) -> Statistics:
    """Return the statistics with each coded feature as a category.

    Its codes are those of the graph and of the real rows, which any client of the API would know. Their
    shares are the most even ones that give the published mean.
    """
    values = {
        feature.name: found
        for feature in statistics.features
        if feature.name in codes and not feature.categories
        if 1 < len(found := _all_codes(feature, codes[feature.name], sheets)) <= MAX_CODES
    }

    def converted(features: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(_as_category(f, values[f.name]) if f.name in values else f for f in features)

    by_class = {name: converted(features) for name, features in statistics.by_class.items()}
    return replace(statistics, features=converted(statistics.features), by_class=by_class)


def _all_codes(feature: Feature, listed: Sequence[int], sheets: Sequence[Sheet]) -> list[int]:
    real = [sheet.numbers(feature.name) for sheet in sheets if sheet.has(feature.name)]
    # Splits list only some codes. Without real rows, the published bounds are the only others known.
    others = np.concatenate(real) if real else np.array([feature.min, feature.max], float)
    others = np.unique(others[np.isfinite(others)])
    if (others % 1).any():
        return []
    return sorted({*listed, *map(int, others if real or len(listed) < 2 else ())})


def _as_category(feature: Feature, codes: Sequence[int]) -> Feature:
    values = np.array(codes, float)
    shares = np.exp(TILTS[:, None] * (values - values[0]) / np.ptp(values))
    shares /= shares.sum(axis=1, keepdims=True)
    best = np.abs(shares @ values - (values.mean() if feature.mean is None else feature.mean)).argmin()
    return Feature(feature.name, categories=tuple(map(str, codes)), shares=tuple(shares[best].tolist()))
