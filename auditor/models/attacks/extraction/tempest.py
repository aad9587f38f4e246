"""TEMPEST: query rows drawn from published statistics, and train a network on the answers.

Tasumi et al., "First to Possess His Statistics: Data-Free Model Extraction Attack on Tabular Data",
arXiv:2109.14857.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from auditor.models.attacks.extraction.network import SubstituteNetwork, train_networks
from auditor.models.attacks.extraction.strategy import Array, Copies, to_answers, training_targets
from auditor.models.data.encoding import (
    NORMALISATIONS,
    Encoding,
    Normalisation,
    encoding,
    figures,
)
from auditor.models.data.features import Feature, Rows, Statistics
from auditor.models.oracle import Answers, Api, Oracle, ask_together

Generator = Literal["gen_var", "gen_min"]
GENERATORS: tuple[Generator, ...] = ("gen_var", "gen_min")

INITIAL_SHARE = 0.1
"""The share of real rows among the queries, in the paper's variant with initial samples."""


@dataclass(frozen=True)
class NetworkCopy:
    """A trained network with the encoding of its inputs."""

    api: Api
    encode: Encoding
    network: SubstituteNetwork

    def __call__(self, rows: Rows) -> Answers:
        """Return the copy's answers."""
        outputs = self.network(self.encode(rows)).astype(float)
        if self.api.classes:
            outputs = np.exp(outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True))
        return to_answers(outputs, self.api)

    def loss(self, rows: Rows, answers: Array) -> float:
        """Return the mean cross-entropy, or a regressor's mean squared error."""
        outputs = self.network(self.encode(rows))
        if not self.api.classes:
            return float(np.square(outputs - answers).mean())
        return float((np.logaddexp.reduce(outputs, axis=1) - (outputs * answers).sum(axis=1)).mean())


def tempest(
    oracles: Sequence[Oracle],
    statistics: Statistics,
    budgets: Sequence[int],
    rng: np.random.Generator,
    *,
    generator: Generator = "gen_var",
    normalisations: Sequence[Normalisation] = NORMALISATIONS,
    initial: Rows | None = None,
) -> Copies:
    """Return each attacker's copies, with the normalisation that fits their own queries best.

    Trying both generators would take twice the budget, so the default is the one that matches more of the
    published figures. `initial` holds real rows, which make up to a tenth of every budget.
    """
    queries = [generate(statistics, generator, budgets[-1], rng) for _ in oracles]
    if initial is not None:
        for rows in queries:
            places = np.arange(0, len(rows), round(1 / INITIAL_SHARE))[: len(initial)]
            rows[places] = initial[: len(places)]
    api = oracles[0].api
    answers = [training_targets(reply, api) for reply in ask_together(oracles, queries)]
    encodings = [encoding(statistics.features, normalisation) for normalisation in normalisations]
    inputs = np.stack([encode(rows) for rows in queries for encode in encodings])
    wanted = np.repeat(answers, len(encodings), axis=0)

    seed = int(rng.integers(2**63))
    copies: Copies = {budget: [] for budget in budgets}
    for budget in budgets:
        networks = iter(
            train_networks(inputs[:, :budget], wanted[:, :budget], np.random.default_rng([seed, budget]))
        )
        for rows, answered in zip(queries, answers, strict=True):
            tried = [NetworkCopy(api, encode, next(networks)) for encode in encodings]
            losses = [copy.loss(rows[:budget], answered[:budget]) for copy in tried]
            copies[budget].append(tried[np.argmin(losses)])
    return copies


def generate(statistics: Statistics, generator: Generator, count: int, rng: np.random.Generator) -> Rows:
    """Draw rows with independent features. Classes that have statistics of their own take turns."""
    groups = list(statistics.by_class.values()) or [statistics.features]
    rows = np.empty((count, len(statistics.features)))
    for turn, features in enumerate(groups):
        part = rows[turn :: len(groups)]
        for column, feature in enumerate(features):
            part[:, column] = _draw(feature, generator, len(part), rng)
    return rows


def _draw(feature: Feature, generator: Generator, count: int, rng: np.random.Generator) -> Array:
    if feature.categories:
        return rng.choice(len(feature.shares), count, p=np.divide(feature.shares, sum(feature.shares)))
    f = figures(feature)
    has_range = feature.min is not None and feature.max is not None
    has_moments = feature.mean is not None and feature.std is not None
    # A generator that lacks its figures uses the other's.
    normal = (has_moments and generator == "gen_var") or (not has_range and feature.mean is not None)
    values = rng.normal(f.mean, f.std, count) if normal else rng.uniform(f.min, f.max, count)
    return values.round() if feature.integer else values
