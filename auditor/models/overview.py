"""What a model target turned out to hold, before any attack."""

from collections.abc import Iterator

import numpy as np

from auditor.core.measurements import Facts
from auditor.core.onnx_lookups import find_lookups
from auditor.core.report import Overview
from auditor.models.mitigations.costs import r_squared, scoring_rows
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers
from auditor.stats.roc import binary_auc
from auditor.tables.files import file_rows, file_warnings

FEW_FLAGGED = 0.25
"""A threshold flags almost nobody if it flags under this share of as many people as have the outcome."""
RARE_OUTCOME = 0.02
"""The outcome's assumed share, where no labels show it."""
MIN_R2 = -1
"""What guessing another row's label scores. Answers that rank rows well do worse only on another scale."""


def overview(model: Model) -> Overview:
    """Return the model's size, exposure and quality, with what loading inferred or left out."""
    features, api = model.statistics.features, model.victim.api
    scored = scoring_rows(model, draws=model.allowance.sample)
    answers, notes = model.bare.answer(scored.rows), list(model.notes)
    noise = model.exposure.boundary_noise
    facts: Facts = {
        "access": model.access,
        "features": len(features),
        "categorical_features": sum(bool(feature.categories) for feature in features),
        "classes": len(api.classes) or None,
        "holdout_rows": len(model.holdout.rows) if model.holdout else None,
        "training_rows": len(model.training.rows) if model.training else None,
        "output": api.output,
        "decimals": api.decimals,
        "query_limit": model.exposure.query_limit,
        "boundary_noise": f"epsilon {noise.epsilon:g}, zone {noise.zone:g}" if noise else None,
        **(model.remote.facts if model.remote else {}),
    }
    if scored.labels is not None and api.classes:
        facts["accuracy"] = _share(answers.predictions == scored.labels)
        facts["majority_share"] = _share(
            scored.labels == np.bincount(scored.labels[scored.labels >= 0]).argmax()
        )
    elif scored.labels is not None and scored.labels.std() > 0:
        r2 = r_squared(np.asarray(answers.predictions, float), np.asarray(scored.labels, float)).value
        if r2 < MIN_R2 and not model.doubt:
            notes.append(
                "The model's answers may follow the labels on another scale, such as their logarithm."
            )
        else:
            facts["r2"] = round(r2, 6)
    facts |= _threshold_facts(model, answers, scored)
    notes += _scope_notes(model, len(scored.rows))
    bare = [feature.name for feature in features if feature.is_blank]
    if bare:
        notes.append(f"No figures are published for: {', '.join(bare)}.")
    tables = {"classes": _classes(model.class_names, answers, scored), "files": file_rows(model.reads)}
    return Overview(
        facts={name: fact for name, fact in facts.items() if fact is not None},
        tables={name: rows for name, rows in tables.items() if rows},
        notes=tuple(notes),
        warnings=(
            *filter(None, [model.doubt, _threshold_warning(model, answers, scored)]),
            *model.warnings,
            *_untested_tables(model),
            *file_warnings(model.reads),
        ),
    )


def _scope_notes(model: Model, scored: int) -> Iterator[str]:
    """Yield what the checks of the model left out."""
    if model.remote and not model.remote.limits.send_real_rows:
        yield "As `send_real_rows` is not set, the audit ran without any holdout or training rows."
    if not model.holdout:
        yield "Without holdout rows, the model's answers were checked on draws from the statistics."
    elif scored < len(model.holdout.rows):
        yield f"The model's quality was measured on {scored:,} of the holdout rows."
    if model.target.inputs_verified:
        yield "The target sets `inputs_verified`, so the scale and order of its inputs were not checked."


def _untested_tables(model: Model) -> Iterator[str]:
    """Warn of a recommender's embedding tables, whose reads only the audit of a trace tests."""
    lookups = find_lookups(model.graph.proto.graph) if model.graph else []
    if names := list(dict.fromkeys(lookup.name for lookup in lookups if len(lookup.stored.dims) == 2)):
        yield (
            f"The model reads embedding tables by its inputs ({', '.join(names)}). What those reads show an "
            "observer of memory was not tested: record them with `auditor.record`, and audit that trace."
        )


def _threshold_facts(model: Model, answers: Answers, scored: Examples) -> Facts:
    """Return the threshold of a model of two classes, with its AUC, and its recall of the second class."""
    if len(model.bare.api.classes) != 2 or answers.probabilities is None:
        return {}
    facts: Facts = {"decision_threshold": round(model.bare.api.threshold, 6)}
    if (
        scored.labels is not None
        and (auc := binary_auc(answers.probabilities[:, 1], scored.labels)) is not None
    ):
        facts |= {"model_auc": auc, "model_recall": _share(answers.predictions[scored.labels == 1] == 1)}
    return facts


def _threshold_warning(model: Model, answers: Answers, scored: Examples) -> str | None:
    """Warn where the usual threshold is assumed, and a deployment would hardly use it."""
    api, stated = model.bare.api, model.target.output.threshold
    if (
        len(api.classes) != 2
        or answers.probabilities is None
        or stated
        or api.threshold != 0.5
        or not model.holdout
    ):
        return None
    rare = int((answers.predictions == 1).mean() < 0.5)
    flagged = (answers.predictions == rare).mean()
    if flagged >= FEW_FLAGGED * (RARE_OUTCOME if scored.labels is None else (scored.labels == rare).mean()):
        return None
    return (
        f"At the usual threshold of one half, the model gives its rarer answer for only {flagged:.1%} of the "
        "holdout rows. If production uses another threshold, set `output.threshold`."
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
