"""The two classifiers that turn many figures about a person into one score."""

from collections.abc import Callable

import numpy as np

from auditor.core.threads import on_all_cores
from auditor.models.attacks.membership.likelihood import evidence
from auditor.models.attacks.membership.observations import Observations
from auditor.models.attacks.reference_models import round_size
from auditor.models.candidates.margins import quantile_ranks
from auditor.models.candidates.record import Candidates
from auditor.models.recipes.recipe import new_estimator, recipe_for
from auditor.stats.intervals import Floats

EXAMPLES = 32_000
"""Pairs of a shadow and a candidate that the boosted classifier learns from."""
MIN_PLAYERS = 4
BOOSTING = recipe_for(
    "lightgbm.LGBM", True, n_estimators=100, num_leaves=12, min_child_samples=80
).with_params(max_bin=63, colsample_bytree=0.5, extra_trees=True)
"""Random thresholds give a smoother score, which found more members in trials."""
FOLDS = 5
KNOTS = 4
MAX_TAUGHT = 20_000


def learn_from_shadows(seen: Observations) -> Callable[[Floats], Floats]:
    """Train a boosted classifier in which each shadow plays the victim, and return its scoring of evidence.

    A shadow is compared with the other rounds only, since its own round would give away who it saw.
    """
    people, size = seen.people, round_size(seen.people)
    limit = EXAMPLES // (2 * MIN_PLAYERS)
    rows = people.sample(limit, limit, "shadow classifier")[0]
    shadows, was_in, traits = seen.shadows[:, :, rows], seen.seen[:, rows], seen.traits[rows]
    rounds = np.arange(len(shadows)) // size
    players = range(min(len(shadows), max(EXAMPLES // len(rows), size)))

    def examples(at: int) -> Floats:
        others = rounds != rounds[at]
        return np.column_stack([evidence(shadows[at], shadows[others], was_in[others]), traits])

    inputs, truth = np.vstack(on_all_cores(examples, players)), was_in[players].ravel()
    trees = new_estimator(BOOSTING, people.seed).fit(inputs, truth).booster_
    return lambda figures: np.asarray(
        trees.predict(np.column_stack([figures, seen.traits]), raw_score=True, num_threads=1)
    )


def cross_fitted(figures: Floats, people: Candidates) -> Floats:
    """Score each person with an additive logistic model that knows the membership of other people only."""
    from scipy.special import ndtri
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import SplineTransformer

    codes = people.groupings[0].codes
    normal = np.column_stack([ndtri(quantile_ranks(column, column)) for column in figures.T])
    varying = normal[:, np.ptp(normal, axis=0) > 0]
    if not varying.size:
        return np.zeros(len(people))
    bases = SplineTransformer(n_knots=KNOTS, degree=2).fit_transform(varying.astype(np.float32))
    inputs = np.column_stack([bases, normal[:, 0], codes[:, None] == np.unique(codes)])
    folds = people.folds(FOLDS, "learned", strata=2 * codes + people.member)

    def score(fold: int) -> Floats:
        taught = np.flatnonzero(folds != fold)[:MAX_TAUGHT]
        learner = LogisticRegression(solver="newton-cholesky", class_weight="balanced", tol=1e-3)
        return np.asarray(
            learner.fit(inputs[taught], people.member[taught]).decision_function(inputs[folds == fold])
        )

    scores = np.empty(len(people))
    for fold, own in enumerate(on_all_cores(score, range(FOLDS))):
        scores[folds == fold] = own
    return scores
