"""Finding the features that a model takes only as whole numbers, where it does not declare its inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from auditor.models.data.features import Feature, Statistics
from auditor.models.loading.connection import Connection, safe_rows, settle_request
from auditor.models.sources.protocol import RowsRefused
from auditor.tables.sheets import Sheet


def with_whole_numbers(
    connection: Connection, statistics: Statistics, tables: Sequence[Sheet], evidence: Sequence[Sheet]
) -> Statistics | None:
    """Return the statistics with those features marked, or None if whole numbers are refused as well.

    All features that look whole are sent as integers, and then each in turn with a fraction. `tables` name
    the categories, as for any query. `evidence` only shows which columns are whole, and none of it is sent.
    """
    whole = {feature.name for feature in statistics.features if _looks_whole(feature, evidence)}
    features = _marked(statistics.features, whole)
    usual = safe_rows(features, 1, np.random.default_rng(0))

    def takes(names: Collection[str], row: np.ndarray) -> bool:
        predictor = connection.predictor(None, _marked(features, names), tables)
        try:
            connection.source.send(predictor.encoder(row))
        except RowsRefused:
            return False
        return True

    try:
        settle_request(connection, connection.predictor(None, features, tables), features)
    except RowsRefused:
        return None
    if not takes(whole, usual):
        return None
    for column, feature in enumerate(features):
        if feature.integer:
            trial = usual.copy()
            trial[0, column] += -0.5 if feature.max is not None and usual[0, column] >= feature.max else 0.5
            if takes(whole - {feature.name}, trial):
                whole.remove(feature.name)
    by_class = {group: _marked(own, whole) for group, own in statistics.by_class.items()}
    return replace(statistics, features=_marked(features, whole), by_class=by_class)


def _looks_whole(feature: Feature, sheets: Sequence[Sheet]) -> bool:
    """Judge by the real rows, or else by the published bounds."""
    if feature.categories:
        return False
    columns = [sheet.numbers(feature.name) for sheet in sheets if sheet.has(feature.name)]
    values = np.concatenate(columns) if columns else np.array([feature.min, feature.max], float)
    return not (values % 1 > 0).any()


def _marked(features: Sequence[Feature], whole: Collection[str]) -> tuple[Feature, ...]:
    return tuple(replace(feature, integer=feature.name in whole) for feature in features)
