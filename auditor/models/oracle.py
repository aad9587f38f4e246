"""The victim as its API shows it, and the counting oracle that an attacker gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Rows

Output = Literal["probabilities", "label", "value"]


@dataclass(frozen=True)
class Answers:
    """What a model answers for some rows."""

    predictions: NDArray[np.int64] | NDArray[np.float64]
    """The index of the predicted class, or a regressor's value."""
    probabilities: NDArray[np.float64] | None = None
    """Rows by classes. Raw scores and logits arrive through a softmax, as an attacker would apply one."""

    def __getitem__(self, rows: slice) -> "Answers":
        return Answers(
            self.predictions[rows], None if self.probabilities is None else self.probabilities[rows]
        )


@dataclass(frozen=True)
class Api:
    """What the API's documentation tells a client."""

    output: Output
    classes: tuple[str, ...] = ()
    """Empty for a regressor."""
    decimals: int | None = None
    truth_rate: float = 1.0
    """How often a label near the boundary is the true one."""
    threshold: float = 0.5
    """The probability from which the second of two classes is answered."""


@dataclass(frozen=True)
class Victim:
    """A model under attack: what its API promises, and the function that answers rows."""

    api: Api
    answer: Callable[[Rows], Answers]


class Oracle:
    """Answers up to `budget` rows. It is all that an extraction strategy holds of the victim."""

    def __init__(self, victim: Victim, budget: int) -> None:
        self.api = victim.api
        self.budget = budget
        self.used = 0
        self._answer = victim.answer

    def __call__(self, rows: Rows) -> Answers:
        """Return the victim's answers, and charge the rows to the budget."""
        return ask_together([self], [rows])[0]


def ask_together(oracles: Sequence[Oracle], batches: Sequence[Rows]) -> list[Answers]:
    """Ask each oracle of one victim about its own rows in one call, which spares an endpoint requests."""
    for oracle, rows in zip(oracles, batches, strict=True):
        if oracle.used + len(rows) > oracle.budget:
            raise RuntimeError(f"a strategy asked for more than its {oracle.budget} queries")
        oracle.used += len(rows)
    answers, ends = oracles[0]._answer(np.concatenate(batches)), np.cumsum([len(rows) for rows in batches])
    return [answers[end - len(rows) : end] for rows, end in zip(batches, ends, strict=True)]
