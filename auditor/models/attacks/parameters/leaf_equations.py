"""Write each leaf of a boosted model as a linear equation in who was a member.

LightGBM, XGBoost and scikit-learn set a leaf's value v by one Newton step. With x_i = 1 for a member and 0
for anybody else, and a sum over the candidates i who reach the leaf:

    sum_i x_i w_i (g_i + v h_i / rate) + lambda v / rate + alpha sign(v) = 0

The gradient g and the Hessian h of the loss follow from a candidate's label and the earlier trees. The
learning rate, the penalties lambda and alpha, and the weights w of the classes are not in the file.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.models.attacks.parameters.losses import Loss, possible_losses
from auditor.models.sources.onnx.trees import EnsembleLeaves
from auditor.stats.intervals import Floats

# These keep one search within a minute and 4 GB: its time grows with the cube of the equations.
MAX_EQUATIONS = 5000
MAX_TERMS = 20_000_000
"""Candidates times trees."""
TREES_TO_TELL_LOSS = 20
EXACT_MISFIT = 1e-4
"""Single precision leaves about 1e-6, and a class weight of 1.1 about 0.1."""


@dataclass(frozen=True)
class LeafEquations:
    """One equation for each leaf, in the order of training. Each is scaled to gradients of length 1."""

    gradients: sparse.csr_array
    """Equations by candidates: g."""
    hessians: sparse.csr_array
    """Equations by candidates: v h."""
    values: Floats
    """v."""
    signs: Floats
    """sign(v)."""
    classes: Floats
    """Candidates by classes, one-hot, without the commonest class, whose weight is taken to be 1."""
    truncated: bool = False
    """The later trees were left out."""

    def first(self, count: int) -> "LeafEquations":
        """Return the first `count` equations."""
        parts = self.gradients[:count], self.hessians[:count], self.values[:count], self.signs[:count]
        return LeafEquations(*parts, self.classes)


def leaf_equations(
    leaves: EnsembleLeaves, reached: NDArray[np.int32], labels: NDArray[Any], members: int
) -> LeafEquations | None:
    """Return the model's equations under the loss that it was trained on, or None if it gives none.

    The attacker is taken to know the loss, and whether it weighs classes: there are few choices, and a real
    one could solve for each in turn. Here the first `members` candidates, who are the members, show which.
    """
    first = reached[: leaves.values.shape[1] + TREES_TO_TELL_LOSS]
    misfits = {
        loss: _misfit(equations, members)
        for loss in possible_losses(labels)
        if (equations := _equations(leaves, first, labels, loss))
    }
    loss = min(misfits, key=misfits.__getitem__, default=possible_losses(labels)[0])
    equations = _equations(leaves, reached, labels, loss)
    if equations and misfits.get(loss, 1) < EXACT_MISFIT:
        # Similar trees, as from a low learning rate, say too little about weights, and their fit would drift.
        return replace(equations, classes=equations.classes[:, :0])
    return equations


def _misfit(equations: LeafEquations, members: int) -> float:
    """Return the members' root mean square residual, unweighted, at the best rate and penalties."""
    x = np.arange(equations.gradients.shape[1]) < members
    g, slopes = (
        equations.gradients @ x,
        np.column_stack([equations.hessians @ x, equations.values, equations.signs]),
    )
    return float(np.sqrt(np.mean((g - slopes @ np.linalg.lstsq(slopes, g)[0]) ** 2)))


def _equations(
    leaves: EnsembleLeaves, reached: NDArray[np.int32], labels: NDArray[Any], loss: Loss
) -> LeafEquations | None:
    """Replay boosting on the candidates, and return its equations, or None if it gives none.

    `reached` is trees by candidates. The first round gives no equation, since LightGBM adds the starting
    score to its leaves. Nor does a leaf of value 0, which an L1 penalty has cut off.
    """
    outputs, count = leaves.values.shape[1], len(labels)
    sizes = np.bincount(leaves.tree)[outputs : len(reached)].cumsum()
    last = outputs + min(int(np.searchsorted(sizes, MAX_EQUATIONS, side="right")), MAX_TERMS // count)
    if last <= outputs:
        return None
    gradients, hessians = _replay(leaves, reached[:last], loss)
    used, equation = np.unique(reached[outputs:last].T, return_inverse=True)
    starts = np.arange(count + 1) * (last - outputs)
    g, h = (
        sparse.csc_array((terms.T.ravel(), equation.ravel(), starts), shape=(len(used), count)).tocsr()
        for terms in (gradients, hessians)
    )
    values, length = leaves.values[used].sum(axis=1), np.sqrt(g.power(2).sum(axis=1))
    kept = np.flatnonzero((values != 0) & (length > 0))
    if not kept.size:
        return None
    values, scale = values[kept], 1 / length[kept]
    return LeafEquations(
        gradients=sparse.diags_array(scale) @ g[kept],
        hessians=sparse.diags_array(scale * values) @ h[kept],
        values=scale * values,
        signs=scale * np.sign(values),
        classes=_rarer_classes(labels),
        truncated=last < leaves.trees,
    )


def _replay(leaves: EnsembleLeaves, reached: NDArray[np.int32], loss: Loss) -> tuple[Floats, Floats]:
    """Return the gradients and Hessians before each tree of `reached`, from the second round on."""
    outputs = leaves.values.shape[1]
    output_of = np.zeros(leaves.trees, int)
    output_of[leaves.tree] = np.abs(leaves.values).argmax(axis=1)
    scores = np.tile(leaves.base, (reached.shape[1], 1))
    gradients, hessians = np.empty((2, *reached.shape))
    for tree, leaf in enumerate(reached):
        if tree % outputs == 0:  # the trees of a round, one for each class, see the same scores
            g, h = loss(scores)
        gradients[tree], hessians[tree] = g[:, output_of[tree]], h[:, output_of[tree]]
        scores += leaves.values[leaf]
    return gradients[outputs:], hessians[outputs:]


def _rarer_classes(labels: NDArray[Any]) -> Floats:
    if labels.dtype.kind == "f":
        return np.zeros((len(labels), 0))
    classes, counts = np.unique(labels, return_counts=True)
    return np.asarray(labels[:, None] == np.delete(classes, counts.argmax()), float)
