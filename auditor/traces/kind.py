"""All that the audit needs of trace targets."""

from auditor.core.errors import Key
from auditor.core.kinds import Kind
from auditor.core.measurements import Measurement
from auditor.traces.attacks.hash_inversion import HASH_INVERSION
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.attacks.obliviousness import OBLIVIOUSNESS
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE
from auditor.traces.blind_spots import minding_blind_spots
from auditor.traces.controls import controls
from auditor.traces.load import load
from auditor.traces.mitigations.generalisation import GENERALISATION
from auditor.traces.mitigations.hashing import KEY_ROTATION, KEYED_HASHING
from auditor.traces.mitigations.oblivious import OBLIVIOUS_ACCESS
from auditor.traces.mitigations.padding import PADDING
from auditor.traces.overview import overview
from auditor.traces.target import TraceTarget


def _key_of(measurement: Measurement) -> Key:
    section = "sensitive" if measurement.attack == SENSITIVE_ATTRIBUTE.name else "tables"
    return (section, measurement.subject) if measurement.subject else (section,)


def _subjects(target: TraceTarget, attack: str) -> tuple[str, ...]:
    if attack == SENSITIVE_ATTRIBUTE.name:
        return target.sensitive
    return () if attack == IDENTIFICATION.name else tuple(target.tables)


TRACE = Kind(
    target=TraceTarget,
    load=load,
    files=lambda trace: trace.recorded.files,
    overview=overview,
    key_of=_key_of,
    subjects=_subjects,
    attacks=(
        *map(minding_blind_spots, (IDENTIFICATION, SENSITIVE_ATTRIBUTE, REIDENTIFICATION, HASH_INVERSION)),
        OBLIVIOUSNESS,
    ),
    controls=controls,
    mitigations=(GENERALISATION, KEYED_HASHING, KEY_ROTATION, PADDING, OBLIVIOUS_ACCESS),
)
