"""Membership inference: whether the model's answers tell who was in its training data.

`loss` is the threshold of Yeom et al. (arXiv:1709.01604). `rmia` is the ratio of the offline attack of
Zarifzadeh et al. (arXiv:2312.03262). `learned` also asks about near neighbours of each person, as a model
that has memorised someone fits them better than it fits their surroundings.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric, Point, Strategy
from auditor.core.threads import thread_map
from auditor.models.attacks.reference_models import (
    Candidates,
    log_odds,
    missing_input,
    out_of_sample_predictions,
    pool,
    too_few,
)
from auditor.models.model import Model
from auditor.models.oracle import Victim
from auditor.stats.intervals import Floats
from auditor.stats.roc import roc_metrics

FALSE_POSITIVE_RATES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
NEIGHBOURS = 9
FOLDS = 5
MAX_BLIND_AUC = 0.53
"""Two files that are surely easier than this to tell apart without the model come from different people."""


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Score every strategy on the pooled training and holdout rows."""
    if missing := missing_input(model):
        return [Measurement(attack="membership", missing=missing)]
    people = pool(model, settings)
    if doubt := too_few(people):
        return [Measurement(attack="membership", doubt=doubt, facts=people.facts)]
    scores = _scores(people, model.victim, settings)
    scored = thread_map(partial(_scored, people, settings, len(scores)), scores, scores.values())
    strategies = dict(zip(scores, scored, strict=True))
    strongest = max(strategies, key=lambda name: strategies[name].metrics["auc"].value or 0)
    blind = settings.cache.call(_blind, people, settings.seed)
    measurement = Measurement(
        attack="membership",
        metrics=strategies[strongest].metrics,
        strategies=strategies,
        strongest=strongest,
        baseline={"auc": blind},
        curves=strategies[strongest].curves,
        facts=people.facts,
        doubt=model.doubt or _shift(blind),
    )
    return [measurement]


@dataclass(frozen=True)
class _Scores:
    values: Floats
    cross_fitted: bool = False
    """They come from a classifier that was taught by the other people who are scored."""


def _scores(people: Candidates, victim: Victim, settings: Settings) -> dict[str, _Scores]:
    rng = settings.rng("membership")
    references = settings.cache.call(out_of_sample_predictions, people, "label")
    fit = people.closeness(victim.answer(people.rows))
    forest, linear = (_usual_fit(people, guess) for guess in references)
    around = np.array([people.closeness(victim.answer(_neighbours(people, rng))) for _ in range(NEIGHBOURS)])
    sharp, sharp_around = log_odds(fit, 1e-9), log_odds(around, 1e-9)
    signals = [sharp, sharp_around.mean(axis=0), sharp - sharp_around.mean(axis=0), sharp_around.std(axis=0)]
    for usual in (forest, linear, around.mean(axis=0)):
        signals += [log_odds(usual, 0.005), log_odds(fit, 0.005) - log_odds(usual, 0.005), fit - usual]
    return {
        "loss": _Scores(fit),
        "rmia": _Scores(fit / (1 + (forest + linear) / 2)),
        "learned": _Scores(_cross_fitted(np.column_stack(signals), people), cross_fitted=True),
    }


def _usual_fit(people: Candidates, guess: Floats) -> Floats:
    """How well a model that never saw the person fits them."""
    if people.classes:
        return np.asarray((guess * people.outcomes).sum(axis=1).clip(0, 1))
    return np.exp(-abs(guess - people.outcomes)[:, 0])


def _neighbours(people: Candidates, rng: np.random.Generator) -> Floats:
    """Each row with a few of its values taken from somebody else."""
    count, width = people.rows.shape
    swapped = rng.random((count, width)) < 0.1
    swapped[np.arange(count), rng.integers(width, size=count)] = True
    return np.where(swapped, people.rows[rng.permutation(count)], people.rows)


def _cross_fitted(signals: Floats, people: Candidates) -> Floats:
    """Each person is scored by an attacker who knows the membership of other people only."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.preprocessing import SplineTransformer

    bases = SplineTransformer(n_knots=5).fit_transform(signals[:, np.ptp(signals, axis=0) > 1e-9])
    learner = LogisticRegression(solver="newton-cholesky", class_weight="balanced")
    inputs = np.column_stack([bases, people.outcomes])
    folds = StratifiedKFold(FOLDS)
    return np.asarray(cross_val_predict(learner, inputs, people.member, cv=folds, method="decision_function"))


def _scored(people: Candidates, settings: Settings, choices: int, name: str, score: _Scores) -> Strategy:
    # Where everyone both teaches and is scored, each pair counts twice, which can double the variance.
    spread = 2**0.5 if score.cross_fitted else 1
    rng, rates = settings.rng("membership", name), FALSE_POSITIVE_RATES[: 1 if settings.brief else None]
    groups = score.values[people.member], score.values[~people.member]
    auc, hit_rates = roc_metrics(*groups, rates, rng, choices=choices, spread=spread)
    curve = tuple(Point(x=float(x), y=y) for x, y in zip(rates, hit_rates, strict=True))
    curves = {} if settings.brief else {"roc": curve}
    return Strategy(metrics={"auc": auc, "tpr_at_1pct_fpr": hit_rates[0]}, curves=curves)


def _blind(people: Candidates, seed: int) -> Metric:
    forest, linear = out_of_sample_predictions(people, "membership")
    scores = _Scores((forest + linear)[:, 0], cross_fitted=True)
    return _scored(people, Settings(seed=seed, brief=True), 1, "blind", scores).metrics["auc"]


def _shift(blind: Metric) -> str | None:
    if blind.low is None or blind.low <= MAX_BLIND_AUC:
        return None
    return (
        f"The training and holdout rows can be told apart without the model (AUC {blind.value:.2f}), so they "
        "differ in distribution, which can both fake and hide a leak. Use a random split of the same people."
    )


MEMBERSHIP: Attack[Model] = Attack(
    name="membership",
    metrics=(
        MetricSpec("auc", "score", no_leak=0.5, brief=True),
        MetricSpec("tpr_at_1pct_fpr", "share", brief=True),
    ),
    strategies=("loss", "rmia", "learned"),
    run=measure,
)
