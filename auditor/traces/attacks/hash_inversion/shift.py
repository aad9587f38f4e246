"""Find the key of (value + key) mod size, by cross-correlating the prior with the observed counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling.arrays import index_in_sorted

QUICK_SIZE = 2**16
"""Up to this size every key is tried at once. Beyond it, only where a shortlist has no clear winner."""
MAX_SIZE = 2**24
"""Beyond this size only a shortlist of keys is tried."""
PAIRS = 250_000
"""Pairs of a common row and a common value that vote for the shortlist."""
SHORTLIST = 8
CLEAR_LEAD = 0.6
"""A key is a clear winner if no other reaches this share of its score."""
MIN_VOTES = 5
"""So many matched pairs hardly ever agree on a wrong key."""
TRIALS, MIN_TRIALS = 50, 20
"""For each number of accesses: as a rule, and where many tables share the time."""
SUCCESS = 0.9
"""The share of trials in which `accesses_to_key` must find the key."""


@dataclass(frozen=True)
class ShiftTemplate:
    """What the attacker expects under a key of 0: a weight for each row at which a page may start."""

    size: int
    rows_per_page: float
    places: Ints
    """In ascending order. All other places weigh 0."""
    weights: Floats

    @cached_property
    def heaviest(self) -> Ints:
        """The places of greatest weight, in descending order."""
        return self.places[np.argsort(-self.weights, kind="stable")[:PAIRS]]

    @cached_property
    def spectrum(self) -> Any:
        """The conjugate Fourier transform of the weights."""
        return np.conj(_transform(self.places, self.weights, self.size))


def template(
    places: Ints, prior: Floats, size: int, rows_per_page: float, *, logarithm: bool
) -> ShiftTemplate:
    """Build the template from the prior (the paper's correlation) or its logarithm (a key's likelihood)."""
    places, which = np.unique(places[prior > 0], return_inverse=True)
    weights = np.bincount(which, prior[prior > 0] / prior[prior > 0].min(initial=np.inf)).astype(float)
    if (width := round(rows_per_page)) > 1 and size <= MAX_SIZE:
        running = np.cumsum(np.resize(np.bincount(places, weights, size), size + width))
        pages = running[width - 1 : -1] - np.append(0, running[: size - 1])
        places, weights = np.flatnonzero(pages > 0.5), pages[pages > 0.5]
    if logarithm:
        # Good-Turing: the places never seen share about as much as those that were seen once.
        unseen = min(0.5, (np.sum(weights < 1.5) + 1) / max(size - len(places), 1))
        weights = np.log1p(weights / unseen)
    return ShiftTemplate(size, rows_per_page, places, weights)


def best_key(expected: ShiftTemplate, rows: Ints, counts: Floats, rng: np.random.Generator) -> int:
    """Return the key under which the template correlates best with the counts."""
    starts = _starts(rows, expected.rows_per_page)
    if expected.size > QUICK_SIZE:
        keys, scores = _shortlist(expected, starts, counts)
        clear = expected.rows_per_page == 1 and np.sum(scores > CLEAR_LEAD * scores.max(initial=0)) == 1
        if clear or expected.size > MAX_SIZE:
            return int(keys[_best(scores, rng)]) if len(keys) else 0
    # Padding to a fast length and folding back is several times quicker than a transform of prime length.
    length = _length(expected.size)
    sliding = fft.irfft(_transform(starts, counts, expected.size) * expected.spectrum, length)
    return _best(sliding[: expected.size] + sliding[length - expected.size :], rng)


def rows_under(key: int, places: Ints, size: int, rows_per_page: float) -> Ints:
    """Return the row that the observer sees for each place under this key."""
    return pages_of((places + key) % size, rows_per_page)


def pages_of(rows: Ints, rows_per_page: float) -> Ints:
    """Return the page of each row."""
    return np.floor(rows / rows_per_page + 1e-9).astype(np.int64)


def agreed_key(rows: Ints, places: Ints, size: int) -> int | None:
    """Return the key on which matched pairs of row and value agree, if one stands out."""
    keys, votes = np.unique((rows - places) % size, return_counts=True)
    stands_out = votes.max(initial=0) >= MIN_VOTES and np.sum(votes > votes.max() / 2) == 1
    return int(keys[votes.argmax()]) if stands_out else None


def accesses_to_key(
    expected: ShiftTemplate, rows: Ints, counts: Floats, key: int, rng: np.random.Generator, trials: int
) -> int | None:
    """Return how many accesses, drawn from those observed, give the key in nine trials of ten."""
    running = np.cumsum(counts)

    def finds(accesses: int) -> bool:
        observed, times = np.unique(
            np.searchsorted(running, rng.random(accesses) * running[-1]), return_counts=True
        )
        if expected.size <= QUICK_SIZE:
            return best_key(expected, rows[observed], times.astype(float), rng) == key
        keys, scores = _shortlist(
            expected, _starts(rows[observed], expected.rows_per_page), times.astype(float)
        )
        return bool(keys[_best(scores, rng)] == key)

    def suffices(accesses: int) -> bool:
        misses = 0
        for trial in range(trials):
            misses += not finds(accesses)
            if misses > round((1 - SUCCESS) * trials) or misses > 2 + trial / 2:
                return False
        return True

    grid = np.unique(np.round(2 ** np.arange(0, np.log2(min(running[-1], 2**17)), 0.25)).astype(int))
    return next((int(accesses) for accesses in grid if suffices(accesses)), None)


def _starts(rows: Ints, rows_per_page: float) -> Ints:
    return np.ceil(rows * rows_per_page - 1e-9).astype(np.int64)


def _length(size: int) -> int:
    return int(fft.next_fast_len(2 * size, real=True))


def _transform(places: Ints, weights: Floats, size: int) -> Any:
    return fft.rfft(np.bincount(places, weights, size), _length(size))


def _shortlist(expected: ShiftTemplate, starts: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Return the keys that take most common values to common rows, each with its exact score."""
    common = starts[np.argsort(-counts, kind="stable")[: int(PAIRS**0.5)]]
    likely = expected.heaviest[: min(PAIRS // max(len(common), 1), 5000)]
    narrow = np.promote_types(np.int32, np.min_scalar_type(-2 * expected.size))  # sorts twice as fast
    gaps = common.astype(narrow)[:, None] - likely.astype(narrow)
    keys, votes = np.unique(gaps + (gaps < 0) * narrow.type(expected.size), return_counts=True)
    leading = np.flatnonzero(votes >= np.sort(votes)[-SHORTLIST:].min(initial=PAIRS))
    leading = leading[np.argsort(-votes[leading], kind="stable")[:SHORTLIST]]
    keys = np.union1d(keys[leading], (common[:1] - likely[:1]) % expected.size)
    origins = (starts - keys[:, None]) % expected.size
    found = index_in_sorted(expected.places, origins)
    return keys, (expected.weights[found] * (found >= 0)) @ counts


def _best(scores: Floats, rng: np.random.Generator) -> int:
    """Return the index of the best score, ties at random, or a key of 0 would be found for free."""
    return int(rng.choice(np.flatnonzero(scores >= scores.max() * (1 - 1e-12))))
