"""Find tables that hold some of the raw features, in any order and beside any other columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.attacks.stored_data.blobs import runs_of
from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.attacks.stored_data.matching import (
    SAMPLE_ROWS,
    Mask,
    exact_matches,
    new_index,
    new_sketch,
)
from auditor.models.data.features import Rows

PROBED_ROWS = 16
MIN_PROBED_VALUES = 5
"""A column with fewer distinct values among its probed rows would fit too many features."""
MIN_SHARE_KNOWN = 0.75
"""A column is a feature if this share of its probed values occur in that feature, in single precision."""
MAX_TABLE_WIDTH = 2000


def find_stored_columns(tables: Sequence[Constant], rows: Rows, training: int) -> dict[Constant, Mask]:
    """Return the tables that hold two or more features of real rows, each with a mask of those rows.

    The first `training` rows are training rows, and the rest are holdout rows.
    """
    with np.errstate(over="ignore"):
        known = [np.unique(column.astype(np.float32)) for column in rows.T] if tables else []
    tables = [part for table in tables for part in (_runs(table, known) if table.unframed else [table])]
    sides = [
        side for side in _sides([*tables, *_stacked_vectors(tables)]) if len(side[1]) >= MIN_PROBED_VALUES
    ]
    found: dict[Constant, Mask] = {}
    for table, matrix in sides:
        if len(features := _features_of_columns(matrix, known)) > 1:
            real = rows[:, list(features)]
            sketch = new_sketch(real[:SAMPLE_ROWS])
            index = new_index(sketch, real[:SAMPLE_ROWS], sketch.project(real), training)
            held = exact_matches(index, matrix[:, list(features.values())])
            # What members share with other people is a lookup table, as of postcodes and their mean income.
            shared = index.counts[:, index.pattern[held]].all(axis=0).sum() > held.sum() / 2
            if not shared and held.sum() > np.sum(found.get(table, 0)):
                found[table] = held
    return found


def _runs(table: Constant, known: Sequence[NDArray[np.float32]]) -> Iterator[Constant]:
    """Yield for each feature the longest stretch of its values, which may be a stored column."""
    values = table.values.astype(np.float32)
    for own in known:
        if runs := runs_of(np.isin(values, own) | np.isnan(values), MIN_PROBED_VALUES):
            yield Constant(table.place, values[max(runs, key=lambda run: run.stop - run.start)])


def _sides(tables: Sequence[Constant]) -> Iterator[tuple[Constant, NDArray[Any]]]:
    """Yield each table as a matrix, and transposed."""
    for table in tables:
        matrix = table.values.reshape(-1, table.values.shape[-1])
        yield from ((table, side) for side in (matrix, matrix.T) if 1 < side.shape[1] <= MAX_TABLE_WIDTH)


def _stacked_vectors(tables: Sequence[Constant]) -> Iterator[Constant]:
    """Yield vectors of the same length as one table, since each may be one of its columns."""
    by_length: dict[int, list[Constant]] = defaultdict(list)
    for table in tables:
        if not table.attribute and table.values.size in table.values.shape:
            by_length[table.values.size].append(table)
    for first, *others in by_length.values():
        if others:
            values = np.column_stack([each.values.ravel() for each in (first, *others)])
            yield Constant(f"{first.place} and {len(others):,} more of its length", values)


def _features_of_columns(matrix: NDArray[Any], known: Sequence[NDArray[np.float32]]) -> dict[int, int]:
    """Return the matrix's column for each feature that it seems to hold. `known` lists each one's values."""
    with np.errstate(over="ignore", invalid="ignore"):
        probed = matrix[:: max(len(matrix) // PROBED_ROWS, 1)].astype(np.float32)
        varied = (np.diff(np.sort(probed, axis=0), axis=0) > 0).sum(axis=0) >= MIN_PROBED_VALUES - 1
        # Vocabularies, bin edges and quantiles list real values too, but in order, and not by person.
        free = varied & (np.diff(probed, axis=0) < 0).any(axis=0)
    features = {}
    # A column of small integers occurs in many features, so the features with the fewest values choose first.
    for feature in sorted(range(len(known)), key=lambda at: len(known[at])) if free.sum() > 1 else ():
        values = known[feature]
        occurs = values[np.searchsorted(values, probed).clip(max=len(values) - 1)] == probed
        shares = occurs.mean(axis=0) * free
        if shares.max() >= MIN_SHARE_KNOWN:
            features[feature] = int(shares.argmax())
            free[shares.argmax()] = False
    return features
