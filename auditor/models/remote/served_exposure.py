"""What an endpoint really gives its clients, which counts in place of what its target claims."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from auditor.core.errors import InputError
from auditor.models.data.rows import probe_rows
from auditor.models.model import QUERYING_ATTACKS, Model
from auditor.models.oracle import Victim
from auditor.models.remote.unread_outputs import unread_outputs
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.sources.protocol import Outputs
from auditor.models.target import Exposure, ModelOutput, ModelTarget

MAX_DECIMALS = 5
"""Finer rounding cannot be told from single precision, and protects nothing."""
SINGLE_PRECISION = 2e-7

NOISE_HIDES_TRUTH = (
    "The endpoint randomises its labels, so a copy cannot be scored against the model's true ones. "
    "Audit the model's file with the same `boundary_noise`."
)
UNREAD = (
    "The endpoint also gives {}, which tells more than the answer that was attacked. "
    "Audit that with `output.name` or `output.column`, or stop serving it."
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
    outputs = model.predictor(probe_rows(model.statistics.features, model.allowance.sample))
    api = replace(model.bare.api, decimals=_decimals(outputs, model.decoder))
    warning = None
    if api.output == "probabilities" and (claimed.output == "label" or narrowed):
        warning = "The target declares labels alone, but any client of the endpoint can get probabilities."
    elif api.output != "label" and claimed.decimals is not None and claimed.decimals < _or_all(api.decimals):
        warning = f"The target declares rounding to {claimed.decimals} decimals, but the endpoint gives more."
    warnings = [f"{warning} The attacks use them."] if warning else []
    incomplete = {"extraction": NOISE_HIDES_TRUTH} if claimed.boundary_noise and api.output == "label" else {}
    if unread := unread_outputs(outputs, model.decoder):
        warnings.append(UNREAD.format(", ".join(f"'{name}'" for name in unread)))
        # A target that chooses one of several separate predictions leaves the others to targets of their own.
        if any(unread.values()) or not (stated.name or stated.column is not None):
            incomplete = dict.fromkeys(QUERYING_ATTACKS, warnings[-1])
    return replace(
        model,
        victim=Victim(api, model.bare.answer),
        exposure=Exposure(output=api.output, decimals=api.decimals, query_limit=claimed.query_limit),
        incomplete=incomplete,
        warnings=(*warnings, *model.warnings),
    )


def _or_all(decimals: int | None) -> float:
    return np.inf if decimals is None else decimals


def _decimals(outputs: Outputs, decoder: OutputDecoder) -> int | None:
    """Return the fewest decimals that hold all of the probe's probabilities or values, if any few do."""
    if decoder.scores is None or decoder.kind == "logits":
        return None
    values = outputs.arrays[decoder.scores].astype(float)
    fitting = (
        d for d in range(MAX_DECIMALS + 1) if np.allclose(values, values.round(d), SINGLE_PRECISION, 0)
    )
    return next(fitting, None)
