"""The one interface of everything that answers queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem

Arrays = Mapping[str, NDArray[Any]]
"""Two-dimensional arrays by name, each with one line for each row."""


class RowsRefused(InputError):
    """The model raised an error on some rows, or answered them with NaN."""

    def __init__(self, cause: str, detail: str = "", file: Path | None = None) -> None:
        """`detail` is the model's own message, which may quote a row. `cause` never does."""
        message = f"{cause}: {detail}" if detail else cause
        super().__init__(Problem(message, file, key=() if file else ("model",)))
        self.cause = cause


class ServerFault(RowsRefused):
    """A server failed on some rows. That may be their fault, or may pass."""


class ConnectionLost(InputError):
    """No whole reply arrived."""


class GatewayFault(ConnectionLost):
    """A gateway got no answer from the model, which may have had the rows all the same."""


class BatchTooLarge(InputError):
    """The source takes fewer rows at a time."""


@dataclass(frozen=True)
class Tensor:
    """One input that a model declares."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    keys: tuple[str, ...] = ()
    """The names of its columns, where the model was exported to take a map."""

    @property
    def width(self) -> int | None:
        """The number of values in a row, where the model fixes it."""
        rest = [size or 0 for size in self.shape[1:]]
        return (int(np.prod(rest)) or None) if self.shape else None

    def shaped(self, feed: NDArray[Any]) -> NDArray[Any]:
        """Return rows in the shape that this input declares."""
        if len(self.shape) == 1:
            return feed.ravel()
        return feed.reshape(len(feed), *(size or -1 for size in self.shape[1:])) if self.shape else feed


@dataclass(frozen=True)
class Outputs:
    """What a model returned for some rows, with any hints that its source has on their meaning."""

    arrays: Arrays
    class_lists: Sequence[tuple[str, ...]] = ()
    """Lists that may name the classes, likeliest first."""
    operators: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each output, the ONNX operators that compute it. Empty for a black box."""
    version: str | None = None
    """Of the model that answered, where its server says."""

    @property
    def unanswered(self) -> NDArray[np.bool_]:
        """Which rows hold NaN or infinity. Minus infinity is log(0), a fair score beside a finite one."""
        failed = [
            ~np.isfinite(array.max(axis=1)) if array.dtype.kind == "f" else pd.isna(array).any(axis=1)
            for array in self.arrays.values()
        ]
        return np.asarray(np.any(failed, axis=0))


class ModelSource(Protocol):
    """Whatever answers queries: an ONNX graph, a prediction function or an endpoint."""

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return the model's outputs for these inputs. Raise `RowsRefused` if it cannot take them."""


def row_count(arrays: Arrays) -> int:
    """Return the number of rows in a model's inputs or outputs."""
    return len(next(iter(arrays.values())))


def take(arrays: Arrays, rows: NDArray[np.intp] | slice) -> Arrays:
    """Return the given rows of each array."""
    return {name: array[rows] for name, array in arrays.items()}


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    """Return the rows of several batches, one batch after the other."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
