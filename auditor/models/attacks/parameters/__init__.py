"""Membership inference from a model's parameters, for an attacker who holds its file.

The attacker also holds a list of labelled candidates that includes the members, and knows about what share
of it they are. Here that list is all training and holdout rows. No attack sees which is which.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.model import Examples, Model
from auditor.stats.intervals import Floats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from auditor.models.sources.encoders import InputEncoder
    from auditor.models.sources.onnx.graph import Graph
    from auditor.models.sources.onnx.trees import Leaves

NEGLIGIBLE_EQUATIONS = 0.02
"""With fewer equations than this for each candidate, leaving some out changes little."""
MAX_UNEXPLAINED = 0.05
"""Members reach every leaf. Rows that loading left out, and rounded thresholds, may leave a few without."""
MEMBERS_MISSING = (
    "Many of the model's leaves hold no row of the training file, so it was trained on more people. "
    "An attacker who lists them all finds more of them. Give all training rows."
)


@dataclass(frozen=True)
class ParameterScores:
    """The log odds of membership of every training row, then of every holdout row."""

    values: Floats
    incomplete: str | None = None


def parameter_scores(model: Model, settings: Settings) -> dict[str, ParameterScores]:
    """Return the scores of each strategy that suits the model's file, if others can get that file."""
    if model.access != "file" or not (model.graph and model.predictor and model.training and model.holdout):
        return {}
    rows = model.training, model.holdout
    return settings.cache.call(_attack_trees, model.graph, model.predictor.encoder, *rows, settings.seed)


def _attack_trees(
    graph: Graph, encoder: InputEncoder, training: Examples, holdout: Examples, seed: int
) -> dict[str, ParameterScores]:
    """Attack each tree ensemble of the graph by itself, and add up the evidence of each strategy."""
    from auditor.models.attacks.parameters.leaf_equations import leaf_equations
    from auditor.models.attacks.parameters.small_leaves import small_leaf_odds
    from auditor.models.attacks.parameters.solver import membership_odds
    from auditor.models.sources.onnx.trees import reached_leaves, read_leaves, tree_nodes

    assert training.labels is not None and holdout.labels is not None  # noqa: PT018
    labels = np.concatenate([training.labels, holdout.labels])
    feeds, share = encoder(np.vstack([training.rows, holdout.rows])), len(training.rows) / len(labels)
    odds: dict[str, Floats] = {}
    incomplete: dict[str, str] = {}
    for leaves in map(read_leaves, tree_nodes(graph)):
        reached = reached_leaves(graph, leaves, feeds)
        if _unexplained_share(leaves, reached[:, : len(training.rows)]) > MAX_UNEXPLAINED:
            incomplete["leaf_equations" if leaves.boosted else "small_leaves"] = MEMBERS_MISSING
        if not leaves.boosted:
            odds["small_leaves"] = odds.get("small_leaves", 0) + small_leaf_odds(
                leaves, reached, labels, share
            )
        elif equations := leaf_equations(leaves, reached, labels):
            found = membership_odds(equations, share, Settings(seed=seed).rng("leaf_equations"))
            odds["leaf_equations"] = odds.get("leaf_equations", 0) + found
            if equations.truncated and len(leaves.tree) > NEGLIGIBLE_EQUATIONS * len(labels):
                incomplete["leaf_equations"] = (
                    f"The attack on the file used {len(equations.values):,} of the model's "
                    f"{len(leaves.tree):,} leaves, and an attacker with more computing power could use all. "
                    "A model with fewer leaves can be tested in full."
                )
    return {name: ParameterScores(values, incomplete.get(name)) for name, values in odds.items()}


def _unexplained_share(leaves: Leaves, reached: NDArray[np.int32]) -> float:
    """Return the share of leaves that have a value and that none of these rows reaches."""
    empty = np.asarray(leaves.values.any(axis=1))
    for each in reached:
        empty[each] = False
    return float(empty.mean())
