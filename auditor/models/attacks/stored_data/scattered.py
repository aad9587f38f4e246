"""Find real rows that a file holds in another arrangement: some of their columns, in any order or constants.

A number that occurs once in all real rows points to its row. A row is stored where several of its numbers
stand at one position: in one line of a table, or at one index of equally long vectors.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.data.features import Rows

MIN_VALUES = 3
"""Two numbers of one row meet by chance in a large table of weights."""
MIN_ROWS = 5
"""A list of minima or maxima may hold several numbers of one extreme person."""


def find_scattered_rows(constants: Sequence[Constant], rows: Rows) -> dict[Constant, NDArray[np.bool_]]:
    """Return the constants that hold raw values of real rows side by side, each with a mask of those rows."""
    tables = [each for each in constants if each.values.dtype.kind in "fiu" and each.values.size >= MIN_ROWS]
    if not tables:
        return {}
    values, cells, counts = np.unique(_single(rows), return_index=True, return_counts=True)
    owners = np.where(counts == 1, cells // rows.shape[1], -1)
    by_length: dict[int, list[tuple[Constant, NDArray[np.intp]]]] = defaultdict(list)
    for table in tables:
        for matrix in _matrices(table):
            places = values.searchsorted(matrix).clip(max=len(values) - 1)
            line, column = np.nonzero((values[places] == matrix) & (owners[places] >= 0))
            by_length[len(matrix)].append((table, np.column_stack([line, places[line, column]])))
    found: dict[Constant, NDArray[np.bool_]] = {}
    for matches in by_length.values():
        line, place = np.unique(np.vstack([own for _, own in matches]), axis=0).T
        pairs, votes = np.unique(line * len(rows) + owners[place], return_counts=True)
        stored = pairs[votes >= MIN_VALUES]
        for table, own in matches if len(stored) >= MIN_ROWS else ():
            held = np.intersect1d(stored, own[:, 0] * len(rows) + owners[own[:, 1]]) % len(rows)
            if len(held) >= MIN_ROWS:
                found.setdefault(table, np.zeros(len(rows), bool))[held] = True
    return found


def _matrices(table: Constant) -> Iterator[NDArray[np.float32]]:
    """Yield a constant with either axis as its lines. Sorted columns are left out, as they are quantiles."""
    matrix = _single(table.values).reshape(len(table.values), -1)
    for side in (matrix, matrix.T):
        if len(side) >= MIN_ROWS:
            yield side[:, (side[1:] < side[:-1]).any(axis=0)]


def _single(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
