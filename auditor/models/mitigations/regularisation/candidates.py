"""Choose regularised recipes, fit them on all training rows, and offer each as a replacement model."""

import shlex
from collections.abc import Callable, Iterator, Sequence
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
from auditor.models.mitigations.regularisation.family import other_estimators, own_estimator
from auditor.models.mitigations.regularisation.fitting import Refit, fit, with_decisions_kept
from auditor.models.mitigations.regularisation.selection import Rung, TrainingSet, groups_of, rank
from auditor.models.model import Model
from auditor.models.recipes.recipe import Recipe

USUAL_LIMITS = {"auc": 0.6, "worst_group_auc": 0.65}
"""The default policy's. They are aimed at where no rule on membership says otherwise."""
AIMS = (0.75, 0.4, 0.1)
"""The leak that each attempt aims at, as a share of what would pass. They are few: each costs an attack."""
INTERVAL_ERRORS = 2.5
"""The audit's intervals reach about this many standard errors, to allow for the best of its strategies."""
MIN_ROOM = 0.3
"""Of a rule's range above chance. Where the interval leaves less, aiming lower would only cost quality."""


def candidates(model: Model, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Model]]:
    """Yield the best recipe that is likely to pass, and then ever safer ones."""
    settings.progress("searching for a regularised recipe")
    host = model if model.graph else with_blank_graph(model)
    data, scale = _training_set(model, host)
    room = _room(model, data, findings)

    def leak(rung: Rung) -> float:
        """Return the rung's greatest leak, as a share of what would pass."""
        aucs = {"auc": rung.auc, "worst_group_auc": rung.worst_group_auc}
        return max((aucs[metric] - 0.5) / own for metric, own in room.items())

    gaps = bool(np.isnan(data.features).any())
    own = own_estimator(model, gaps=gaps)
    rungs = rank(own, data) if own else []
    if not any(leak(rung) <= 1 for rung in rungs):
        rungs += [rung for each in other_estimators(data.classes, gaps=gaps) for rung in rank(each, data)]

    @cache
    def candidate(recipe: Recipe) -> Candidate[Model]:
        settings.progress("retraining")
        return _candidate(model, host, recipe, data, scale, settings)

    chosen = _best(rungs, leak, AIMS[0])
    spare = settings.constraints.max_quality_loss - candidate(chosen.recipe).quality_loss
    if spare < 0 and (milder := _best(rungs, leak, 1)) is not chosen:
        yield candidate(milder.recipe)  # without a margin, it may still pass
    yield candidate(chosen.recipe)
    lowest_quality = chosen.quality - spare
    for aim in AIMS[1:]:
        # Of two that seem to leak alike, the one that has learnt less is the safer.
        safer = [rung for rung in rungs if (leak(rung), rung.quality) < (leak(chosen), chosen.quality)]
        if safer:
            chosen = _best([rung for rung in safer if rung.quality >= lowest_quality] or safer, leak, aim)
            yield candidate(chosen.recipe)


def _room(model: Model, data: TrainingSet, findings: Sequence[Finding]) -> dict[str, float]:
    """Return how far above 0.5 each AUC may lie, if its whole interval is to be within the rule's limit."""
    rules = [check.rule for finding in findings for check in finding.checks]
    limits = {rule.metric: rule.limit for rule in rules if rule.metric in USUAL_LIMITS} or USUAL_LIMITS
    members = len(data.labels)
    variance = (1 / members + 1 / len(scoring_rows(model).rows)) / 12  # of an AUC near 0.5
    shares = {"auc": 1, "worst_group_auc": np.bincount(groups_of(data)).min() / members}
    return {
        metric: max(
            limit - 0.5 - INTERVAL_ERRORS * (variance / shares[metric]) ** 0.5, MIN_ROOM * (limit - 0.5), 1e-3
        )
        for metric, limit in limits.items()
    }


def _best(rungs: Sequence[Rung], leak: Callable[[Rung], float], aim: float) -> Rung:
    """Return the rung of the highest quality that leaks no more than `aim`, or else the safest."""
    bound = max(aim, min(map(leak, rungs)))
    return max((rung for rung in rungs if leak(rung) <= bound), key=lambda rung: rung.quality)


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
        refit = fit(recipe, data.features, data.labels, data.classes)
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
            yield f"# then multiply the odds of {name!r} by {factor:g}, to answer it as often as before"
