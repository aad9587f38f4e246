"""Whether the model is fed as it was trained.

A model that gets the wrong scale or order of columns answers nonsense, which no attack can learn anything
from: it would pass.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditor.core.intervals import MIN_SCORED
from auditor.models.features import Rows
from auditor.models.graph import Graph
from auditor.models.labels import inferred_classes, label_indices
from auditor.models.landmarks import misfit, off_scale
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.models.outputs import Reading
from auditor.models.predictor import Predictor
from auditor.models.refeeding import Feed, Trial, balanced, better_feed, other_feeds, standardiser
from auditor.models.rows import plausible_rows

ROWS = 4000
MIN_Z = 2.33
"""Better than chance, at the 1% level."""
MIN_SKILL = 0.05
MISFED = "The model seems not to be fed as it was trained"
ADVICE = (
    "Check that the statistics list the features in the model's order and units, "
    "and that `inputs` describes any encoding or scaling done outside the model."
)

# These models are rightly certain of most rows.
_DECISIVE = ("TreeEnsemble", "TopK", "ReduceLogSumExp")


def find_doubt(
    model: Model, predictor: Predictor, reading: Reading, graph: Graph | None, orders: Sequence[Sequence[str]]
) -> str | None:
    """`orders` are those of the columns in the data files."""
    real = [each for each in (model.training, model.holdout) if each]
    labelled = [each for each in real if each.labels is not None]
    drawn = plausible_rows(model.statistics.features, ROWS, np.random.default_rng(0))
    rows = np.vstack([each.rows[:ROWS] for each in real] or [drawn])
    matrix, trial = predictor.encode(rows if len(rows) >= 100 else np.vstack([rows, drawn])), None
    if labelled:
        examples = balanced(labelled[0])
        assert examples.labels is not None
        trial = Trial(
            predictor.encode(examples.rows), examples.labels, lambda m: reading.answers(predictor.outputs(m))
        )
    operators = predictor.operators.get(reading.scores or reading.label or "", ())
    smooth = bool(operators) and not any(name.startswith(_DECISIVE) for name in operators)

    if graph and (
        cause := misfit(graph, predictor, np.vstack([matrix, predictor.encode(_extremes(model, drawn))]))
    ):
        return f"{MISFED}: {cause}. {ADVICE}"
    if trial and (feed := better_feed(trial, other_feeds(matrix, predictor.columns, orders))):
        return f"{MISFED}: it answers clearly better {feed.description}. {ADVICE}"
    if smooth and (doubt := _odd_inputs(predictor, matrix, trial)):
        return doubt
    # Skill on the training rows proves the feed, even where the model has learnt nothing but those rows.
    skilled = [each for each in labelled if _has_skill(model.bare, each)]
    if model.training and skilled and skilled[0] is model.training:
        return None
    scored = model.holdout or model.training
    answers = model.bare.answer(scored.rows if scored else drawn)
    if doubt := _constant(answers, model.bare, real=bool(scored)):
        return doubt
    if labelled and not skilled:
        return f"The model's answers are no better than chance at matching the labels. {ADVICE} Check `label` too."
    if not labelled and smooth and _saturated(answers):
        certain = (
            "The model is utterly certain of nearly every answer, which suggests numbers on a wrong scale."
        )
        return f"{certain} {ADVICE} If all is right, holdout rows with a `label` would show it."
    if not labelled and (typical := _typical_of_classes(model)) and not _has_skill(model.bare, typical):
        return f"The model is no better than chance on rows drawn from each class's figures. {ADVICE}"
    return None


def _extremes(model: Model, drawn: Rows) -> Rows:
    """The published minima and maxima, which a sample seldom reaches."""
    bounds = np.array([(f.min, f.max) for f in model.statistics.features], dtype=float).T
    real = model.holdout or model.training
    return np.where(np.isnan(bounds), (real.rows if real else drawn)[:1], bounds)


def _odd_inputs(predictor: Predictor, matrix: Rows, trial: Trial | None) -> str | None:
    """Centres and scales in the target file that do not belong to their features, unless labels bear them out."""
    scaled = [at for at, c in enumerate(predictor.columns) if c.measured and (c.center, c.scale) != (0, 1)]
    if not scaled:
        return None
    center, scale = np.array([(predictor.columns[at].center, predictor.columns[at].scale) for at in scaled]).T
    odd = [scaled[at] for at in off_scale(matrix[:, scaled] * scale + center, center, scale)]
    forgotten = [at for at, c in enumerate(predictor.columns) if c.measured and at not in scaled]
    odd += [at for at in forgotten if np.ma.masked_invalid(matrix[:, at]).std() > 5]
    if not odd or (trial and trial.gain(Feed("", standardiser(matrix, odd)))[1] < -MIN_Z):
        return None
    names = ", ".join(f"'{predictor.columns[at].feature}'" for at in odd[:5])
    return f"{MISFED}: `center` and `scale` do not fit the values of {names}. {ADVICE}"


def _has_skill(victim: Victim, examples: Examples) -> bool:
    assert examples.labels is not None
    guesses, labels = victim.answer(examples.rows).predictions, examples.labels
    if not victim.api.classes:
        return bool(np.mean((guesses - labels) ** 2) < labels.var())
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


def _saturated(answers: Answers) -> bool:
    return answers.probabilities is not None and bool(
        np.mean(answers.probabilities.max(axis=1) > 1 - 1e-7) > 0.75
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
