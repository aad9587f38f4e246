"""An adaptive attacker's copy: their processes, and at large budgets learners that take every query."""

from collections.abc import Callable, Sequence

import numpy as np

from auditor.models.attacks.extraction.adaptive.attacker import Attacker, Votes, interpreted
from auditor.models.attacks.extraction.adaptive.likelihoods import as_answers
from auditor.models.attacks.extraction.network import THOROUGH, train
from auditor.models.attacks.extraction.population import Population
from auditor.models.attacks.extraction.strategy import Array, Substitute, decide, join
from auditor.models.data.encoding import Encoding
from auditor.models.data.features import Feature, Rows
from auditor.models.oracle import Api

Learner = Callable[[Rows], Array]
"""Gives probabilities, or a regressor's values."""

MAX_TREES = 300
ALL_TREES = 1500
"""Many classes share this many."""
MAX_CATEGORIES = 255
HELD_OUT = 1000
"""About this many queries are set aside to weigh the learners."""


def blend(attacker: Attacker, people: Population, encode: Encoding, seed: int) -> Substitute:
    """Where the processes had to drop rows, a network and boosted trees compete with them."""
    api, processes = attacker.fits[0].process.api, _voted(attacker.votes[len(attacker.inputs)], encode)
    rivals = _rivals(attacker, people, encode, seed) if attacker.is_full else []
    members = [(1 - sum(weight for weight, _ in rivals), processes), *rivals]
    return lambda rows: decide(np.asarray(sum(w * learner(rows) for w, learner in members if w)), api)


def _rivals(
    attacker: Attacker, people: Population, encode: Encoding, seed: int
) -> list[tuple[float, Learner]]:
    """Each is weighed by least squares, on queries that neither it nor the processes had seen."""
    from scipy.optimize import nnls

    rows, size = np.vstack(attacker.asked), len(attacker.inputs)
    api, answers = interpreted(join(attacker.heard), attacker.fits[0].process.api)
    known = max((then for then in attacker.votes if then <= 0.8 * size), default=min(attacker.votes))
    held = np.arange(known, size, max(3, (size - known) // HELD_OUT))
    taught = np.delete(np.arange(size), held)
    stream = np.random.default_rng(seed)
    (network,) = train(attacker.inputs[None, taught], answers[None, taught], stream, THOROUGH)
    rivals: list[Learner] = [
        lambda rows: as_answers(network(encode(rows)), api, 0),
        _boosted_trees(rows[taught], answers[taught], api, people.features, seed),
    ]
    expected = _voted(attacker.votes[known], encode)(rows[held])
    changes = np.column_stack([(rival(rows[held]) - expected).ravel() for rival in rivals])
    weights = nnls(changes, (answers[held] - expected).ravel())[0]
    return list(zip(weights / max(weights.sum(), 1), rivals, strict=True))


def _voted(votes: Votes, encode: Encoding) -> Learner:
    def answer(rows: Rows) -> Array:
        inputs, total = encode(rows), sum(trust for trust, _ in votes)
        return np.asarray(sum(trust / total * process.answers(inputs) for trust, process in votes if trust))

    return answer


def _boosted_trees(rows: Rows, answers: Array, api: Api, features: Sequence[Feature], seed: int) -> Learner:
    from sklearn.ensemble import HistGradientBoostingRegressor

    offset = 0.03 if api.output == "probabilities" else 1.0
    scores = np.log(answers + offset) if api.classes else answers
    # Only differences between classes count, and for two classes there is one.
    scores = scores[:, 1:] - scores[:, :1] if len(api.classes) == 2 else scores
    trees = int(np.clip(ALL_TREES // scores.shape[1], 2, MAX_TREES))
    learners = [
        HistGradientBoostingRegressor(
            max_iter=trees,
            learning_rate=min(30 / trees, 0.5),
            min_samples_leaf=10,
            max_features=0.5,
            categorical_features=[0 < len(feature.categories) <= MAX_CATEGORIES for feature in features],
            early_stopping=False,
            random_state=seed,
        ).fit(rows, column)
        for column in scores.T
    ]

    def answer(rows: Rows) -> Array:
        found = [np.zeros(len(rows))] * (len(api.classes) == 2) + [each.predict(rows) for each in learners]
        return as_answers(np.column_stack(found), api, offset)

    return answer
