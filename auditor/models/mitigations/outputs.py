"""Limits on what the API answers. The attacker is told of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from auditor.core.kinds import Candidate, Control, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.exposure import expose
from auditor.models.model import Model
from auditor.models.target import Exposure
from auditor.stats.intervals import interval, share_draws

ATTACKS = ("extraction", "membership", "attribute_inference")
QUERY_LIMITS = (10_000, 5000, 2000, 1000, 500, 200, 100, 50, 20, 10, 5)
"""An API that answers fewer than 5 queries is of no use."""
BOUNDARY_NOISE = {"epsilon": 0.01, "zone": 0.5}
"""Near a coin toss in a wide zone: if this does not help, no milder setting will."""


def with_exposure(model: Model, changes: dict[str, Any]) -> Model:
    """Return the model behind an API whose `exposure` has these keys changed."""
    exposure = Exposure.model_validate(model.exposure.model_dump() | changes)
    return replace(model, exposure=exposure, victim=expose(model.bare, exposure))


def controls(model: Model) -> Iterator[Control[Model]]:
    """Yield the protections that the target declares and the audit cannot see."""
    if model.exposure.query_limit is not None:
        yield Control("query_limit", ("extraction",), with_exposure(model, {"query_limit": None}))


def _candidate(label: str, changes: dict[str, Any]) -> Candidate[Model]:
    return Candidate(label=label, apply=partial(with_exposure, changes=changes), lines={"exposure": changes})


def _rounding(model: Model, _findings: Sequence[Finding], _settings: Settings) -> Iterator[Candidate[Model]]:
    api = model.victim.api
    if api.output == "probabilities" and (api.decimals is None or api.decimals > 1):
        yield _candidate("Round probabilities to one decimal", {"decimals": 1})


def _labels_only(
    model: Model, _findings: Sequence[Finding], _settings: Settings
) -> Iterator[Candidate[Model]]:
    if model.victim.api.output == "probabilities":
        yield _candidate("Answer with the label alone", {"output": "label"})


def _boundary_noise(
    model: Model, _findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Model]]:
    if model.bare.api.output != "probabilities" or model.exposure.boundary_noise:
        return
    changes = {"output": "label", "boundary_noise": BOUNDARY_NOISE}
    candidate = _candidate("Answer with labels, randomised near the boundary", changes)
    if model.holdout:
        rows = model.holdout.rows
        changed = (
            candidate.apply(model).victim.answer(rows).predictions != model.bare.answer(rows).predictions
        )
        draws = share_draws(changed.sum(), len(rows), settings.rng("boundary_noise"))
        candidate = replace(candidate, cost={"changed_answers": interval(changed.mean(), draws)})
    yield candidate


def _query_limits(
    model: Model, findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Model]]:
    too_many = min(
        settings.queries, _known_to_breach(findings), (model.exposure.query_limit or inf) * settings.accounts
    )
    for limit in QUERY_LIMITS:
        # The last is measured in any case, to show how far from a pass it is.
        last = limit == QUERY_LIMITS[-1] and limit < (model.exposure.query_limit or settings.queries)
        if limit * settings.accounts < too_many or last:
            candidate = _candidate(f"Limit each account to {limit:,} queries", {"query_limit": limit})
            yield replace(candidate, facts={"query_limit": limit})


def _known_to_breach(findings: Sequence[Finding]) -> float:
    """Return the fewest queries at which the attack's own curve is already beyond the limit."""
    return min(
        (
            point.x
            for finding in findings
            for check in finding.checks
            for point in finding.curves.get(check.rule.metric, ())
            if point.x and check.rule.max is not None and (point.y.value or 0) > check.rule.max
        ),
        default=inf,
    )


ROUNDING = Mitigation("rounding", ATTACKS, _rounding)
LABELS_ONLY = Mitigation("labels_only", ATTACKS, _labels_only)
NOISY_BOUNDARY = Mitigation("boundary_noise", ATTACKS, _boundary_noise)
QUERY_LIMIT = Mitigation("query_limit", ("extraction",), _query_limits, search="bisect")
