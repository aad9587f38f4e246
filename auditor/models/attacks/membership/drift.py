"""Taking out of an attack's ROC curve what comes from a difference between the two files.

The control is the same attack on stand-ins that never saw the person. Where it tells the files apart, members
are compared with what members would score without a leak. That follows by changes-in-changes (Athey and
Imbens, 2006): a score's rank among non-members is taken to mean the same for the victim as for the stand-ins.
"""

import numpy as np

from auditor.models.candidates.record import Mask
from auditor.stats.intervals import Floats
from auditor.stats.roc import roc_estimates
from auditor.stats.worst_group import Estimate

SIGNIFICANT = 2.8
"""Standard errors from which the control counts as telling the files apart: one test in 200 by chance."""
TOP_SHARE = 0.03
"""The highest scores are tested on their own, as they decide the members found at 1% false positives."""
MISFIT = 1 / 8
"""The standard error of a correction, as a share of it, since stand-ins differ a little from the victim."""


def control_auc(control: Floats, member: Mask, weights: Floats) -> float:
    """Return the control's AUC if it tells the files apart by more than chance, and otherwise NaN."""
    from scipy.stats import rankdata

    if member.all() or not member.any():
        return np.nan
    ranks = rankdata(control) / len(control)
    for figure in (ranks, ranks > 1 - TOP_SHARE):
        means = [np.average(figure[side], weights=weights[side]) for side in (member, ~member)]
        error = figure.std() * np.sqrt(sum(1 / _effective(weights[side]) for side in (member, ~member)))
        if abs(means[0] - means[1]) > SIGNIFICANT * error > 0:
            below = _ranks_among_others(
                control, member, weights, np.random.default_rng(0).random(len(control))
            )
            return float(np.average(below, weights=weights[member]))
    return np.nan


def corrected_estimates(
    scores: Floats, control: Floats, member: Mask, weights: Floats, rates: Floats, rng: np.random.Generator
) -> list[Estimate]:
    """Return the AUC and true-positive rates as they would be if both files came from the same people."""
    ties = rng.random(len(scores))
    ranks = np.concatenate([_ranks_among_others(each, member, weights, ties) for each in (scores, control)])
    actual = np.arange(len(ranks)) < member.sum()
    corrected = roc_estimates(ranks, actual, rates, rng, weights=np.tile(weights[member], 2))
    # Those draws resample the members alone, while the ranks are as uncertain as the non-members are few.
    spread = np.sqrt(1 + _effective(weights[member]) / _effective(weights[~member]))
    estimates = []
    for fair, raw in zip(corrected, roc_estimates(scores, member, rates, rng, weights=weights), strict=True):
        misfit = rng.normal(0, MISFIT * abs(raw.value - fair.value), len(fair.draws))
        estimates.append(
            Estimate(fair.value, (fair.value + spread * (fair.draws - fair.value) + misfit).clip(0, 1))
        )
    return estimates


def _ranks_among_others(scores: Floats, member: Mask, weights: Floats, ties: Floats) -> Floats:
    """Return for each member the share of non-members that score lower; `ties` orders equal scores."""
    order = np.lexsort((ties, scores))
    below = np.empty(len(scores))
    below[order] = (weights * ~member)[order].cumsum()
    return np.asarray(below[member] / below.max())


def _effective(weights: Floats) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights**2).sum())
