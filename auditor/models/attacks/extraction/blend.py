"""An adaptive attacker's copy: their processes, and at large budgets learners that take every query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from auditor.models.attacks.extraction.attacker import Attacker, interpreted
from auditor.models.attacks.extraction.network import train
from auditor.models.attacks.extraction.population import Population
from auditor.models.attacks.extraction.process import Process
from auditor.models.attacks.extraction.readings import as_answers
from auditor.models.attacks.extraction.strategy import Array, decide, join
from auditor.models.encoding import Encoding
from auditor.models.features import Feature, Rows
from auditor.models.oracle import Api

Learner = Callable[[Rows], Array]
"""Gives probabilities, or a regressor's values."""

MAX_TREES = 300
ALL_TREES = 1500
"""Many classes share this many."""
MAX_CATEGORIES = 255
MIN_TRUST = 0.2
BULK_SHARE = 2 / 3
"""The most that a learner of all queries counts, against the process of its kind."""
EXACT = 0.03
"""A network would only blur a process whose typical error is less than this share of the scores' spread."""


@dataclass(frozen=True)
class Blend:
    api: Api
    members: Sequence[tuple[float, Learner]]

    def __call__(self, rows: Rows) -> Array:
        outputs = sum(weight * member(rows) for weight, member in self.members if weight)
        return decide(np.asarray(outputs), self.api)


def blend(attacker: Attacker, people: Population, encode: Encoding, seed: int) -> Blend:
    """Where the processes had to drop rows, a network helps the smooth one, and boosted trees the other."""
    api, answers = interpreted(join(attacker.heard), attacker.fits[0].process.api)
    share = min(1 - max(len(fit.rows) for fit in attacker.fits) / len(answers), BULK_SHARE)
    bulk: list[tuple[float, Learner]] = []
    smoothness, steppiness = attacker.trust
    if share and smoothness >= MIN_TRUST and attacker.fits[0].spread > EXACT:
        (network,) = train(attacker.inputs[None], answers[None], np.random.default_rng(seed))
        bulk.append((share * smoothness, lambda rows: as_answers(network(encode(rows)), api, 0)))
    if share and steppiness >= MIN_TRUST:
        trees = _boosted_trees(np.vstack(attacker.asked), answers, api, people.features, seed)
        bulk.append((share * steppiness, trees))
    each = (1 - sum(weight for weight, _ in bulk)) / sum(trust for trust, _ in attacker.members)
    processes = [(each * trust, partial(_answers, process, encode)) for trust, process in attacker.members]
    return Blend(api, [*processes, *bulk])


def _answers(process: Process, encode: Encoding, rows: Rows) -> Array:
    return process.answers(encode(rows))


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
