"""DP training as a mitigation. It protects the people in the training data, and is no cure for extraction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.mitigations.costs import accuracies
from auditor.models.mitigations.dp_data import MIN_HOLDERS
from auditor.models.model import Model

EPSILONS = (8, 3, 1)
"""From a weak guarantee to a strong one, over the range that published deployments use."""


def why_not_private(model: Model) -> str | None:
    """Return what the target lacks for DP training, if anything."""
    if model.training is None or model.training.labels is None:
        return "Add `training` and `label` to the target: the rows to train on, and their true answers."
    if model.holdout is None or model.holdout.labels is None:
        return (
            "Add `holdout` to the target. The private model takes its scaling, categories and classes "
            "from those rows, because figures from the training rows would not be covered by epsilon."
        )
    labels = model.holdout.labels
    _, counts = np.unique(labels[labels >= 0], return_counts=True)
    if model.bare.api.classes and (counts >= MIN_HOLDERS).sum() < 2:
        return f"Add rows to `holdout`: it needs two classes with at least {MIN_HOLDERS} rows each."
    return None


def _candidates(model: Model, _findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    return (_candidate(model, epsilon, settings) for epsilon in (None, *EPSILONS))


def _candidate(model: Model, epsilon: float | None, settings: Settings) -> Candidate[Model]:
    from auditor.models.mitigations.dp_network import train_network  # it loads torch and onnx
    from auditor.models.mitigations.dp_sgd import DELTA

    settings.progress(f"DP training at epsilon {epsilon}" if epsilon else "training without privacy")
    rng = settings.rng("dp_training", epsilon)  # seeded noise will do: this model is never written
    network = train_network(model, epsilon, lambda: int(rng.integers(2**32)))
    before, after, lost = accuracies(model, network.in_place_of(model), rng)
    candidate = Candidate(
        label="The same network without privacy, for comparison",
        setting=epsilon,
        apply=network.in_place_of,
        cost={"accuracy_lost": lost},
        facts={"accuracy": round(after, 6), "accuracy_before": round(before, 6)},
        reference=True,
    )
    if network.epsilon is None:
        return candidate
    return replace(
        candidate,
        label=f"Train with differential privacy at epsilon {network.epsilon:.2f}",
        command=f"auditor harden TARGET --epsilon {epsilon}",
        facts=candidate.facts | {"epsilon": round(network.epsilon, 6), "delta": DELTA},
        reference=False,
    )


DP_TRAINING = Mitigation(
    "dp_training",
    ("membership", "attribute_inference"),
    _candidates,
    unmeasurable=why_not_private,
    side_effects=("extraction",),
    retrains=True,
)
