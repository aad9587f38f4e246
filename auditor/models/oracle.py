"""The victim as its API shows it, and the counting oracle that an attacker gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditor.models.data.features import Rows

Output = Literal["probabilities", "label", "value"]


@dataclass(frozen=True)
class Answers:
    predictions: NDArray[np.int64] | NDArray[np.float64]
    """The index of the predicted class, or a regressor's value."""
    probabilities: NDArray[np.float64] | None = None
    """Rows by classes. Raw scores and logits arrive through a softmax, as an attacker would apply one."""


@dataclass(frozen=True)
class Api:
    """What the API's documentation tells a client."""

    output: Output
    classes: tuple[str, ...] = ()
    """Empty for a regressor."""
    decimals: int | None = None
    truth_rate: float = 1.0
    """How often a label near the boundary is the true one."""


@dataclass(frozen=True)
class Victim:
    api: Api
    answer: Callable[[Rows], Answers]


class Oracle:
    """Answers up to `budget` rows. It is all that an extraction strategy holds of the victim."""

    def __init__(self, victim: Victim, budget: int) -> None:
        self.api = victim.api
        self.budget = budget
        self.used = 0
        self.__answer = victim.answer

    def __call__(self, rows: Rows) -> Answers:
        if self.used + len(rows) > self.budget:
            raise RuntimeError(f"a strategy asked for more than its {self.budget} queries")
        self.used += len(rows)
        return self.__answer(rows)
