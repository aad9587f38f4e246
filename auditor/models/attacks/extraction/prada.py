"""The TEMPEST paper's other baseline: a few real rows, grown by Jacobian steps on the substitute.

Juuti et al., "PRADA: Protecting against DNN Model Stealing Attacks", arXiv:1805.02628. This is its
targeted step towards a random other class, with TEMPEST's network as the substitute.
"""

from collections.abc import Sequence

import numpy as np

from auditor.models.attacks.extraction.network import train_networks
from auditor.models.attacks.extraction.strategy import Array, Copies, training_targets
from auditor.models.attacks.extraction.tempest import NetworkCopy
from auditor.models.data.encoding import encoding
from auditor.models.data.features import Rows, Statistics
from auditor.models.oracle import Oracle, ask_together

SEEDS_PER_CLASS = 10
"""The real rows that the attacker starts from."""
STEP = 0.25
"""The length of a Jacobian step, in standard deviations."""


def prada(
    oracles: Sequence[Oracle],
    statistics: Statistics,
    budgets: Sequence[int],
    rng: np.random.Generator,
    *,
    seeds: Rows,
) -> Copies:
    """Return copies trained on the real rows `seeds`, whose number each round doubles by Jacobian steps."""
    api, encode = oracles[0].api, encoding(statistics.features)

    def fit(count: int, stream: np.random.Generator) -> list[NetworkCopy]:
        inputs = np.stack([encode(rows[:count]) for rows in queries])
        return [
            NetworkCopy(api, encode, network)
            for network in train_networks(inputs, answers[:, :count], stream)
        ]

    def ask(batches: Sequence[Rows]) -> Array:
        return np.stack([training_targets(reply, api) for reply in ask_together(oracles, batches)])

    queries = np.stack([seeds[: budgets[-1]]] * len(oracles))
    answers = ask(list(queries))
    while (asked := queries.shape[1]) < budgets[-1]:
        parents = zip(fit(asked, rng), queries[:, : budgets[-1] - asked], strict=True)
        grown = [_jacobian_step(copy, rows, statistics, rng) for copy, rows in parents]
        queries, answers = np.hstack([queries, np.stack(grown)]), np.hstack([answers, ask(grown)])
    seed = int(rng.integers(2**63))
    return {budget: list(fit(budget, np.random.default_rng([seed, budget]))) for budget in budgets}


def _jacobian_step(copy: NetworkCopy, rows: Rows, statistics: Statistics, rng: np.random.Generator) -> Rows:
    encode, network = copy.encode, copy.network
    inputs, outputs = encode(rows), network.second.shape[1]
    if outputs > 1:
        present = network(inputs).argmax(axis=1)
        other = (present + rng.integers(1, outputs, len(rows))) % outputs
        towards = network.second.T[other] - network.second.T[present]
    else:
        towards = rng.choice([-1, 1], (len(rows), 1)) * network.second.T
    slopes = (towards * (network.hidden(inputs) > 0)) @ network.first.T

    grown = rows.copy()
    for index, feature in enumerate(statistics.features):
        own = encode.feature == index
        if feature.categories:  # a category has no small step, so it moves that often instead
            moves = rng.random(len(rows)) < STEP
            grown[moves, index] = encode.category[own][slopes[moves][:, own].argmax(axis=1)]
        else:
            grown[:, index] += STEP * encode.scale[own] * np.sign(slopes[:, own][:, 0])
            grown[:, index] = grown[:, index].round() if feature.integer else grown[:, index]
    return grown
