"""What an endpoint really gives its clients, which counts in place of what its target claims."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from auditor.core.errors import InputError
from auditor.models.data.rows import probe_rows
from auditor.models.model import Model
from auditor.models.oracle import Victim
from auditor.models.target import Exposure, ModelOutput, ModelTarget

MAX_DECIMALS = 5
"""Finer rounding cannot be told from single precision, and protects nothing."""
SINGLE_PRECISION = 2e-7

NOISE_HIDES_TRUTH = (
    "The endpoint randomises its labels, so a copy cannot be scored against the model's true ones. "
    "Audit the model's file with the same `boundary_noise`."
)


def as_served(target: ModelTarget, probe: Callable[[ModelTarget], Model]) -> Model:
    """Probe an endpoint, and return its model with the exposure that was measured."""
    claimed, stated = target.exposure, target.output
    # A claim of more than the server gives still stops the audit: it may be asking in the wrong way.
    more = claimed.output if claimed.output != "label" else None
    target = target.model_copy(update={"exposure": Exposure(output=more, query_limit=claimed.query_limit)})
    model = probe(target)
    narrowed = model.bare.api.output == "label" and bool(stated.kind or stated.name)
    if narrowed:
        with suppress(InputError):
            whole = probe(target.model_copy(update={"output": ModelOutput(column=stated.column)}))
            model = whole if whole.bare.api.output == "probabilities" else model
    api = replace(model.bare.api, decimals=_decimals(model))
    warning = None
    if api.output == "probabilities" and (claimed.output == "label" or narrowed):
        warning = "The target declares labels alone, but any client of the endpoint can get probabilities."
    elif api.output != "label" and claimed.decimals is not None and claimed.decimals < _or_all(api.decimals):
        warning = f"The target declares rounding to {claimed.decimals} decimals, but the endpoint gives more."
    noisy = claimed.boundary_noise and api.output == "label"
    return replace(
        model,
        victim=Victim(api, model.bare.answer),
        exposure=Exposure(output=api.output, decimals=api.decimals, query_limit=claimed.query_limit),
        incomplete={"extraction": NOISE_HIDES_TRUTH} if noisy else {},
        warnings=(*([f"{warning} The attacks use them."] if warning else []), *model.warnings),
    )


def _or_all(decimals: int | None) -> float:
    return np.inf if decimals is None else decimals


def _decimals(model: Model) -> int | None:
    """Return the fewest decimals that hold all of the probe's probabilities or values, if any few do."""
    assert model.predictor and model.decoder  # noqa: PT018
    if model.decoder.scores is None or model.decoder.kind == "logits":
        return None
    outputs = model.predictor(probe_rows(model.statistics.features, model.allowance.sample))
    values = outputs.arrays[model.decoder.scores].astype(float)
    fitting = (
        d for d in range(MAX_DECIMALS + 1) if np.allclose(values, values.round(d), SINGLE_PRECISION, 0)
    )
    return next(fitting, None)
