"""A loaded model target."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Rows, Statistics
from auditor.models.oracle import Victim
from auditor.models.target import Exposure, ModelTarget


@dataclass(frozen=True, eq=False)
class Examples:
    """Real rows, in an order that does not depend on their file's."""

    rows: Rows
    labels: NDArray[np.int64] | NDArray[np.float64] | None = None
    """Class indices (-1 for a label that the model never gives), or a regressor's true values."""


@dataclass(frozen=True, kw_only=True)
class Model:
    statistics: Statistics
    victim: Victim
    """As deployed: behind the target's `exposure`."""
    bare: Victim
    """The model's own answers, which substitutes are scored against."""
    exposure: Exposure = field(default_factory=Exposure)
    holdout: Examples | None = None
    training: Examples | None = None
    sensitive: tuple[str, ...] = ()
    doubt: str | None = None
    """Why the victim's answers make no sense, which makes every finding inconclusive."""
    files: tuple[Path, ...] = ()
    target: ModelTarget | None = None
    """What it was loaded from."""
    notes: tuple[str, ...] = ()
    """What loading inferred."""
    warnings: tuple[str, ...] = ()
    """What loading left out or filled in."""


def taking_turns(classes: NDArray[Any]) -> NDArray[np.intp]:
    """An order of rows whose every beginning has equally many of each class, while they last."""
    order = np.argsort(classes, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(turn, kind="stable")]
