"""Write each leaf of a boosted model as a linear equation in who was a member.

LightGBM, XGBoost and scikit-learn set a leaf's value v by one Newton step. With x_i = 1 for a member and 0
for anybody else, and a sum over the candidates i who reach the leaf:

    sum_i x_i w_i (g_i + v h_i / rate) + lambda v / rate + alpha sign(v) = 0

The gradient g and the Hessian h of the loss follow from a candidate's label and the earlier trees. The
learning rate, the penalties lambda and alpha, and the weights w of the classes are not in the file.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, softmax

from auditor.models.attacks.parameters.targets import regression_targets
from auditor.models.sources.onnx.trees import Leaves
from auditor.stats.intervals import Floats

# These keep one search within a minute and 4 GB: its time grows with the cube of the equations.
MAX_EQUATIONS = 5000
MAX_TERMS = 20_000_000
"""Candidates times trees."""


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


def leaf_equations(leaves: Leaves, reached: NDArray[np.int32], labels: NDArray[Any]) -> LeafEquations | None:
    """Replay boosting on the candidates, and return its equations, or None if it gives none.

    `reached` is trees by candidates. The first round gives no equation, since LightGBM adds the starting
    score to its leaves. Nor does a leaf of value 0, which an L1 penalty has cut off.
    """
    outputs, count = leaves.values.shape[1], len(labels)
    sizes = np.bincount(leaves.tree)[outputs:].cumsum()
    last = outputs + min(int(np.searchsorted(sizes, MAX_EQUATIONS, side="right")), MAX_TERMS // count)
    if last <= outputs:
        return None
    gradients, hessians = _replay(leaves, reached, labels, last)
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


def _replay(
    leaves: Leaves, reached: NDArray[np.int32], labels: NDArray[Any], last: int
) -> tuple[Floats, Floats]:
    """Return the gradients and Hessians before each tree, from the second round up to tree `last`.

    The loss is the squared error or the cross-entropy. A constant factor in a library's Hessian only
    changes the learning rate that the equations seem to have.
    """
    outputs, regression = leaves.values.shape[1], labels.dtype.kind == "f"
    if regression:
        targets = regression_targets(leaves, reached, labels)[:, None]
    else:
        targets = labels[:, None] == (np.arange(outputs) if outputs > 1 else 1)
    output_of = np.zeros(leaves.trees, int)
    output_of[leaves.tree] = np.abs(leaves.values).argmax(axis=1)
    scores = np.tile(leaves.base, (len(labels), 1))
    gradients, hessians = np.empty((2, last, len(labels)))
    for tree in range(last):
        if tree % outputs == 0:  # the trees of a round, one for each class, see the same scores
            fitted = (
                scores.copy() if regression else expit(scores) if outputs == 1 else softmax(scores, axis=1)
            )
        own = fitted[:, output_of[tree]]
        gradients[tree] = own - targets[:, min(output_of[tree], targets.shape[1] - 1)]
        hessians[tree] = 1 if regression else own * (1 - own)
        scores += leaves.values[reached[tree]]
    return gradients[outputs:], hessians[outputs:]


def _rarer_classes(labels: NDArray[Any]) -> Floats:
    if labels.dtype.kind == "f":
        return np.zeros((len(labels), 0))
    classes, counts = np.unique(labels, return_counts=True)
    return np.asarray(labels[:, None] == np.delete(classes, counts.argmax()), float)
