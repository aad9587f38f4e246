"""A differentially private model to release, with its target file."""

import secrets
from pathlib import Path

import numpy as np

from auditor.core.documents import to_yaml
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.models.mitigations.dp_training import cannot_retrain
from auditor.models.mitigations.retraining import accuracies, retrain
from auditor.models.model import Model

MIN_EPSILON, MAX_EPSILON = 0.05, 100
GENERATOR = "torch's Mersenne Twister, seeded from the system's entropy at every step"


def harden(model: Model, *, name: str, epsilon: float, out: Path) -> tuple[dict[Path, bytes], str]:
    """The files to write, and a summary. The noise never comes from a seed, so no two runs are alike."""
    if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise InputError(Problem(f"--epsilon must be between {MIN_EPSILON} and {MAX_EPSILON}"))
    if reason := cannot_retrain(model):
        raise InputError(Problem(reason, key=("training",)))
    assert model.target
    trained = retrain(model, epsilon, lambda: secrets.randbits(32))
    summary = [
        f"DP-SGD: epsilon {trained.epsilon:.3f} at delta {trained.delta:g}, by Opacus' RDP accountant.",
        "That holds for each training row, and takes the statistics as public.",
        f"Noise: {GENERATOR}.",
    ]
    if model.holdout:
        before, after, _ = accuracies(model, trained.model, np.random.default_rng(0))
        score = "Accuracy" if model.bare.api.classes else "R²"
        summary.append(f"{score} on the holdout rows: {after:.3f}, against the original's {before:.3f}.")
    summary += filter(None, [trained.model.doubt])
    rows = {
        key: path_from(out, path)
        for key, path in (("holdout", model.target.holdout), ("training", model.target.training))
        if isinstance(path, Path)
    }
    keys = {"kind": "model", "name": f"{name}, hardened"} | rows | trained.keys
    comment = "".join(f"# {' '.join(line.split())}\n" for line in summary)
    files = trained.files | {"target.yaml": (comment + to_yaml(keys)).encode()}
    return {out / file: content for file, content in files.items()}, "\n".join(summary)
