"""What a source's limits mean for the attacks and mitigations that query it, so that none handles them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from auditor.core.kinds import Attack, Candidate, Mitigation, Settings
from auditor.core.measurements import Measurement
from auditor.core.report import Finding
from auditor.models.model import Model
from auditor.models.sources.metering import RowCapReached

CAP_SPENT = "The attack was stopped, as it needs more rows than may be sent. Raise `model.max_rows`."
NEEDS_REAL_ROWS = (
    "This attack sends real people's rows to the model. Set `model.send_real_rows: true` to allow that."
)
HOLDOUT_UNUSED = "Holdout rows are used only with `model.send_real_rows: true`."
RANDOM_ANSWERS = (
    "The model gives the same row different answers. An attacker could average those, while the audit asks "
    "once. Turn the randomness off for the audit, or derive it from the row."
)


def guarded_attack(attack: Attack[Model], *, per_feature: bool = False) -> Attack[Model]:
    """Return the attack, made never to pass on a spent cap or on answers that hide something.

    An attack that is `per_feature` has one measurement for each sensitive feature.
    """

    def run(model: Model, settings: Settings) -> list[Measurement]:
        try:
            measurements = attack.run(model, settings)
        except RowCapReached:
            subjects = model.sensitive if per_feature else [None]
            return [Measurement(attack=attack.name, subject=each, incomplete=CAP_SPENT) for each in subjects]
        return [qualified(model, each) for each in measurements]

    def qualified(model: Model, measurement: Measurement) -> Measurement:
        # The attack cannot tell rows that were withheld from rows that the target lacks.
        withheld = model.target if model.remote and not model.remote.limits.send_real_rows else None
        doubt, missing = measurement.doubt, measurement.missing
        if missing and measurement.applies and withheld:
            has_inputs = withheld.training is not None and (model.sensitive or not per_feature)
            missing = NEEDS_REAL_ROWS if has_inputs else f"{missing} {NEEDS_REAL_ROWS}"
        if doubt and withheld:
            doubt = f"{doubt} {HOLDOUT_UNUSED}"
        hidden = None if missing else RANDOM_ANSWERS if model.random else model.incomplete.get(attack.name)
        changes = {"doubt": doubt, "missing": missing, "incomplete": measurement.incomplete or hidden}
        return measurement.model_copy(update=changes)

    return replace(attack, run=run)


def guarded_mitigation(mitigation: Mitigation[Model]) -> Mitigation[Model]:
    """Return the mitigation, made to offer no more settings once measuring their cost would pass the cap."""

    def candidates(
        model: Model, findings: Sequence[Finding], settings: Settings
    ) -> Iterator[Candidate[Model]]:
        with suppress(RowCapReached):
            yield from mitigation.candidates(model, findings, settings)

    return replace(mitigation, candidates=candidates)
