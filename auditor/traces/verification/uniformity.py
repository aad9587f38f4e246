"""Tests of whether numbers are independent and uniform. Each returns a p-value, and looks for bunching."""

import numpy as np
from scipy.special import gammainc, gammaincc

from auditor.stats.intervals import Floats, Ints
from auditor.traces.segments import run_starts

DENSE = 5
"""Draws for each cell from which the chi-square distribution holds: the textbook rule."""
SPARSE = 3
"""Draws for each cell up to which so many cells stay empty that counting them is a test."""
COARSENING = 8
"""The ratio between two resolutions: a trade of power against the time that each takes."""
MIN_DISPERSION = 0.25
"""Repeats vary less than Poisson counts as cells fill up, but grow skewed. This floor covers the skew."""


def resolutions(size: int) -> list[int]:
    """Return the numbers of cells, coarsest first, into which numbers below `size` are sorted."""
    return [cells for cells in (2 * COARSENING**power for power in range(20)) if cells < size] + [size]


def bunching(group: Ints, number: Ints, size: int, count: Ints | None = None) -> float:
    """Test that within each group the numbers are uniform below `size`, by their high and their low digits.

    Each number occurs `count` times. The p-value is corrected (Bonferroni) for the resolutions tried.
    """
    count = np.ones_like(number) if count is None else count
    p_values = []
    for cells in resolutions(size):
        width = size // cells
        fits = number < width * cells  # so that all cells are equally likely
        for cell in (number // width, number % cells)[: 1 + (width > 1)]:
            p_values.append(_bunching_in_cells(group[fits], cell[fits], count[fits], cells))
    return min(1.0, min(p_values) * len(p_values))


def _bunching_in_cells(group: Ints, cell: Ints, count: Ints, cells: int) -> float:
    """Test all groups together, and each by itself, so that a few are not lost among many."""
    if not len(group) or cells == 1:
        return 1.0
    key = group * cells + cell
    order = np.argsort(key)
    filled = np.flatnonzero(run_starts(key[order]))
    counts = np.add.reduceat(count[order], filled).astype(float)
    groups = np.flatnonzero(run_starts(group[order[filled]]))
    draws = np.add.reduceat(counts, groups)
    distinct = np.diff(np.append(groups, len(counts)))
    pearson = np.add.reduceat(counts**2, groups) * cells / draws - draws
    likelihood_ratio = 2 * (np.add.reduceat(counts * np.log(counts), groups) - draws * np.log(draws / cells))
    dense, sparse = draws >= DENSE * cells, (draws > 1) & (draws <= SPARSE * cells)
    # Pearson's statistic overstates single outliers, and the likelihood ratio is biased upwards.
    statistic = np.maximum(np.minimum(pearson, likelihood_ratio), 0)
    p_values = [
        *_chi_square(statistic[dense], cells - 1),
        *_repeats(draws[sparse], draws[sparse] - distinct[sparse], cells),
    ]
    return min(1.0, min(p_values, default=1.0) * max(len(p_values), 1))


def _chi_square(statistic: Floats, freedom: int) -> list[float]:
    if not len(statistic):
        return []
    pooled = gammaincc(freedom * len(statistic) / 2, statistic.sum() / 2)
    return [float(pooled), float(gammaincc(freedom / 2, statistic.max() / 2)) * len(statistic)]


def _repeats(draws: Floats, repeats: Floats, cells: int) -> list[float]:
    """Test the number of draws that hit a cell again, by a Poisson tail with the exact mean."""
    if not repeats.any():
        return []
    mean = draws + cells * np.expm1(draws * np.log1p(-1 / cells))
    single = gammainc(repeats[repeats > 0], mean[repeats > 0]).min() * len(draws)
    dispersion = np.average(np.maximum(np.exp(-draws / cells), MIN_DISPERSION), weights=mean)
    return [float(single), float(gammainc(repeats.sum() / dispersion, mean.sum() / dispersion))]
