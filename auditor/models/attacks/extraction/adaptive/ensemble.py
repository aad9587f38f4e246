"""Build an adaptive attacker's copy: the Gaussian processes, stacked at large budgets with other learners."""

from collections.abc import Callable, Sequence

import numpy as np

from auditor.models.attacks.extraction.adaptive.attacker import (
    AdaptiveAttacker,
    WeightedProcesses,
    effective_answers,
)
from auditor.models.attacks.extraction.adaptive.likelihoods import (
    LOGITS,
    SOFT_LOGITS,
    VOTES,
    scores_to_answers,
)
from auditor.models.attacks.extraction.network import THOROUGH, train_networks
from auditor.models.attacks.extraction.query_distribution import QueryDistribution
from auditor.models.attacks.extraction.strategy import (
    Array,
    Encode,
    Substitute,
    concatenate_answers,
    to_answers,
)
from auditor.models.data.features import Feature, Rows
from auditor.models.oracle import Api

Learner = Callable[[Rows], Array]
"""Gives probabilities, or a regressor's values."""

MAX_CATEGORIES = 255
"""scikit-learn's limit for a categorical feature of boosted trees."""

# Tuned on the development tables of `benchmarks.art`.
MAX_TREES = 300
ALL_TREES = 1500
"""Many classes share this many."""
TOTAL_LEARNING_RATE = 30
"""The learning rate times the number of trees."""
HELD_OUT = 1000
"""About this many queries are set aside to weigh the learners."""
EARLY_SHARE = 0.8
"""They are taken from the rounds after this share of the queries."""


def build_copy(
    attacker: AdaptiveAttacker, source: QueryDistribution, encode: Encode, seed: int
) -> Substitute:
    """Return the copy. Where the processes dropped queries, a network and boosted trees join them."""
    api = attacker.posteriors[0].process.api
    processes = _weighted_mean(attacker.blends[len(attacker.inputs)], encode)
    others = _other_learners(attacker, source, encode, seed) if attacker.has_dropped_queries else []
    members = [(1 - sum(weight for weight, _ in others), processes), *others]
    return lambda rows: to_answers(np.asarray(sum(w * learner(rows) for w, learner in members if w)), api)


def _other_learners(
    attacker: AdaptiveAttacker, source: QueryDistribution, encode: Encode, seed: int
) -> list[tuple[float, Learner]]:
    """Train a network and boosted trees, weighed by non-negative least squares on held-out queries."""
    from scipy.optimize import nnls

    rows, size = np.vstack(attacker.queries), len(attacker.inputs)
    replies = concatenate_answers(attacker.replies)
    api, answers = effective_answers(replies, attacker.posteriors[0].process.api)
    early = [total for total in attacker.blends if total <= EARLY_SHARE * size]
    known = max(early, default=min(attacker.blends))
    held = np.arange(known, size, max(3, (size - known) // HELD_OUT))
    fitted = np.delete(np.arange(size), held)
    stream = np.random.default_rng(seed)
    (network,) = train_networks(attacker.inputs[None, fitted], answers[None, fitted], stream, THOROUGH)
    others: list[Learner] = [
        lambda rows: scores_to_answers(network(encode(rows)), api, LOGITS),
        _boosted_trees(rows[fitted], answers[fitted], api, source.features, seed),
    ]
    expected = _weighted_mean(attacker.blends[known], encode)(rows[held])
    changes = np.column_stack([(other(rows[held]) - expected).ravel() for other in others])
    weights = nnls(changes, (answers[held] - expected).ravel())[0]
    return list(zip(weights / max(weights.sum(), 1), others, strict=True))


def _weighted_mean(blend: WeightedProcesses, encode: Encode) -> Learner:
    def answer(rows: Rows) -> Array:
        inputs, total = encode(rows), sum(weight for weight, _ in blend)
        return np.asarray(
            sum(weight / total * process.predict_answers(inputs) for weight, process in blend if weight)
        )

    return answer


def _boosted_trees(rows: Rows, answers: Array, api: Api, features: Sequence[Feature], seed: int) -> Learner:
    from sklearn.ensemble import HistGradientBoostingRegressor

    offset = SOFT_LOGITS if api.output == "probabilities" else VOTES
    scores = np.log(answers + offset) if api.classes else answers
    # Only differences between classes count, and for two classes there is one.
    scores = scores[:, 1:] - scores[:, :1] if len(api.classes) == 2 else scores
    trees = int(np.clip(ALL_TREES // scores.shape[1], 2, MAX_TREES))
    categorical = [
        bool(feature.categories) and len(np.unique(values)) <= MAX_CATEGORIES
        for feature, values in zip(features, rows.T, strict=True)
    ]
    learners = [
        HistGradientBoostingRegressor(
            max_iter=trees,
            learning_rate=min(TOTAL_LEARNING_RATE / trees, 0.5),
            min_samples_leaf=10,
            max_features=0.5,
            categorical_features=categorical,
            early_stopping=False,
            random_state=seed,
        ).fit(rows, column)
        for column in scores.T
    ]

    def answer(rows: Rows) -> Array:
        found = [np.zeros(len(rows))] * (len(api.classes) == 2) + [each.predict(rows) for each in learners]
        return scores_to_answers(np.column_stack(found), api, offset)

    return answer
