"""The ways of scoring who is a member. A new one is a function that is listed in `STRATEGIES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.attacks.membership.learners import cross_fitted, learn_from_shadows
from auditor.models.attacks.membership.likelihood import MAIN_FIGURES, compare, evidence
from auditor.models.attacks.membership.observations import Observations, observe, reference_margins
from auditor.models.attacks.parameters import parameter_scores
from auditor.models.attacks.reference_models import stand_in_folds, stand_ins
from auditor.models.candidates.margins import closeness, likelihood, margins
from auditor.models.candidates.pool import answers_of, candidates_of
from auditor.models.model import Model
from auditor.stats.intervals import Floats


@dataclass(frozen=True)
class Scores:
    """One score for each row of the candidates; a higher one speaks for a member."""

    values: Floats
    control: Floats | None = None
    """The same scores with each person's stand-in in the victim's place. They correct for drift."""
    cross_fitted: bool = False
    """They come from a classifier that was taught the membership of the other people who are scored."""
    incomplete: str | None = None


def loss(model: Model, settings: Settings) -> Scores:
    """Score how well the answer fits the label (Yeom et al., arXiv:1709.01604)."""
    people = candidates_of(model, settings)
    own = margins(people, settings.cache.call(answers_of, model.victim, people))
    theirs = reference_margins(model, settings, stand_ins(model, settings), 0)[:, 0]
    control = theirs[stand_in_folds(people), np.arange(len(people))]
    return Scores(closeness(people, own), closeness(people, control))


def rmia(model: Model, settings: Settings) -> Scores:
    """Score that fit against that of shadows that never saw the person (offline RMIA, arXiv:2312.03262)."""
    seen = settings.cache.call(observe, model, settings)
    usual = np.average(likelihood(seen.people, seen.shadows[:, 0]), axis=0, weights=~seen.seen)
    ratios = likelihood(seen.people, seen.raw[:, 0]) / (1 + usual)
    return Scores(ratios[0], seen.through_stand_ins(lambda fold, rows: ratios[1 + fold, rows]))


def lira(model: Model, settings: Settings) -> Scores:
    """Score the likelihood ratio between the shadows that saw the person and those that did not."""
    seen = settings.cache.call(observe, model, settings)
    ratios = compare(seen.victim[0], seen.shadows[:, 0], seen.seen).log_ratio
    control = seen.through_stand_ins(lambda fold, rows: seen.stand_ins[fold, 0, rows])
    return Scores(ratios, compare(control, seen.shadows[:, 0], seen.seen).log_ratio)


def shadow(model: Model, settings: Settings) -> Scores:
    """Score with a classifier of the likelihood ratios and the surroundings, trained on the shadows alone."""
    _, (scores, control) = settings.cache.call(_shadow_scores, settings.cache.call(observe, model, settings))
    return Scores(scores, control)


def learned(model: Model, settings: Settings) -> Scores:
    """Score with a classifier that is taught the membership of other people, and so needs no true recipe."""
    seen = settings.cache.call(observe, model, settings)
    figures, scores = settings.cache.call(_shadow_scores, seen)
    answered = seen.raw[0].T, seen.through_stand_ins(lambda fold, rows: seen.raw[1 + fold][:, rows].T)
    taught = []
    for own, score, raw in zip(figures, scores, answered, strict=True):
        fit = closeness(seen.people, raw)
        around = [fit[:, 0] - fit[:, 1:].mean(axis=1), fit.std(axis=1)] if fit.shape[1] > 1 else []
        # Scores that are stored for known people, and computed for others, differ in how often they recur.
        _, inverse, repeats = np.unique(raw[:, 0], return_inverse=True, return_counts=True)
        inputs = np.column_stack([score, fit[:, 0], repeats[inverse], *around, own[:, :MAIN_FIGURES]])
        taught.append(cross_fitted(inputs, seen.people))
    return Scores(taught[0], taught[1], cross_fitted=True)


def from_parameters(name: str, model: Model, settings: Settings) -> Scores | None:
    """Score with the named attack on the trees in the model's file, if it suits them."""
    if not (found := parameter_scores(model, settings).get(name)):
        return None
    assert model.training
    people = candidates_of(model, settings)
    odds = found.values[people.source + len(model.training.rows) * ~people.member]
    # The odds can be all but infinite, and a person's rows are added up. Drift moves them as it does a loss.
    return Scores(np.arcsinh(odds), loss(model, settings).control, incomplete=found.incomplete)


def _shadow_scores(seen: Observations) -> tuple[list[Floats], list[Floats]]:
    """Return the evidence and the shadow classifier's scores, each for the victim and for the stand-ins."""
    control = seen.through_stand_ins(lambda fold, rows: seen.stand_ins[fold][:, rows].T).T
    figures = [evidence(own, seen.shadows, seen.seen) for own in (seen.victim, control)]
    score = learn_from_shadows(seen)
    return figures, [score(each) for each in figures]


FILE_STRATEGIES = ("small_leaves", "leaf_equations")
"""For `access: file` alone."""
STRATEGIES: dict[str, Callable[[Model, Settings], Scores | None]] = {
    "loss": loss,
    **{name: partial(from_parameters, name) for name in FILE_STRATEGIES},
    "lira": lira,
    "rmia": rmia,
    "shadow": shadow,
    "learned": learned,
}
"""Cheapest first, as a rerun stops at the first breach. One that does not apply to a model returns None."""
