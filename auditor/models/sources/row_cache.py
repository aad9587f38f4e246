"""A model's outputs for the rows that it has already been asked about."""

import numpy as np
import pandas as pd

from auditor.models.sources.protocol import Arrays, concatenate, take

INDEX_BYTES = 130
"""What one row costs in a Python dictionary of integers, as measured with tracemalloc."""


def row_keys(feeds: Arrays) -> list[int]:
    """Return a 64-bit hash of each row of a model's inputs."""
    # Adding 0 merges -0.0 with 0.0.
    arrays = (array + 0 if array.dtype.kind == "f" else array for array in feeds.values())
    frame = pd.DataFrame(dict(enumerate(column for array in arrays for column in array.T)))
    return pd.util.hash_pandas_object(frame, index=False).tolist()


class RowCache:
    """Outputs by the key of their row, kept in the batches in which they arrived."""

    def __init__(self) -> None:
        self.size = 0
        """In bytes."""
        self._positions: dict[int, int] = {}
        self._batches: list[Arrays] = []
        self._starts: list[int] = []

    def __contains__(self, key: int) -> bool:
        return key in self._positions

    def add(self, keys: list[int], outputs: Arrays) -> None:
        """Keep the outputs of rows that are distinct and not yet in the cache."""
        start = len(self._positions)
        self._positions.update(zip(keys, range(start, start + len(keys)), strict=True))
        self._batches.append(outputs)
        self._starts.append(start)
        self.size += INDEX_BYTES * len(keys) + sum(array.nbytes for array in outputs.values())

    def get(self, keys: list[int]) -> Arrays:
        """Return the outputs of these rows, all of which must be in the cache."""
        positions, order = np.unique([self._positions[key] for key in keys], return_inverse=True)
        batches, firsts = np.unique(np.searchsorted(self._starts, positions, "right") - 1, return_index=True)
        parts = [
            take(self._batches[batch], own - self._starts[batch])
            for batch, own in zip(batches, np.split(positions, firsts[1:]), strict=True)
        ]
        return take(concatenate(parts), order)
