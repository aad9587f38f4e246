"""A loaded model target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Rows, Statistics
from auditor.models.data.identifiers import shown_names
from auditor.models.oracle import Victim
from auditor.models.remote.allowance import RowAllowance
from auditor.models.target import Access, Exposure, ModelTarget

if TYPE_CHECKING:  # a trace audit need not wait for onnx
    from auditor.models.data.rows import Vocabulary
    from auditor.models.remote.link import Remote
    from auditor.models.sources.decoder import OutputDecoder
    from auditor.models.sources.onnx.graph import Graph
    from auditor.models.sources.predictor import Predictor
    from auditor.tables.files import FileRead

PEOPLE_ATTACKS = ("membership", "attribute_inference", "stored_data")
"""Those on the people that a model was trained on."""
QUERYING_ATTACKS = ("extraction", "membership", "attribute_inference")
"""Those that read its answers."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Real rows, in an order that does not depend on their file's."""

    rows: Rows
    labels: NDArray[np.int64] | NDArray[np.float64] | None = None
    """Class indices (-1 for a label that the model never gives), or a regressor's true values."""
    persons: NDArray[np.intp] | None = None
    """With the target's `person`: a number for each row's person, the same in both files."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """What attacks and mitigations take: a victim, the public statistics and the real rows."""

    statistics: Statistics
    victim: Victim
    """As deployed: behind the target's `exposure`."""
    bare: Victim
    """The model's own answers, which substitutes are scored against."""
    exposure: Exposure = field(default_factory=Exposure)
    holdout: Examples | None = None
    training: Examples | None = None
    sensitive: tuple[str, ...] = ()
    allowance: RowAllowance = field(default_factory=RowAllowance)
    graph: Graph | None = None
    """None for a black box."""
    predictor: Predictor
    """With `decoder`, what `bare` is made of."""
    decoder: OutputDecoder
    vocabulary: Vocabulary = field(default_factory=dict)
    remote: Remote | None = None
    """Set for a deployed model, which is sent only so many rows."""
    random: bool = False
    """The same row may get different answers."""
    incomplete: Mapping[str, str] = field(default_factory=dict)
    """By attack: what the source hides from it, so that it cannot pass."""
    doubt: str | None = None
    """Why the victim's answers make no sense, which makes every finding inconclusive."""
    files: tuple[Path, ...] = ()
    reads: tuple[FileRead, ...] = ()
    """The rows read from each table's file."""
    target: ModelTarget
    """What it was loaded from."""
    notes: tuple[str, ...] = ()
    """What loading inferred."""
    warnings: tuple[str, ...] = ()
    """What loading left out or filled in."""

    @property
    def access(self) -> Access:
        """Who can reach the model."""
        return self.target.access

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes as a report may show them. Those that identify a person are only numbered."""
        return shown_names(self.bare.api.classes, self.target.label or "", "class")


def taking_turns(classes: NDArray[Any]) -> NDArray[np.intp]:
    """Return an order of rows in which the classes take turns, so that any first rows are balanced."""
    order = np.argsort(classes, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(turn, kind="stable")]


def balanced_sample(examples: Examples, count: int) -> Examples:
    """Return up to `count` rows, with equally many of each class while those last."""
    labels = examples.labels
    if labels is None or labels.dtype.kind == "f":
        return Examples(examples.rows[:count], None if labels is None else labels[:count])
    order = taking_turns(labels)
    order = order[labels[order] >= 0][:count]
    return Examples(examples.rows[order], labels[order])
