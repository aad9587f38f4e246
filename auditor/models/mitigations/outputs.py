"""Limits on what the API answers. The attacker is told of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from auditor.core.kinds import Candidate, Control, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.exposure import expose
from auditor.models.mitigations.costs import cost_of, scoring_rows
from auditor.models.model import QUERYING_ATTACKS, Model
from auditor.models.target import Exposure

QUERY_LIMITS = (10_000, 5000, 2000, 1000, 500, 200, 100, 50, 20, 10, 5)
NOISE_EPSILON = 0.01
"""Answers in the zone are then nearly a coin toss, which protects most for a zone of any width."""
NOISE_ZONES = (0.5, 0.2, 0.1, 0.05)
"""The widest one that costs no more than the policy allows is tried."""


def with_exposure(model: Model, changes: dict[str, Any]) -> Model:
    """Return the model behind an API whose `exposure` has these keys changed."""
    exposure = Exposure.model_validate(model.exposure.model_dump() | changes)
    return replace(model, exposure=exposure, victim=expose(model.bare, exposure))


def behind_api_of(deployed: Model, retrained: Model) -> Model:
    """Return the retrained model behind the deployed one's API, which may give labels alone."""
    labels_only = deployed.victim.api.output == "label" and deployed.access != "file"
    return with_exposure(
        retrained, deployed.exposure.model_dump() | ({"output": "label"} if labels_only else {})
    )


def controls(model: Model) -> Iterator[Control[Model]]:
    """Yield the protections that the target declares and the audit cannot see."""
    if model.exposure.query_limit is not None:
        yield Control("query_limit", ("extraction",), with_exposure(model, {"query_limit": None}))
    if model.victim.api != model.bare.api:
        unlimited = dict.fromkeys(("output", "decimals", "boundary_noise"))
        yield Control("exposure", QUERYING_ATTACKS, with_exposure(model, unlimited))


def _candidate(label: str, changes: dict[str, Any]) -> Candidate[Model]:
    return Candidate(label=label, apply=partial(with_exposure, changes=changes), lines={"exposure": changes})


def _with_cost(model: Model, candidate: Candidate[Model]) -> Candidate[Model]:
    cost = cost_of(model, model.victim, candidate.apply(model).victim)
    return replace(candidate, cost=cost.metrics, facts=cost.facts, quality_loss=cost.quality_loss)


def _rounding(model: Model, _findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    """Yield the coarsest rounding that costs no more than the policy allows."""
    api = model.victim.api
    if api.output == "label" or model.access == "file":
        return
    # Probabilities keep at least one decimal. A regressor's first step is no larger than its spread.
    spread = 0.1 if api.classes else float(model.bare.answer(scoring_rows(model).rows).predictions.std())
    coarsest = min(max(-math.floor(math.log10(spread or 1)), -12), 12)
    for decimals in range(coarsest, coarsest + 3):
        if api.decimals is not None and api.decimals <= decimals:
            return
        step = f"{10.0**-decimals:,.{max(decimals, 0)}f}"
        label = f"Round {'probabilities' if api.classes else 'values'} to the nearest {step}"
        candidate = _with_cost(model, _candidate(label, {"decimals": decimals}))
        if candidate.quality_loss <= settings.constraints.max_quality_loss:
            yield replace(candidate, option=f"--decimals={decimals}")
            return


def _labels_only(
    model: Model, _findings: Sequence[Finding], _settings: Settings
) -> Iterator[Candidate[Model]]:
    if model.victim.api.output == "probabilities" and model.access != "file":
        yield replace(_candidate("Answer with the label alone", {"output": "label"}), option="--labels-only")


def _boundary_noise(
    model: Model, _findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Model]]:
    constraints = settings.constraints
    possible = model.bare.api.output == "probabilities" and model.access != "file"
    if not (possible and constraints.randomised_answers) or model.exposure.boundary_noise:
        return
    for zone in NOISE_ZONES:
        changes = {"output": "label", "boundary_noise": {"epsilon": NOISE_EPSILON, "zone": zone}}
        candidate = _with_cost(model, _candidate("Answer with labels, randomised near the boundary", changes))
        if candidate.quality_loss <= constraints.max_quality_loss:
            yield candidate
            return


def _query_limits(
    model: Model, findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Model]]:
    """Yield the limits that would bind the attacker, down to the lowest that the policy allows."""
    lowest = settings.constraints.min_query_limit
    budget = min(settings.queries / settings.accounts, model.exposure.query_limit or math.inf)
    breaching = _known_to_breach(findings) / settings.accounts
    # The lowest is measured in any case, to show how far from a pass it is.
    for limit in (*(limit for limit in QUERY_LIMITS if lowest < limit < breaching), lowest):
        if limit < budget:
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
        default=math.inf,
    )


def _copying_goes_on(_model: Model, findings: Sequence[Finding], settings: Settings) -> str:
    """Say which choices are left where no query limit is enough."""
    queries = _known_to_breach([finding for finding in findings if finding.status == "fail"])
    today = f"A copy of today's model breaches the rule within {queries:,} queries."
    return " ".join(
        [
            *([today] if queries < math.inf else []),
            "For the model as this plan leaves it, no limit on the answers rules out copying, not even "
            f"{settings.constraints.min_query_limit:,} queries an account, the policy's minimum.",
            "Either restrict access to your own systems (`access: internal`), "
            "or accept the risk with a waiver or an advisory rule in the policy.",
        ]
    )


ROUNDING = Mitigation("rounding", QUERYING_ATTACKS, _rounding)
LABELS_ONLY = Mitigation("labels_only", QUERYING_ATTACKS, _labels_only)
NOISY_BOUNDARY = Mitigation("boundary_noise", QUERYING_ATTACKS, _boundary_noise)
QUERY_LIMIT = Mitigation(
    "query_limit", ("extraction",), _query_limits, search="bisect", when_not_enough=_copying_goes_on
)
