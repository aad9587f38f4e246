"""Whether the model does better than chance, and gives more than one answer."""

import numpy as np
import pandas as pd

from auditor.models.data.labels import inferred_classes, label_indices
from auditor.models.data.rows import PROBE_ROWS, plausible_rows, probe_rows
from auditor.models.input_checks.perturbations import row_scores, standard_error
from auditor.models.model import Examples, Model, balanced_sample
from auditor.models.oracle import Victim
from auditor.stats.intervals import MIN_SCORED

MIN_Z = 2.33
"""Better than chance, at the 1% level."""
MIN_SKILL = 0.05
"""The least informedness, or rank correlation for a regressor, however many rows make it significant."""
MIN_OTHERS_IF_REAL = 0.1
"""The share of a small file's rows that must get another answer than the commonest."""
MIN_OTHERS_IF_DRAWN = 0.05
"""The same for made-up rows, where a few other answers are no sign of a model of rare events."""
ADVICE = (
    "Check that the statistics list the features in the model's order and units, "
    "and that `inputs` describes any encoding or scaling done outside the model."
)


def lack_of_skill(model: Model) -> str | None:
    """Return a warning if the model nearly always gives one answer, or is no better than chance."""
    count, scored = model.allowance.sample, model.holdout or model.training
    labelled = [each for each in (model.training, model.holdout) if each and each.labels is not None]
    skilled = next((each for each in labelled if _is_skilled_on(model, each)), None)
    # Skill on the training rows shows a sound model, even one that has learnt nothing but those rows.
    # And a sample of a larger file could miss the few rows that a skilled model of rare events flags.
    if skilled and (skilled is model.training or len(skilled.rows) > count):
        return None
    if doubt := _one_answer(model, scored):
        return doubt
    if labelled and not skilled:
        return f"The model's answers match the labels no better than chance. {ADVICE} Check `label` too."
    typical = None if labelled or model.target.inputs_verified else _typical_of_classes(model)
    if typical and not _has_skill(model.bare, typical):
        return f"The model is no better than chance on rows drawn from each class's figures. {ADVICE}"
    return None


def _is_skilled_on(model: Model, examples: Examples) -> bool:
    """Tell whether the model beats chance on a file's rows, or on the sample of them that it may be sent."""
    sample = balanced_sample(examples, model.allowance.sample)
    if _has_skill(model.bare, sample):
        return True
    if len(examples.rows) <= model.allowance.sample or model.bare.api.output != "probabilities":
        return False
    # A small sample may hold too few decisions to show it, while the AUC of the scores does.
    labels = np.asarray(sample.labels)
    gains = row_scores(model.bare.answer(sample.rows), labels) - 0.5
    return bool(gains.mean() > max(MIN_Z * standard_error(gains, labels), MIN_SKILL / 2))


def _has_skill(victim: Victim, examples: Examples) -> bool:
    """Tell whether the predictions match the labels significantly better than chance."""
    assert examples.labels is not None
    guesses, labels = victim.answer(examples.rows).predictions, examples.labels
    if not victim.api.classes:
        # Spearman's correlation, as the model may have been trained on a transform of the label.
        ranks = pd.DataFrame({"guess": guesses, "label": labels}).corr("spearman").to_numpy()[0, 1]
        return bool(abs(ranks) > max(MIN_Z / len(labels) ** 0.5, MIN_SKILL))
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


def _one_answer(model: Model, real: Examples | None) -> str | None:
    """Return a warning if nearly all rows get the same answer. Without real rows, drawn ones are asked."""
    count = model.allowance.sample
    rows = real.rows[:count] if real else probe_rows(model.statistics.features, count)
    total, predictions = len(rows), model.bare.answer(rows).predictions
    others = total - int(np.unique(predictions.astype(np.float32), return_counts=True)[1].max())
    needed = min(MIN_SCORED / len(real.rows), MIN_OTHERS_IF_REAL) if real else MIN_OTHERS_IF_DRAWN
    if others / total >= needed:
        return None
    rare = "more holdout rows" if real else "holdout rows"
    return (
        f"The model gives the same answer to {total - others:,} of {total:,} "
        f"{'real rows' if real else 'rows drawn from the statistics'}. {ADVICE} "
        f"A model of rare events needs {rare}, so that it flags at least {MIN_SCORED} of them, "
        "and `output.threshold` if it is used with one."
    )


def _typical_of_classes(model: Model) -> Examples | None:
    """Return rows drawn from the figures of each class, labelled with that class."""
    by_class, classes = model.statistics.by_class, model.bare.api.classes
    if len(by_class) < 2:
        return None
    rng, count = np.random.default_rng(0), min(2 * PROBE_ROWS, model.allowance.sample) // len(by_class) + 1
    rows = np.vstack([plausible_rows(own, count, rng) for own in by_class.values()])
    names = np.repeat(list(by_class), count)
    classes = inferred_classes(classes, names, model.bare.answer(rows).predictions.astype(np.int64))
    labels = label_indices(names, classes)
    return Examples(rows, labels) if (labels >= 0).all() else None
