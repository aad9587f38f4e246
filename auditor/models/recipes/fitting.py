"""Fitting a recipe on subsets of the candidates, and asking the fitted models, on all cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.core.threads import on_all_cores
from auditor.models.candidates.record import Candidates, Mask
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers
from auditor.models.recipes.inputs import Inputs, encoder_for
from auditor.models.recipes.quick_scorer import MAX_LEAVES, quick_scorer
from auditor.models.recipes.recipe import Recipe, new_estimator

RawAnswers = NDArray[np.float32]
"""Rows by classes of probabilities, or one column of a regressor's values."""


@dataclass(frozen=True, eq=False)
class FittedModels:
    """Models of one recipe, each trained on a subset of the candidates."""

    people: Candidates
    encode: Callable[[Rows], Inputs]
    trained_on: Mask
    """Models by candidates."""
    predictors: Sequence[Callable[[Inputs], RawAnswers]]
    answers: RawAnswers
    """Of each model, for every candidate."""

    def ask(self, rows: Rows) -> RawAnswers:
        """Return each model's answers for other rows."""
        inputs = self.encode(rows)
        return np.array(on_all_cores(lambda predict: predict(inputs), self.predictors))


def fit_models(
    recipe: Recipe, people: Candidates, trained_on: Mask, purpose: str, *, informed: bool = True
) -> FittedModels:
    """Fit the recipe once for each row of `trained_on`.

    Each model also gets the background's members or, if it is not `informed`, as many people at random.
    """
    encode, rest = encoder_for(recipe, people), people.background
    inputs = encode(np.vstack([people.rows, rest.rows]) if rest else people.rows)
    labels = np.concatenate([people.labels, rest.labels]) if rest else people.labels
    asked = inputs[: len(people)]
    seeds = people.rng(purpose).integers(2**31, size=len(trained_on))
    estimators = [new_estimator(recipe, int(seed)) for seed in seeds]

    def fit(index: int) -> tuple[Callable[[Inputs], RawAnswers], RawAnswers]:
        chosen = trained_on[index]
        if rest:
            at_random = people.rng(purpose, index).permutation(rest.member[rest.first_rows])[rest.persons]
            chosen = np.concatenate([chosen, rest.member if informed else at_random])
        rows = np.flatnonzero(chosen)
        predict = fit_predictor(estimators[index], inputs.take(rows, axis=0), labels[rows], people.classes)
        return predict, predict(asked)

    predictors, answers = zip(*on_all_cores(fit, range(len(trained_on))), strict=True)
    return FittedModels(people, encode, trained_on, predictors, np.array(answers))


def fit_predictor(
    estimator: Any, inputs: Inputs, labels: NDArray[Any], classes: int
) -> Callable[[Inputs], RawAnswers]:
    """Fit the estimator, and return what answers for it: with a column for every class, seen or not."""
    if not classes:
        # Networks and support vectors expect labels of about unit size. Trees are indifferent.
        scaled = type(estimator).__name__ in ("MLPRegressor", "SVR")
        center, scale = (labels.mean(), labels.std() or 1) if scaled else (0, 1)
        estimator.fit(inputs, (labels - center) / scale)
        value = _quick_scorer(estimator, inputs) or estimator.predict
        return lambda asked: np.float32(center + scale * value(asked)).reshape(-1, 1)
    seen, codes = np.unique(labels.astype(int), return_inverse=True)
    if len(seen) > 1:
        estimator.fit(inputs, codes)
    score = _quick_scorer(estimator, inputs)

    def predict(asked: Inputs) -> RawAnswers:
        answers = np.zeros((len(asked), classes), np.float32)
        answers[:, seen] = _probabilities(estimator, score, asked) if len(seen) > 1 else 1
        return answers

    return predict


def _quick_scorer(estimator: Any, inputs: Inputs) -> Callable[[Any], Any] | None:
    """Return a quicker way to LightGBM's raw scores, if that is the estimator and its inputs have no gaps."""
    small = hasattr(estimator, "booster_") and (estimator.num_leaves or 0) <= MAX_LEAVES
    if small and isinstance(inputs, np.ndarray) and not np.isnan(inputs).any():
        return quick_scorer(estimator.booster_.model_to_string())
    return None


def _probabilities(estimator: Any, score: Callable[[Any], Any] | None, inputs: Inputs) -> Any:
    from scipy.special import softmax

    if score:
        scores = score(inputs)
        return softmax(np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores, axis=1)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(inputs)
    scores = estimator.decision_function(inputs)
    return softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)


def as_answers(raw: RawAnswers, own: RawAnswers, victims: Answers) -> Answers:
    """Return a fitted model's `raw` answers in the victim's form.

    `own` and `victims` are what the two answer for the candidates. With two classes, the threshold is set so
    that both flag equally many of them, which follows the victim's threshold and class weights alike.
    """
    if raw.shape[1] == 1:
        return Answers(raw[:, 0].astype(float))
    if raw.shape[1] > 2:
        predictions = raw.argmax(axis=1)
    else:
        predictions = (raw[:, 1] > np.quantile(own[:, 1], np.mean(victims.predictions == 0))).astype(np.int64)
    return Answers(predictions, None if victims.probabilities is None else raw.astype(float))
