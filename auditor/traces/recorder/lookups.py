"""What the watchers of PyTorch and ONNX models report to the recorder."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem

Array = NDArray[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddingTable:
    """A tensor of the model that is read by row."""

    name: str
    size: int | None = None
    row_bytes: int | None = None
    storage: str | None = None
    """The name of the first layer that holds the same tensor, where layers are tied."""
    protection: Literal["linear_scan", "dhe"] | None = None
    pad_to: int | None = None


ACTIVATIONS = EmbeddingTable(name="activations")
"""Stands for all tensors that are computed from the input. An observer sees where they are read too."""


class Lookup(NamedTuple):
    """One operation's reads of one table, as a bag of rows for each query."""

    table: EmbeddingTable
    rows: Array
    """Flat, and no longer the model's memory. Beneath a protection, each is a run of rows such as '0-399'."""
    starts: Array
    """Where each bag starts in `rows`."""
    padding: int | None = None
    fixed: bool = False
    """The indices may be the same for all queries, as where the model made them without its input."""


def split_by_first_axis(rows: Array) -> tuple[Array, Array]:
    """Return the flat rows and the bags' starts, for indices whose first axis runs over the queries."""
    bags = len(rows) if rows.ndim else 1
    return rows.reshape(-1), np.arange(bags) * (rows.size // max(bags, 1))


def rows_of_elements(indices: Array, axis: int) -> Array:
    """Return the rows that an element-wise gather reads. It repeats a row's index for each of its columns."""
    repeats = indices.ndim > axis + 1 and indices.size and (indices == indices[..., :1]).all()
    return indices[..., 0] if repeats else indices


def refusal(table: str, cause: str) -> InputError:
    """Return the error for a table whose reads cannot be recorded."""
    remedy = "if it says nothing about users, name the others in `tables`"
    return InputError(Problem(f"cannot record '{table}': {cause}; {remedy}"))
