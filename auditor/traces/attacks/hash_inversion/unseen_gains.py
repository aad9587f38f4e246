"""Bound what an attacker might gain in ways that the audit cannot score, so that no table passes by them."""

import math

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.covariates import neighbour_covariates
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.sampling.arrays import dense_codes

MIN_Z = 5
"""Standard errors. The statistics are skewed where rows are rare, hence the margin."""


def gain_from_context(truth: GroundTruth) -> float:
    """Bound the share of accesses that a table's own reads and times could help to name, from its rows alone.

    A covariate c that moves the values' probabilities by d(v) adds at most the largest d(v) in each row to
    `top1`. A hash scatters those moves, so that each row's probability moves by about as much or more. The
    sum of that over rows is at most phi, the root of the mean square contingency between row and c.
    """
    row = truth.row[truth.value][truth.attacked]
    covariates = [truth.unit, truth.query, *(codes for _, codes in neighbour_covariates(truth))]
    return math.sqrt(max(_contingency(row, codes[truth.attacked]) for codes in covariates))


def gain_from_periods(truth: GroundTruth, rng: np.random.Generator) -> float:
    """Bound the share of accesses that other secrets could help to name: those that their user makes again.

    Values that share a row under one secret do not under the next, so two reads act as a double hash.
    """
    owner, value = truth.unit.astype(np.int64) * len(truth.row), truth.value[truth.attacked]
    elsewhere = (owner + truth.value)[~truth.attacked]
    real, chance = (
        float(np.isin(owner[truth.attacked] + values, elsewhere).mean())
        for values in (value, rng.permutation(value))
    )
    error = ((real * (1 - real) + chance * (1 - chance)) / len(value)) ** 0.5
    return (real - chance) / (1 - chance) if real - chance > MIN_Z * error else 0.0


def _contingency(first: Ints, second: Ints) -> float:
    """Return Pearson's chi-squared beyond chance, for each access; 0 unless it is significant.

    Its mean and variance under independence are the exact ones of Haldane and Dawson, which hold for sparse
    tables too.
    """
    if (total := len(first)) < 4:
        return 0.0
    cells = sparse.csr_array((np.ones(total), (dense_codes(first), dense_codes(second)))).tocoo()
    margins = cells.sum(axis=1), cells.sum(axis=0)
    chi_squared = total * (np.sum(cells.data**2 / margins[0][cells.row] / margins[1][cells.col]) - 1)
    kinds = np.array(cells.shape, float)
    spread = (kinds - 1) * (total - kinds) / (total - 1)
    unevenness = (total * np.array([np.sum(1 / margin) for margin in margins]) - kinds**2) / (total - 2)
    variance = 2 * total / (total - 3) * np.prod(spread - unevenness)
    variance += total**2 / (total - 1) * np.prod(unevenness)
    excess = float(chi_squared - total * np.prod(kinds - 1) / (total - 1))
    return excess / total if excess > MIN_Z * max(variance, 1) ** 0.5 else 0.0
