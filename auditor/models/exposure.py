"""Turn a model's own answers into those that a client of its API gets."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers, Api, Victim
from auditor.models.target import BoundaryNoise, Exposure


def expose(bare: Victim, exposure: Exposure) -> Victim:
    """Return the victim as a client sees it. The query limit is left to the oracle, which counts."""
    _check(bare.api, exposure)
    output = exposure.output or bare.api.output
    decimals = None if output == "label" else exposure.decimals

    def answer(rows: Rows) -> Answers:
        full = bare.answer(rows)
        if exposure.boundary_noise and full.probabilities is not None:
            return Answers(_randomised(rows, full, bare.api.threshold, exposure.boundary_noise))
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
    """Return how often boundary noise gives the true label: 1/2 + sqrt(e^2ε - 1) / (2 + 2e^ε)."""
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


def _randomised(rows: Rows, answers: Answers, threshold: float, noise: BoundaryNoise) -> NDArray[np.int64]:
    """Return the labels, with the runner-up in place of some that lie near the decision boundary."""
    each, label = np.arange(len(rows)), answers.predictions.astype(np.int64)
    probabilities = np.asarray(answers.probabilities)
    if probabilities.shape[1] == 2:  # shifted, so that the two are equal at the threshold
        probabilities = probabilities + np.array([1, -1]) * (threshold - 0.5)
    others = probabilities.copy()
    others[each, label] = -np.inf
    rival = others.argmax(axis=1)
    near = abs(probabilities[each, label] - probabilities[each, rival]) < noise.zone
    # The coin is a hash of the row, so asking again teaches nothing. Adding 0 merges -0.0 with 0.0.
    coin = pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy() / 2.0**64
    return np.where(near & (coin >= truth_rate(noise.epsilon)), rival, label)
