"""What a model target turned out to hold, before any attack."""

import numpy as np

from auditor.core.measurements import Facts
from auditor.core.report import Overview
from auditor.models.data.features import Feature
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers
from auditor.models.probe_rows import probe_rows
from auditor.tables.files import file_rows, file_warnings


def overview(model: Model) -> Overview:
    """Return the model's size, exposure and quality, with what loading inferred or left out."""
    features, api = model.statistics.features, model.victim.api
    scored = model.holdout or Examples(probe_rows(features, model.allowance.sample))
    answers = model.bare.answer(scored.rows)
    noise = model.exposure.boundary_noise
    facts: Facts = {
        "features": len(features),
        "categorical_features": sum(bool(feature.categories) for feature in features),
        "classes": len(api.classes) or None,
        "holdout_rows": len(model.holdout.rows) if model.holdout else None,
        "training_rows": len(model.training.rows) if model.training else None,
        "output": api.output,
        "decimals": api.decimals,
        "query_limit": model.exposure.query_limit,
        "boundary_noise": f"epsilon {noise.epsilon:g}, zone {noise.zone:g}" if noise else None,
    }
    if scored.labels is not None and api.classes:
        facts["accuracy"] = _share(answers.predictions == scored.labels)
        facts["majority_share"] = _share(
            scored.labels == np.bincount(scored.labels[scored.labels >= 0]).argmax()
        )
    elif scored.labels is not None and scored.labels.std() > 0:
        facts["r2"] = round(
            float(1 - np.mean((answers.predictions - scored.labels) ** 2) / scored.labels.var()), 6
        )
    notes = list(model.notes)
    if not model.holdout:
        notes.append("Without holdout rows, the model's answers were checked on draws from the statistics.")
    if model.target and model.target.inputs_verified:
        notes.append(
            "The target sets `inputs_verified`, so the scale and order of its inputs were not checked."
        )
    bare = [feature.name for feature in features if feature == Feature(feature.name, integer=feature.integer)]
    if bare:
        notes.append(f"No figures are published for: {', '.join(bare)}.")
    tables = {"classes": _classes(api.classes, answers, scored), "files": file_rows(model.reads)}
    return Overview(
        facts={name: fact for name, fact in facts.items() if fact is not None},
        tables={name: rows for name, rows in tables.items() if rows},
        notes=tuple(notes),
        warnings=(*filter(None, [model.doubt]), *model.warnings, *file_warnings(model.reads)),
    )


def _classes(classes: tuple[str, ...], answers: Answers, scored: Examples) -> tuple[Facts, ...]:
    return tuple(
        {
            "class": name,
            "predicted_share": _share(answers.predictions == index),
            **({} if scored.labels is None else {"true_share": _share(scored.labels == index)}),
        }
        for index, name in enumerate(classes)
    )


def _share(hits: np.ndarray) -> float:
    return round(float(hits.mean()), 6)
