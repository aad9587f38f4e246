"""Regularised retraining in the model's own family: the usual cure for a model that has memorised people."""

from collections.abc import Iterator, Sequence

import numpy as np

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.model import PEOPLE_ATTACKS, Model

MIN_ROWS = 20
"""The search fits on half the rows, and fewer than ten make no model."""


def why_not_retrained(model: Model) -> str | None:
    """Return what the target lacks for regularised retraining, if anything."""
    if model.training is None or model.training.labels is None or model.holdout is None:
        return "Add `training`, `holdout` and `label` to the target: rows to train on, and rows to test on."
    if model.target.output.column is not None:
        return (
            "The model has several outputs, and the target has the labels of only one. Retrain it yourself."
        )
    labels, classifies = model.training.labels, bool(model.bare.api.classes)
    _, counts = np.unique(labels[labels >= 0], return_counts=True)
    if len(labels) < MIN_ROWS or (classifies and (counts > 1).sum() < 2):
        return f"Add rows to `training`: it needs {MIN_ROWS}, and more than one of each of two classes."
    return None


def _candidates(model: Model, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    from auditor.models.mitigations.regularisation.candidates import candidates  # it loads onnx

    return candidates(model, findings, settings)


def _still_leaks(model: Model, _findings: Sequence[Finding], settings: Settings) -> str | None:
    if why_not_retrained(model):
        return None
    return (
        "No retrained model both meets the rules about people and loses at most "
        f"{settings.constraints.max_quality_loss:g} of quality. Where a rule is inconclusive, more "
        "holdout rows would decide it. Otherwise train on more people, drop features that identify them, "
        "or allow a greater loss under `constraints`."
    )


REGULARISATION = Mitigation(
    "regularisation",
    PEOPLE_ATTACKS,
    _candidates,
    unmeasurable=why_not_retrained,
    side_effects=("extraction",),
    retrains=True,
    when_not_enough=_still_leaks,
)
