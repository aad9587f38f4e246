"""DP training as a mitigation. It protects the people in the training data, and is no cure for extraction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.report import Finding
from auditor.models.mitigations.outputs import with_exposure
from auditor.models.model import Model

EPSILONS = (8, 3, 1)


def cannot_retrain(model: Model) -> str | None:
    if model.training is None or model.training.labels is None:
        return "Add `training` and `label` to the target: the rows to train on, and their true answers."
    if model.holdout is None and not model.bare.api.classes:
        return (
            "Add `holdout` to the target: a regressor's labels are scaled by rows that it is not trained on."
        )
    return None


def _candidates(model: Model, _findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    return (_candidate(model, epsilon, settings) for epsilon in (None, *EPSILONS))


def _candidate(model: Model, epsilon: float | None, settings: Settings) -> Candidate[Model]:
    from auditor.models.mitigations.retraining import accuracies, retrain  # it loads torch and onnx

    settings.progress(f"DP training at epsilon {epsilon}" if epsilon else "training without privacy")
    rng = settings.rng("dp_training", epsilon)  # seeded noise will do: this model is never written
    trained = retrain(model, epsilon, lambda: int(rng.integers(2**32)))
    before, after, lost = accuracies(model, trained.model, rng)
    facts = {"accuracy": round(after, 6), "accuracy_before": round(before, 6)}
    candidate = Candidate(
        label="The same network without privacy, for comparison",
        apply=partial(_with_network, trained=trained.model),
        setting=epsilon,
        cost={"accuracy_lost": lost},
        facts=dict(facts),
        reference=True,
    )
    if trained.epsilon is None:
        return candidate
    return replace(
        candidate,
        label=f"Train with differential privacy at epsilon {trained.epsilon:.2f}",
        command=f"auditor harden TARGET --epsilon {epsilon}",
        facts=candidate.facts | {"epsilon": round(trained.epsilon, 6), "delta": trained.delta},
        reference=False,
    )


def _with_network(model: Model, trained: Model) -> Model:
    return with_exposure(
        replace(model, bare=trained.bare, doubt=trained.doubt), {"output": model.victim.api.output}
    )


DP_TRAINING = Mitigation(
    "dp_training",
    ("membership", "attribute_inference"),
    _candidates,
    unmeasurable=cannot_retrain,
    side_effects=("extraction",),
    search="all",
)
