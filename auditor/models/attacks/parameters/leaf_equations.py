"""Write each leaf of a boosted model as a linear equation in who was a member.

LightGBM, XGBoost and scikit-learn set a leaf's value v by one Newton step. With x_i = 1 for a member and 0
for anybody else, and a sum over the candidates i who reach the leaf:

    sum_i x_i w_i (g_i + v h_i / rate) + lambda v / rate + alpha sign(v) = 0

The gradient g and the Hessian h of the loss follow from a candidate's label and the earlier trees. The
learning rate, the penalties lambda and alpha, and the weights w of the classes are not in the file.
Under the absolute and quantile losses, v is the rate times a quantile, so g counts the rows on either side.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from auditor.models.attacks.parameters.losses import Loss, label_scales, possible_losses, quantile_losses
from auditor.models.sources.onnx.trees import EnsembleLeaves
from auditor.stats.intervals import Floats

# These keep one search within a minute and 4 GB: its time grows with the cube of the equations.
MAX_EQUATIONS = 5000
MAX_TERMS = 20_000_000
"""Candidates times trees."""
TREES_TO_TELL_LOSS = 20
EXACT_MISFIT = 1e-4
"""Single precision leaves about 1e-6, and a class weight of 1.1 about 0.1."""
MAX_MISFIT = 0.02
"""Up to this, the attack is about as strong as with exact equations."""
TWIN_ROUNDS, TWIN_GAP, TWIN_EQUATIONS = 60, 10, 2000
"""Twins are sought in the first rounds, and this far apart, since one random sample may serve a few."""
MAX_TWINS, SAME_RESIDUALS = 60, 0.6
"""The closest twins' residuals correlate by about 0.9 under a fixed cause, and by 0.3 with `subsample`."""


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
    sole_quantiles: Floats | float = 0
    """For each candidate, the number of leaves whose quantile is their residual and nobody else's."""

    def take(self, rows: slice | NDArray[np.intp]) -> "LeafEquations":
        """Return some of the equations."""
        parts = ("gradients", "hessians", "values", "signs")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})


def leaf_equations(
    leaves: EnsembleLeaves, reached: NDArray[np.int32], labels: NDArray[Any], members: int
) -> LeafEquations | None:
    """Return the model's equations under the loss that it was trained on, or None if it gives none.

    The attacker is taken to know the loss, and whether it weighs classes: there are few choices, and a real
    one could solve for each in turn. Here the first `members` candidates, who are the members, show which.
    """
    first = reached[: leaves.values.shape[1] + TREES_TO_TELL_LOSS]
    losses, quantiles = possible_losses(labels), []
    if labels.dtype.kind == "f" and len(reached) > 1:
        start, steps = leaves.values[reached[:2, :members], 0]
        quantiles = list(quantile_losses(labels, leaves.base[0] + start, reached[1, :members], steps))
    misfits = {
        loss: _misfit(_residuals(equations, members))
        for loss in (*losses, *quantiles)
        if (equations := _equations(leaves, first, labels, loss))
    }
    loss = min(misfits, key=misfits.__getitem__, default=losses[0])
    equations = _equations(leaves, reached, labels, loss)
    if equations and loss in quantiles:
        kinks = equations.hessians != 0
        sole = kinks.T @ (kinks.sum(axis=1) == 1).astype(float)
        # A count is off by up to half a row, which drowns the equation of a leaf with few candidates.
        scales = abs(equations.signs)
        large = np.flatnonzero(scales <= max(1, scales.min()))
        return replace(equations, hessians=0 * equations.hessians, sole_quantiles=sole).take(large)
    if equations and misfits.get(loss, 1) < EXACT_MISFIT:
        # Similar trees, as from a low learning rate, say too little about weights, and their fit would drift.
        return replace(equations, classes=equations.classes[:, :0])
    return equations


def cannot_replay(equations: LeafEquations, members: int, outputs: int, *, all_rows: bool) -> bool:
    """Tell whether the first `members` candidates miss the equations, and not just by each tree's sample.

    `all_rows`: the trees are known to have drawn none. Otherwise the residuals show it. Those of twins,
    leaves of different trees with much the same rows, are alike unless each tree drew its own rows.
    """
    from scipy.stats import pearsonr

    residuals = _residuals(equations, members, weighted=True)
    if (solvable := _misfit(residuals) <= MAX_MISFIT) or all_rows:
        return not solvable
    # A round has a tree for each of the `outputs`, and each tree holds every candidate.
    rounds = equations.gradients.indptr[:-1] / equations.gradients.shape[1] / outputs
    first = equations.gradients[: min(np.searchsorted(rounds, TWIN_ROUNDS), TWIN_EQUATIONS)]
    rounds = rounds[: first.shape[0]]
    overlap = (first @ first.T).toarray() * (abs(rounds - rounds[:, None]) >= TWIN_GAP)
    own = np.argsort(-overlap.max(axis=1))[: min(overlap.any(axis=1).sum() // 4, MAX_TWINS)]
    twins = residuals[own], residuals[overlap[own].argmax(axis=1)]
    return len(own) > 3 and bool(pearsonr(*twins).confidence_interval().low > SAME_RESIDUALS)


def first_tree_holds(leaves: EnsembleLeaves, leaf: NDArray[np.int32], labels: NDArray[Any]) -> bool:
    """Tell whether the first tree of a boosted model was fitted on exactly these rows, which reach `leaf`.

    All scores are equal before it. So whatever the loss, and however the tree was rescaled later, its
    equations are linear in each leaf's count and sum of labels. A random part of the rows would break them.
    """
    used, place, counts = np.unique(leaf, return_inverse=True, return_counts=True)
    values = leaves.values[used].sum(axis=1)
    for targets in label_scales(labels) if labels.dtype.kind == "f" else [labels == 0]:
        sums = np.bincount(place, targets)
        # The later terms stand for the penalties and class weights. A small tree can only test the first.
        terms = np.column_stack([counts, values * counts, values, values**0, values * sums, np.sign(values)])
        terms = terms[:, : max(len(np.unique(values)) - 2, 0)]
        errors = sums - terms @ np.linalg.lstsq(terms, sums)[0]
        if terms.size and np.sqrt(np.mean(errors**2 / counts)) < EXACT_MISFIT * targets.std():
            return True
    return False


def _misfit(residuals: Floats) -> float:
    return float(np.sqrt(np.mean(residuals**2)))


def _residuals(equations: LeafEquations, members: int, *, weighted: bool = False) -> Floats:
    """Return the members' residuals, at the best rate and penalties, and if `weighted` class weights."""
    x = np.arange(equations.gradients.shape[1]) < members
    g, terms = equations.gradients @ x, [equations.hessians @ x, equations.values, equations.signs]
    if weighted:
        terms += [
            each @ (equations.classes * x[:, None]) for each in (equations.gradients, equations.hessians)
        ]
    slopes = np.column_stack(terms)
    return np.asarray(g - slopes @ np.linalg.lstsq(slopes, g)[0])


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
            g, h = loss(scores, leaves.values[reached[tree : tree + outputs]].sum(axis=0))
        gradients[tree], hessians[tree] = g[:, output_of[tree]], h[:, output_of[tree]]
        scores += leaves.values[leaf]
    return gradients[outputs:], hessians[outputs:]


def _rarer_classes(labels: NDArray[Any]) -> Floats:
    if labels.dtype.kind == "f":
        return np.zeros((len(labels), 0))
    classes, counts = np.unique(labels, return_counts=True)
    return np.asarray(labels[:, None] == np.delete(classes, counts.argmax()), float)
