"""Finding the key of (value + key) mod size, by sliding the prior over the observed counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from auditor.stats.intervals import Floats, Ints
from auditor.traces.attacks.sampling import places_in

QUICK_SIZE = 2**16
"""Up to this size every key is tried at once. Beyond it, only where a shortlist has no clear winner."""
MAX_SIZE = 2**24
"""Beyond this size only a shortlist of keys is tried."""
PAIRS = 250_000
SHORTLIST = 8
SUCCESS = 0.9


@dataclass(frozen=True)
class Template:
    """What the attacker expects to see if the key is 0: a weight for each place where a page may start."""

    size: int
    rows_per_page: float
    places: Ints
    """Rising. All other places weigh 0."""
    weights: Floats

    @cached_property
    def heaviest(self) -> Ints:
        return self.places[np.argsort(-self.weights, kind="stable")[:PAIRS]]

    @cached_property
    def spectrum(self) -> Any:
        return np.conj(_transform(self.places, self.weights, self.size))


def template(places: Ints, prior: Floats, size: int, rows_per_page: float, *, logarithm: bool) -> Template:
    """The prior itself gives the paper's correlation, and its logarithm the likelihood of a key."""
    places, which = np.unique(places[prior > 0], return_inverse=True)
    weights = np.bincount(which, prior[prior > 0] / prior[prior > 0].min(initial=np.inf)).astype(float)
    if (width := round(rows_per_page)) > 1 and size <= MAX_SIZE:
        running = np.cumsum(np.resize(np.bincount(places, weights, size), size + width))
        pages = running[width - 1 : -1] - np.append(0, running[: size - 1])
        places, weights = np.flatnonzero(pages > 0.5), pages[pages > 0.5]
    if logarithm:
        # Good and Turing: the places never seen share about as much as those that were seen once.
        unseen = min(0.5, (np.sum(weights < 1.5) + 1) / max(size - len(places), 1))
        weights = np.log1p(weights / unseen)
    return Template(size, rows_per_page, places, weights)


def best_key(expected: Template, rows: Ints, counts: Floats, rng: np.random.Generator) -> int:
    starts = _starts(rows, expected.rows_per_page)
    if expected.size > QUICK_SIZE:
        keys, merits = _shortlist(expected, starts, counts)
        clear = expected.rows_per_page == 1 and np.sum(merits > 0.6 * merits.max(initial=0)) == 1
        if clear or expected.size > MAX_SIZE:
            return int(keys[_best(merits, rng)]) if len(keys) else 0
    # Padding to a fast length and folding back is several times quicker than a transform of prime length.
    length = _length(expected.size)
    sliding = fft.irfft(_transform(starts, counts, expected.size) * expected.spectrum, length)
    return _best(sliding[: expected.size] + sliding[length - expected.size :], rng)


def rows_under(key: int, places: Ints, size: int, rows_per_page: float) -> Ints:
    return pages_of((places + key) % size, rows_per_page)


def pages_of(rows: Ints, rows_per_page: float) -> Ints:
    return np.floor(rows / rows_per_page + 1e-9).astype(np.int64)


def agreed_key(rows: Ints, places: Ints, size: int) -> int | None:
    """The key on which matched pairs of row and value agree, if one stands out."""
    keys, votes = np.unique((rows - places) % size, return_counts=True)
    stands_out = votes.max(initial=0) >= 5 and np.sum(votes > votes.max() / 2) == 1
    return int(keys[votes.argmax()]) if stands_out else None


def accesses_to_key(
    expected: Template, rows: Ints, counts: Floats, key: int, rng: np.random.Generator, trials: int = 50
) -> int | None:
    """How many accesses, drawn from those observed, give the key in nine trials of ten."""
    running = np.cumsum(counts)

    def finds(accesses: int) -> bool:
        seen, times = np.unique(
            np.searchsorted(running, rng.random(accesses) * running[-1]), return_counts=True
        )
        if expected.size <= QUICK_SIZE:
            return best_key(expected, rows[seen], times.astype(float), rng) == key
        keys, merits = _shortlist(expected, _starts(rows[seen], expected.rows_per_page), times.astype(float))
        return bool(keys[_best(merits, rng)] == key)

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


def _shortlist(expected: Template, starts: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """The keys that take most common values to common rows, each with its exact merit."""
    common = starts[np.argsort(-counts, kind="stable")[: int(PAIRS**0.5)]]
    likely = expected.heaviest[: min(PAIRS // max(len(common), 1), 5000)]
    narrow = np.promote_types(np.int32, np.min_scalar_type(-2 * expected.size))  # sorts twice as fast
    gaps = common.astype(narrow)[:, None] - likely.astype(narrow)
    keys, votes = np.unique(gaps + (gaps < 0) * narrow.type(expected.size), return_counts=True)
    leading = np.flatnonzero(votes >= np.sort(votes)[-SHORTLIST:].min(initial=PAIRS))
    leading = leading[np.argsort(-votes[leading], kind="stable")[:SHORTLIST]]
    keys = np.union1d(keys[leading], (common[:1] - likely[:1]) % expected.size)
    origins = (starts - keys[:, None]) % expected.size
    found = places_in(expected.places, origins)
    return keys, (expected.weights[found] * (found >= 0)) @ counts


def _best(merits: Floats, rng: np.random.Generator) -> int:
    """Ties are drawn, or a key of 0 would be found wherever nothing is."""
    return int(rng.choice(np.flatnonzero(merits >= merits.max() * (1 - 1e-12))))
