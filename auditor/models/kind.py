"""All that the audit needs of model targets."""

from contextlib import AbstractContextManager
from pathlib import Path

from auditor.core.errors import Key
from auditor.core.kinds import Kind, Settings
from auditor.core.measurements import Measurement
from auditor.models.attacks.attribute_inference import ATTRIBUTE_INFERENCE
from auditor.models.attacks.extraction import EXTRACTION
from auditor.models.attacks.extraction.comparisons import COMPARISONS
from auditor.models.attacks.membership import MEMBERSHIP
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.mitigations import outputs
from auditor.models.mitigations.dp_training import DP_TRAINING
from auditor.models.mitigations.regularisation import REGULARISATION
from auditor.models.model import Model
from auditor.models.overview import overview
from auditor.models.remote.guards import guarded_attack, guarded_mitigation
from auditor.models.target import ModelTarget


def _load(target: ModelTarget, settings: Settings) -> AbstractContextManager[Model]:
    from auditor.models.load import load  # a trace audit need not wait for onnx

    return load(target, settings)


def _portable_size(target: ModelTarget) -> int | None:
    """Return the size of the target's files. A function, a frame or an endpoint stays with the caller."""
    given = [
        each
        for each in (target.model, target.statistics, target.training, target.holdout)
        if each is not None
    ]
    files = [each for each in given if isinstance(each, Path) and each.is_file()]
    return sum(file.stat().st_size for file in files) if len(files) == len(given) else None


def _key_of(measurement: Measurement) -> Key:
    if measurement.subject:
        return ("sensitive", measurement.subject)
    return ("training",) if measurement.attack == "membership" else ("model",)


def _subjects(target: ModelTarget, attack: str) -> tuple[str, ...]:
    return target.sensitive if attack == ATTRIBUTE_INFERENCE.name else ()


MODEL = Kind(
    target=ModelTarget,
    load=_load,
    portable_size=_portable_size,
    files=lambda model: model.files,
    overview=overview,
    finish=lambda model: model.remote.finish() if model.remote else {},
    key_of=_key_of,
    subjects=_subjects,
    attacks=(
        guarded_attack(EXTRACTION),
        guarded_attack(MEMBERSHIP),
        guarded_attack(ATTRIBUTE_INFERENCE, per_feature=True),
        STORED_DATA,
    ),
    comparisons=COMPARISONS,
    controls=outputs.controls,
    mitigations=tuple(
        map(
            guarded_mitigation,
            (
                REGULARISATION,
                outputs.ROUNDING,
                outputs.LABELS_ONLY,
                outputs.NOISY_BOUNDARY,
                outputs.QUERY_LIMIT,
                DP_TRAINING,
            ),
        )
    ),
)
