"""Whether the model is fed as it was trained.

A model that gets the wrong scale or order of columns answers nonsense, which no attack can learn anything
from: it would pass.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditor.models.data.labels import inferred_classes, label_indices
from auditor.models.data.rows import plausible_rows
from auditor.models.input_checks.misfeed import misfeed
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.reading import Reading
from auditor.stats.intervals import MIN_SCORED

ROWS = 4000
MIN_Z = 2.33
"""Better than chance, at the 1% level."""
MIN_SKILL = 0.05
ADVICE = (
    "Check that the statistics list the features in the model's order and units, "
    "and that `inputs` describes any encoding or scaling done outside the model."
)


def find_doubt(
    model: Model, predictor: Predictor, reading: Reading, graph: Graph | None, orders: Sequence[Sequence[str]]
) -> str | None:
    """`orders` are those of the columns in the data files."""
    drawn = plausible_rows(model.statistics.features, ROWS, np.random.default_rng(0))
    verified = model.target is not None and model.target.inputs_verified
    if not verified and (cause := misfeed(model, predictor, reading, graph, orders, drawn)):
        return (
            f"The model seems not to be fed as it was trained: {cause}. {ADVICE} "
            "If production does feed it so, set `inputs_verified: true`."
        )
    labelled = [each for each in (model.training, model.holdout) if each and each.labels is not None]
    skilled = [each for each in labelled if _has_skill(model.bare, each)]
    # Skill on the training rows shows a sound model, even one that has learnt nothing but those rows.
    if skilled and skilled[0] is model.training:
        return None
    scored = model.holdout or model.training
    if doubt := _constant(model.bare.answer(scored.rows if scored else drawn), model.bare, real=bool(scored)):
        return doubt
    if labelled and not skilled:
        return f"The model's answers match the labels no better than chance. {ADVICE} Check `label` too."
    typical = None if labelled or verified else _typical_of_classes(model)
    if typical and not _has_skill(model.bare, typical):
        return f"The model is no better than chance on rows drawn from each class's figures. {ADVICE}"
    return None


def _has_skill(victim: Victim, examples: Examples) -> bool:
    assert examples.labels is not None
    guesses, labels = victim.answer(examples.rows).predictions, examples.labels
    if not victim.api.classes:
        # An overfitted regressor may do worse than the mean, but not worse than another row's label would.
        in_range = np.mean((guesses - labels) ** 2) < 2 * labels.var() and guesses.std() > 0
        return bool(
            in_range and np.corrcoef(guesses, labels)[0, 1] > max(MIN_Z / len(labels) ** 0.5, MIN_SKILL)
        )
    guesses, labels = guesses[labels >= 0].astype(np.int64), labels[labels >= 0].astype(np.int64)
    guessed, true = (
        np.bincount(each, minlength=len(victim.api.classes)) / len(each) for each in (guesses, labels)
    )
    chance = guessed @ true
    gain = np.mean(guesses == labels) - chance
    # Cohen's kappa and its variance under independence (Fleiss, Cohen and Everitt, 1969).
    variance = (chance + chance**2 - (guessed * true) @ (guessed + true)) / len(labels)
    # Informedness, unlike kappa, does not punish a model of rare events for its false alarms.
    return bool(gain > MIN_Z * np.sqrt(abs(variance)) + 1e-12 and gain >= MIN_SKILL * (1 - true @ true))


def _constant(answers: Answers, victim: Victim, *, real: bool) -> str | None:
    total, predictions = len(answers.predictions), answers.predictions
    counts = np.unique(
        predictions if victim.api.classes else predictions.astype(np.float32), return_counts=True
    )[1]
    others = total - int(counts.max())
    # On made-up rows, a few other answers are no sign of a model of rare events.
    if others >= (min(MIN_SCORED, total / 10) if real else total / 20):
        return None
    rare = "more holdout rows" if real else "holdout rows"
    return (
        f"The model gives one and the same answer to {total - others:,} of {total:,} "
        f"{'real rows' if real else 'rows drawn from the statistics'}. {ADVICE} "
        f"A model of rare events needs {rare}, so that it flags at least {MIN_SCORED} of them."
    )


def _typical_of_classes(model: Model) -> Examples | None:
    by_class, classes = model.statistics.by_class, model.bare.api.classes
    if len(by_class) < 2:
        return None
    rng, count = np.random.default_rng(0), ROWS // len(by_class) + 1
    typical = Examples(np.vstack([plausible_rows(own, count, rng) for own in by_class.values()]))
    names = np.repeat(list(by_class), count)
    classes = inferred_classes(classes, names, model.bare.answer(typical.rows).predictions.astype(np.int64))
    labels = label_indices(names, classes)
    return replace(typical, labels=labels) if (labels >= 0).all() else None
