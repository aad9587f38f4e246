"""What an API leaves of a model's answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers, Api, Victim
from auditor.models.target import BoundaryNoise, Exposure


def expose(bare: Victim, exposure: Exposure) -> Victim:
    """The victim that a client meets. The query limit is left to the oracle."""
    _check(bare.api, exposure)
    output = exposure.output or bare.api.output
    decimals = None if output == "label" else exposure.decimals

    def answer(rows: Rows) -> Answers:
        full = bare.answer(rows)
        if exposure.boundary_noise and full.probabilities is not None:
            return Answers(_randomised(rows, full.predictions, full.probabilities, exposure.boundary_noise))
        if output == "label":
            return Answers(full.predictions)
        if decimals is None:
            return full
        if full.probabilities is None:
            return Answers(full.predictions.round(decimals))
        return Answers(full.predictions, full.probabilities.round(decimals))

    rate = truth_rate(exposure.boundary_noise.epsilon) if exposure.boundary_noise else 1.0
    return Victim(replace(bare.api, output=output, decimals=decimals, truth_rate=rate), answer)


def truth_rate(epsilon: float) -> float:
    """How often boundary randomised response gives the true label: 1/2 + sqrt(e^2ε - 1) / (2 + 2e^ε)."""
    return float(0.5 + np.sqrt(np.tanh(epsilon / 2)) / 2)  # the same, without overflow


def _check(api: Api, exposure: Exposure) -> None:
    gives = {"probabilities": "class probabilities", "label": "labels alone", "value": "a regressor's values"}
    possible = {None, api.output, "label" if api.classes else None}
    if exposure.output not in possible:
        cause = f"the model gives {gives[api.output]}, so its API cannot give that"
        raise InputError(
            Problem(f"{cause}; if that reading is wrong, set output.kind", key=("exposure", "output"))
        )
    if exposure.boundary_noise and api.output != "probabilities":
        cause = "the zone is measured in probabilities, which this model does not give"
        raise InputError(Problem(cause, key=("exposure", "boundary_noise")))


def _randomised(
    rows: Rows, labels: NDArray[np.generic], probabilities: NDArray[np.float64], noise: BoundaryNoise
) -> NDArray[np.int64]:
    each, label = np.arange(len(rows)), labels.astype(np.int64)
    others = probabilities.copy()
    others[each, label] = -1
    rival = others.argmax(axis=1)
    near = probabilities[each, label] - probabilities[each, rival] < noise.zone
    # The coin is a hash of the row, so asking again teaches nothing. Adding 0 merges -0.0 with 0.0.
    coin = pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy() / 2.0**64
    return np.where(near & (coin >= truth_rate(noise.epsilon)), rival, label)
