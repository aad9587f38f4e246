"""What makes a mark a fingerprint: few people show it, and its owner does so more often than by chance."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from auditor.stats.intervals import Floats
from auditor.traces.segments import Flags

Numbers: TypeAlias = NDArray[Any] | float

MAX_HOLDERS = 4
"""A mark is rare if at most this many users show it: one under the default limit for k."""
MIN_QUERIES = 5
"""A fingerprint shows in at least this many of a user's queries."""
ALPHA = 0.002
"""The chance that one search raises a false alarm. An audit makes about ten, and so stays under 5%."""


def tail(hits: Numbers, trials: Numbers, chance: Numbers) -> Floats:
    """Return the binomial probability of at least `hits` successes."""
    hits = np.asarray(hits)
    at_least = betainc(np.maximum(hits, 1), np.maximum(trials - hits, 0) + 1, np.minimum(chance, 1))
    return np.where(hits > 0, at_least, 1.0)


def beyond_chance(own: Numbers, total: Numbers, share: Numbers, tests: Numbers) -> Flags:
    """Tell whether too many of a mark's `total` showings are the `own` ones of a user to be chance.

    Without a leak, each showing is this user's with a probability of their `share` of the traffic, however
    popular the mark and however busy the user. The first showing picks the mark and the user, and so is no
    evidence. `tests` is the number of such picks, for Bonferroni's correction.
    """
    return (np.asarray(own) >= MIN_QUERIES) & (tail(own - 1, total - 1, share) * tests <= ALPHA)
