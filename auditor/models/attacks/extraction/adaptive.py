"""Our own strategy: kernel regression on the victim's log-odds."""

from collections.abc import Sequence

import numpy as np

from auditor.models.attacks.extraction.encoding import encoding
from auditor.models.attacks.extraction.population import population
from auditor.models.attacks.extraction.strategy import Array, Copies, Substitute, decide, targets
from auditor.models.features import Rows, Statistics
from auditor.models.oracle import Oracle


def adaptive(
    oracles: Sequence[Oracle], statistics: Statistics, budgets: Sequence[int], rng: np.random.Generator
) -> Copies:
    api, encode, people = oracles[0].api, encoding(statistics.features), population(statistics)

    def kernel(a: Array, b: Array) -> Array:
        products = a @ b.T / a.shape[1]
        distance = np.square(a).mean(1)[:, None] + np.square(b).mean(1) - 2 * products
        return np.asarray(1 + products + 0.1 * np.exp(-np.sqrt(distance.clip(0))), float)

    def fit(rows: Rows, answers: Array) -> Substitute:
        inputs = encode(rows[:2000])
        wanted = np.log(answers[:2000] + 1e-4) if api.classes else answers[:2000]
        weights = np.linalg.solve(kernel(inputs, inputs) + 1e-3 * np.eye(len(inputs)), wanted)
        return lambda new: decide(kernel(encode(new), inputs) @ weights, api)

    copies: Copies = {budget: [] for budget in budgets}
    for oracle in oracles:
        rows = people.draw(budgets[-1], rng)
        answers = targets(oracle(rows), api)
        for budget in budgets:
            copies[budget].append(fit(rows[:budget], answers[:budget]))
    return copies
