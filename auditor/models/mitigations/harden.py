"""Make the files that `auditor harden` writes: a differentially private model, and its target file."""

import secrets
from pathlib import Path

import numpy as np

from auditor.core.documents import to_yaml
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.models.mitigations.costs import accuracies
from auditor.models.mitigations.dp_network import train_network
from auditor.models.mitigations.dp_sgd import DELTA, Seeds
from auditor.models.mitigations.dp_training import why_not_private
from auditor.models.model import Model

MIN_EPSILON, MAX_EPSILON = 0.05, 100
"""Below this the accountant finds no noise that is enough, and above it the guarantee means nothing."""


def harden(
    model: Model, *, name: str, epsilon: float, out: Path, seeds: Seeds = lambda: secrets.randbits(32)
) -> tuple[dict[Path, bytes], str]:
    """Return the files to write, and a summary for the terminal.

    In the files, only the weights depend on the training rows. The target file points to the statistics and
    the rows where they are, and the scores stay in the summary, since they involve the original model.
    """
    if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise InputError(Problem(f"--epsilon must be between {MIN_EPSILON} and {MAX_EPSILON}"))
    if reason := why_not_private(model):
        raise InputError(Problem(reason, key=("holdout" if model.training else "training",)))
    target, network = model.target, train_network(model, epsilon, seeds)
    assert target
    guarantee = [
        f"DP-SGD: epsilon {network.epsilon:.3f} at delta {DELTA:g}, by Opacus' RDP accountant.",
        "That holds for each training row. Scaling, categories and classes come from the holdout file alone.",
    ]
    paths = {key: path_from(out, getattr(target, key)) for key in ("statistics", "holdout", "training")}
    keys = {
        "kind": "model",
        "name": f"{name}, hardened",
        "model": "model.onnx",
        **paths,
        "label": target.label,
        "sensitive": list(target.sensitive),
        "exposure": target.exposure.model_dump(exclude_none=True) | {"output": model.victim.api.output},
        "output": network.output.model_dump(exclude_none=True),
        **({"classes": list(classes)} if (classes := network.schema.label.categories) else {}),
        "inputs": [entry.model_dump(mode="json", exclude_defaults=True) for entry in network.schema.inputs],
    }
    comment = "".join(f"# {line}\n" for line in guarantee)
    files = {out / "model.onnx": network.to_onnx(), out / "target.yaml": (comment + to_yaml(keys)).encode()}
    before, after, _ = accuracies(model, network.in_place_of(model), np.random.default_rng(0))
    score = "Accuracy" if model.bare.api.classes else "R²"
    cost = f"{score} on the holdout rows: {after:.3f}, against the original's {before:.3f}."
    return files, "\n".join([*guarantee, cost])
