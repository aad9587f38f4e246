"""Membership inference from a model's parameters, for an attacker who holds its file.

The attacker also holds a list of labelled candidates that includes the members, and knows about what share
of it they are. Here that list is all training and holdout rows. Which is which only serves to tell the loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.model import Examples, Model
from auditor.stats.intervals import Floats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from auditor.models.sources.encoders import InputEncoder
    from auditor.models.sources.onnx.graph import Graph
    from auditor.models.sources.onnx.trees import EnsembleLeaves

NEGLIGIBLE_EQUATIONS = 0.02
"""With fewer equations than this for each candidate, leaving some out changes little."""
MAX_UNEXPLAINED = 0.05
"""Members reach every leaf. Rows that loading left out, and rounded thresholds, may leave a few without."""
MEMBERS_MISSING = (
    "Many of the model's leaves hold no row of the training file, so it was trained on more people. "
    "An attacker who lists them all finds more of them. Give all training rows."
)
FITTED_ON_HOLDOUT = (
    "The model's leaves show that it was trained on the holdout too, which hides any leak. "
    "Give a holdout of people that this very model never saw."
)
NOT_REPLAYED = (
    "The attack on the file cannot replay the trees on the training file, and an attacker who can may find "
    "most members. If that is a sample, give all training rows. After row weights, `path_smooth`, DART or "
    "a custom loss, retrain by plain boosting, with each tree on a random half of the rows (`subsample`)."
)


@dataclass(frozen=True)
class ParameterScores:
    """The log odds of membership of every training row, then of every holdout row."""

    values: Floats
    incomplete: str | None = None


def parameter_scores(model: Model, settings: Settings) -> dict[str, ParameterScores]:
    """Return the scores of each strategy that suits the model's file, if others can get that file."""
    if model.access != "file" or not (model.graph and model.training and model.holdout):
        return {}
    rows = model.training, model.holdout
    return settings.cache.call(_attack_trees, model.graph, model.predictor.encoder, *rows, settings.seed)


def _attack_trees(
    graph: Graph, encoder: InputEncoder, training: Examples, holdout: Examples, seed: int
) -> dict[str, ParameterScores]:
    """Attack each tree ensemble of the graph by itself, and add up the evidence of each strategy."""
    from auditor.models.attacks.parameters.leaf_equations import (
        cannot_replay,
        first_tree_holds,
        leaf_equations,
    )
    from auditor.models.attacks.parameters.small_leaves import small_leaf_odds
    from auditor.models.attacks.parameters.solver import membership_odds
    from auditor.models.sources.onnx.trees import reached_leaves, read_leaves, tree_nodes

    assert training.labels is not None and holdout.labels is not None  # noqa: PT018
    labels = np.concatenate([training.labels, holdout.labels])
    feeds, members = encoder(np.vstack([training.rows, holdout.rows])), len(training.rows)
    share = members / len(labels)
    odds: dict[str, Floats] = {}
    incomplete: dict[str, str] = {}
    for node in tree_nodes(graph):
        leaves = read_leaves(node)
        leaves = replace(leaves, base=leaves.base + _outer_base(graph, node.output[0]))
        reached = reached_leaves(graph, leaves, feeds)
        name = "leaf_equations" if leaves.boosted else "small_leaves"
        if _unexplained_share(leaves, reached[:, :members]) > MAX_UNEXPLAINED:
            incomplete[name] = MEMBERS_MISSING
        if not leaves.boosted:
            odds[name] = odds.get(name, 0) + small_leaf_odds(leaves, reached, labels, share)
        elif equations := leaf_equations(leaves, reached, labels, members):
            odds[name] = odds.get(name, 0) + membership_odds(equations, share, Settings(seed=seed).rng(name))
            if len(leaves.tree) <= NEGLIGIBLE_EQUATIONS * len(labels):
                continue
            exact = first_tree_holds(leaves, reached[0, :members], labels[:members])
            if not exact and first_tree_holds(leaves, reached[0], labels):
                incomplete[name] = FITTED_ON_HOLDOUT
            elif cannot_replay(equations, members, leaves.values.shape[1], all_rows=exact):
                incomplete.setdefault(name, NOT_REPLAYED)
            elif equations.truncated:
                incomplete[name] = (
                    f"The attack on the file used {len(equations.values):,} of the model's "
                    f"{len(leaves.tree):,} leaves, and an attacker with more computing power could use all. "
                    "A model with fewer leaves can be tested in full."
                )
    return {name: ParameterScores(values, incomplete.get(name)) for name, values in odds.items()}


def _outer_base(graph: Graph, score: str) -> float:
    """Return log c where the graph answers c exp(score), which is how XGBoost exports a starting score."""
    nodes = graph.proto.graph.node
    powers = {node.output[0] for node in nodes if node.op_type == "Exp" and node.input[0] == score}
    for node in nodes:
        if node.op_type == "Mul" and node.input[0] in powers:
            factor = graph.constant(node.input[1])
            if factor is not None and factor.size == 1 and factor.item() > 0:
                return float(np.log(factor.item()))
    return 0


def _unexplained_share(leaves: EnsembleLeaves, reached: NDArray[np.int32]) -> float:
    """Return the share of leaves that have a value and that none of these rows reaches."""
    empty = np.asarray(leaves.values.any(axis=1))
    for each in reached:
        empty[each] = False
    return float(empty.mean())
