"""DP training as a mitigation. It protects the people in the training data, and is no cure for extraction."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.mitigations.costs import cost_of
from auditor.models.mitigations.dp_data import MIN_HOLDERS
from auditor.models.mitigations.outputs import behind_api_of
from auditor.models.model import PEOPLE_ATTACKS, Model

WEAK_EPSILON, USUAL_EPSILON, STRONG_EPSILON = 8, 3, 1
"""The range that Abadi et al. report. Each trial costs a full attack, so the middle one goes first."""


def why_not_private(model: Model) -> str | None:
    """Return what the target lacks for DP training, if anything."""
    if model.training is None or model.training.labels is None:
        return "Add `training` and `label` to the target: the rows to train on, and their true answers."
    if model.holdout is None or model.holdout.labels is None:
        return (
            "Add `holdout` to the target. The private model takes its scaling, categories and classes "
            "from those rows, because figures from the training rows would not be covered by epsilon."
        )
    labels, persons = model.holdout.labels, model.holdout.persons
    if (
        persons is not None
        and model.training.persons is not None
        and np.isin(persons, model.training.persons).any()
    ):
        return (
            "Split `training` and `holdout` by person. Some people are in both, and the private model "
            "takes figures from the holdout rows without noise, so epsilon would not cover them."
        )
    holders = np.unique([labels, np.arange(len(labels)) if persons is None else persons], axis=1)[0]
    _, counts = np.unique(holders[holders >= 0], return_counts=True)
    if model.bare.api.classes and (counts >= MIN_HOLDERS).sum() < 2:
        return f"Add rows to `holdout`: it needs two classes with at least {MIN_HOLDERS} people each."
    return None


def _candidates(model: Model, _findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    usual = _candidate(model, USUAL_EPSILON, settings)
    if usual.quality_loss > settings.constraints.max_quality_loss:
        yield _candidate(model, WEAK_EPSILON, settings)
    yield usual
    yield _candidate(model, STRONG_EPSILON, settings)


def _candidate(model: Model, epsilon: float, settings: Settings) -> Candidate[Model]:
    from auditor.models.mitigations.dp_network import train_network  # it loads torch and onnx
    from auditor.models.mitigations.dp_sgd import DELTA

    settings.progress(f"DP training at epsilon {epsilon}")
    rng = settings.rng("dp_training", epsilon)  # seeded noise will do: this model is never written
    network = train_network(model, epsilon, lambda: int(rng.integers(2**32)))
    retrained = network.in_place_of(model)
    cost = cost_of(model, model.bare, retrained.bare)
    alone = " for this output alone" if model.target.output.column is not None else ""
    return Candidate(
        label=f"Train{alone} with differential privacy at epsilon {network.epsilon:.2f}",
        setting=epsilon,
        apply=partial(behind_api_of, retrained=retrained),
        command=f"auditor harden TARGET --epsilon {epsilon}",
        cost=cost.metrics,
        facts=cost.facts | {"epsilon": round(network.epsilon, 6), "delta": DELTA},
        quality_loss=cost.quality_loss,
    )


DP_TRAINING = Mitigation(
    "dp_training",
    PEOPLE_ATTACKS,
    _candidates,
    unmeasurable=why_not_private,
    side_effects=("extraction",),
    retrains=True,
)
