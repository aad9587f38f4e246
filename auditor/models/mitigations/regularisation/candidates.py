"""Choose regularised recipes, fit them on all training rows, and offer each as a replacement model."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from auditor.core.kinds import Candidate, Settings
from auditor.core.report import Finding
from auditor.core.threads import one_thread
from auditor.models.candidates.label_scale import LabelScale
from auditor.models.load import with_onnx
from auditor.models.mitigations.costs import cost_of, label_scale, scoring_rows
from auditor.models.mitigations.graphs.blank import with_blank_graph
from auditor.models.mitigations.graphs.predictor import with_predictor
from auditor.models.mitigations.graphs.preprocessing import feature_matrix
from auditor.models.mitigations.outputs import behind_api_of
from auditor.models.mitigations.regularisation.attempts import allowed_excess_auc, order_of_attempts
from auditor.models.mitigations.regularisation.family import other_estimators, own_estimator
from auditor.models.mitigations.regularisation.fitting import Refit, new_refit, with_decisions_kept
from auditor.models.mitigations.regularisation.selection import Rung, TrainingSet, rank
from auditor.models.model import Model
from auditor.models.recipes.recipe import Recipe


def candidates(model: Model, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    """Yield the best recipe that is likely to pass, then safer ones, and last one that costs too much."""
    settings.progress("searching for a regularised recipe")
    host = model if model.graph else with_blank_graph(model)
    data, scale = _training_set(model, host)
    gaps = bool(np.isnan(data.features).any())
    own = own_estimator(model, gaps=gaps)
    others = [
        each for each in other_estimators(data.classes, gaps=gaps) if not own or each.family != own.family
    ]

    @cache
    def candidate(rung: Rung) -> Candidate[Model]:
        settings.progress("retraining")
        return _candidate(model, host, rung.recipe, data, scale, settings)

    def spare_quality(rung: Rung) -> float:
        return settings.constraints.max_quality_loss - candidate(rung).quality_loss

    attempts = order_of_attempts(
        rank(own, data) if own else [],
        cache(lambda: [rung for each in others for rung in rank(each, data)]),
        allowed_excess_auc(findings, data, holdout_rows=len(scoring_rows(model).rows)),
        spare_quality,
    )
    for number, each in enumerate(map(candidate, attempts), 1):
        yield replace(each, label=f"{each.label} (recipe {number})") if number > 1 else each


def _training_set(model: Model, host: Model) -> tuple[TrainingSet, LabelScale]:
    """Return the labelled training rows, and the scale that a regressor's labels are put on."""
    training, classes = model.training, len(model.bare.api.classes)
    assert training and training.labels is not None  # noqa: PT018
    labels, scale = training.labels.astype(float), np.positive if classes else label_scale(model)
    usable = labels >= 0 if classes else np.isfinite(scale(labels))
    rows, labels = training.rows[usable], scale(labels[usable])
    persons = np.arange(len(rows)) if training.persons is None else training.persons[usable]
    return TrainingSet(feature_matrix(host, rows), labels, persons, classes), scale


def _candidate(
    model: Model, host: Model, recipe: Recipe, data: TrainingSet, scale: LabelScale, settings: Settings
) -> Candidate[Model]:
    examples = scoring_rows(model)
    with one_thread():
        refit = new_refit(recipe, data.features, data.labels, data.classes)
        if data.classes:
            decisions, threshold = model.bare.answer(examples.rows).predictions, model.bare.api.threshold
            refit = with_decisions_kept(refit, feature_matrix(host, examples.rows), decisions, threshold)
    retrained = with_onnx(host, with_predictor(host, refit).SerializeToString(), recipe=recipe)
    cost = cost_of(model, model.bare, retrained.bare)
    arguments = ", ".join(f"{name}={value!r}" for name, value in recipe.params.items())
    policy = "" if settings.policy == "default" else f" --policy {shlex.quote(settings.policy)}"
    return Candidate(
        label=f"Retrain as a regularised {recipe.estimator.rpartition('.')[2]}",
        setting=recipe,
        apply=partial(behind_api_of, retrained=retrained),
        recipe="\n".join([f"{recipe.estimator}({arguments})", *_remarks(refit, model, scale)]),
        command="auditor harden TARGET" + policy,
        cost=cost.metrics,
        facts=cost.facts,
        quality_loss=cost.quality_loss,
    )


def _remarks(refit: Refit, model: Model, scale: LabelScale) -> Iterator[str]:
    """Yield, as comments, what someone who trains the recipe themselves must also do."""
    if refit.center.any():
        yield "# on standardised features"
    if scale is not np.positive:
        curve = f"{scale.__name__}(label)" if isinstance(scale, np.ufunc) else "a monotone map of the label"
        yield f"# fitted on {curve}, which is the scale of the original's answers"
    for name, factor in zip(model.class_names, refit.mapping.max(axis=0), strict=False):
        if factor not in (0, 1):
            yield f"# with the odds of {name!r} multiplied by {factor:g}, to answer it as often as before"
