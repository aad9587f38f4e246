"""Signs that several rows belong to one person, for a target that does not say who is who."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.data.features import Rows
from auditor.stats.intervals import Floats

Codes = NDArray[np.intp]

COINCIDENCE = 12.0
"""Equal rows are one person if independent columns would give a row a twin with a chance below e^-12."""
PROBES = 100
"""The rows whose closest matches are looked for."""
MAX_COLUMNS = 20
RANKS = (50, 200)
"""The matches of these ranks show how close strangers come, provided that a person has fewer rows."""
STANDS_OUT = 2.0
"""A best match is the same person if it leads by this many times the usual. By chance, one in 50 does."""
MAX_REPEATED = 0.2
MAX_DISAGREEMENT = 0.25
MIN_MIXING = 0.7
MAX_CLUMPING = 0.5
"""Of the share of non-members among further neighbours, how much may be missing among the nearest."""


def identical_rows(rows: Rows) -> Codes:
    """Return a code for each row, which rows share where they are equal in more than chance can explain."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rows.astype(np.float32) + 0), index=False).to_numpy()
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    own = np.arange(len(rows))
    if len(first) == len(rows):
        return own
    surprisal = -sum(np.log(_shares(column)[1]) for column in rows.T)
    return np.where(surprisal > np.log(len(rows)) + COINCIDENCE, first[inverse], own)


def looks_repeated(rows: Rows, labels: Codes | None = None) -> bool:
    """Tell whether many rows have a match that is far closer than strangers come. The rows must be shuffled.

    Two rows' closeness is the sum over columns of -log(share of rows that lie between their values). Among
    strangers its upper tail is about exponential, so two lower ranks predict the best match. With `labels`,
    the matches must also share those far more often than similar strangers do, as neighbours would not.
    """
    variety = np.array([len(np.unique(column)) for column in rows[:2000].T])
    columns = [_shares(rows[:, at]) for at in np.argsort(-variety, kind="stable")[:MAX_COLUMNS]]
    near, far = (min(rank, len(rows) * rank // (2 * RANKS[1])) for rank in RANKS)
    probes, matched = min(PROBES, len(rows)), []
    for probe in range(probes):
        between = np.ones(len(rows))
        for middle, share in columns:
            between *= abs(middle - middle[probe]) + (share + share[probe]) / 2
        between[probe] = 1
        matches = np.argpartition(between, [0, near, far])[[0, near, far]]
        best, second, third = -np.log(between[matches])
        if best - second > STANDS_OUT * max((second - third) / np.log(far / near), 1) * np.log(RANKS[0]):
            matched.append([probe, *matches[:2]])
    if len(matched) <= MAX_REPEATED * probes or labels is None:
        return len(matched) > MAX_REPEATED * probes
    own, twins, strangers = labels[matched].T
    return bool((own != twins).sum() + 1 < MAX_DISAGREEMENT * (own != strangers).sum())


def clumped(member: NDArray[np.bool_], persons: Codes, nearest: Codes, rows: Codes) -> bool:
    """Tell whether these members' nearest rows are members far more often than their further neighbours.

    Drift between the files changes both alike. Rows that were oversampled from each other do not.
    """
    holdout_share = 1 - member[rows].mean()
    rows = rows[member[rows] & (persons[nearest[rows, 0]] != persons[rows])]
    first, last = ((~member[nearest[rows, at]]).sum() for at in (0, -1))
    # Where even the further neighbours are mostly members, the files simply lie apart.
    mixed = last > MIN_MIXING * holdout_share * len(rows)
    return bool(mixed and last - first > max(MAX_CLUMPING * last, 3 * np.sqrt(last)))


def _shares(column: Floats) -> tuple[Floats, Floats]:
    """Return each value's middle rank and its frequency, both as shares of the rows."""
    _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = counts / len(column)
    return (shares.cumsum() - shares / 2)[inverse], shares[inverse]
