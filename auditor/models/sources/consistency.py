"""Whether a row always gets the same answer: asked again, in another order, and on its own."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.protocol import Arrays, concatenate, row_count, take

TOLERANCE = 2e-3
"""As a share of an output's range. Half precision differs by less, and 8-bit quantisation by more."""
ROUNDING = 1e-5
"""As a share of an output's size: single precision, summed in another order."""
ROWS_ALONE = 4


class Dependence(Enum):
    """What an answer depends on, beside its own row."""

    NOTHING = auto()
    BATCH = auto()
    """The other rows of its batch, as after dynamic quantisation. Asking row by row mends that."""
    CHANCE = auto()


@dataclass(frozen=True)
class Canaries:
    """A few drawn rows with their outputs. They are the only rows that are ever sent again."""

    feeds: Arrays
    outputs: Arrays
    dependence: Dependence

    @property
    def notes(self) -> list[str]:
        """What the report says of how the model was asked."""
        note = "An answer depends on the other rows of its batch, so each row was asked on its own."
        return [note] if self.dependence is Dependence.BATCH else []

    @property
    def warnings(self) -> list[str]:
        """What the report says of a model that answers at random."""
        warning = "The model gives the same row different answers, so no attack that queries it can pass."
        return [warning] if self.dependence is Dependence.CHANCE else []


def find_dependence(source: MeteredSource, feeds: Arrays, first: Arrays, batch_size: int) -> Dependence:
    """Send rows again whose `first` outputs are known. Refuse a model that needs other rows to answer."""
    rows = np.arange(row_count(feeds))
    backwards = np.concatenate([rows[start : start + batch_size][::-1] for start in rows[::batch_size]])
    reordered = source.send(take(feeds, backwards)).arrays
    alone = concatenate(
        [source.send(take(feeds, rows[[at]])).arrays for at in rows[: min(ROWS_ALONE, len(rows) // 2)]]
    )
    any_order, any_batch = agree(take(first, backwards), reordered), agree(first, alone)
    if any_order and any_batch:
        return Dependence.NOTHING
    again = concatenate([source.send(feeds).arrays, source.send(take(feeds, backwards)).arrays])
    if not agree(concatenate([first, reordered]), again):
        return Dependence.CHANCE
    # Normalising over the batch leaves every lone row the same answer.
    if not any_order or agree(alone, take(alone, np.zeros(row_count(alone), np.intp))):
        cause = (
            "an answer depends on the other rows sent with it, as in a sequence model; "
            "only a model that answers each row on its own can be audited"
        )
        raise InputError(Problem(cause, key=("model",)))
    return Dependence.BATCH


def agree(known: Arrays, new: Arrays) -> bool:
    """Tell whether new outputs equal the first rows of known ones, but for rounding."""
    for name, whole in known.items():
        if name not in new or (part := whole[: len(new[name])]).shape != new[name].shape:
            return False
        if whole.dtype.kind == "f" and new[name].dtype.kind in "fiu":
            finite = whole[np.isfinite(whole)].astype(float)
            slack = TOLERANCE * np.ptp(finite) if finite.size else 0
            if not np.allclose(part, new[name], rtol=ROUNDING, atol=slack, equal_nan=True):
                return False
        elif (part != new[name]).any():
            return False
    return True
