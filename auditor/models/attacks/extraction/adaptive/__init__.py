"""Our own strategy, with the same knowledge and budget as TEMPEST.

Two Gaussian processes learn the victim's scores, one smooth and one made of steps. Each round asks where the
better one is unsure, and the fresh answers show how far to trust each.
"""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise

import numpy as np

from auditor.core.threads import one_thread, thread_map
from auditor.models.attacks.extraction.adaptive.attacker import next_rows, novice, taught
from auditor.models.attacks.extraction.adaptive.ensemble import blend
from auditor.models.attacks.extraction.adaptive.learning import MAX_ROWS
from auditor.models.attacks.extraction.population import population
from auditor.models.attacks.extraction.strategy import Copies
from auditor.models.data.encoding import encoding
from auditor.models.data.features import Statistics
from auditor.models.oracle import Oracle

THREADED_FROM = 140
"""Smaller rounds are mostly Python, which threads only slow down."""


def adaptive(
    oracles: Sequence[Oracle], statistics: Statistics, budgets: Sequence[int], rng: np.random.Generator
) -> Copies:
    """The attackers think side by side, and ask in turn: a user's function may not bear other threads."""
    # one_thread holds only for what is loaded.
    for library in ("scipy.linalg", "torch", *(["sklearn.ensemble"] if budgets[-1] > MAX_ROWS else [])):
        import_module(library)
    people, encode, last = population(statistics), encoding(statistics.features), budgets[-1]
    streams, seed, copies = rng.spawn(len(oracles)), int(rng.integers(2**31)), Copies()
    with one_thread():
        attackers = [novice(people, encode, stream) for stream in streams]
        for size, following in pairwise([*rounds(last), last + 1]):
            each = partial(thread_map, worthwhile=size >= THREADED_FROM)
            asked = each(partial(next_rows, people, encode, size), attackers)
            heard = [oracle(rows) for oracle, rows in zip(oracles, asked, strict=True)]
            attackers = each(partial(taught, oracles[0].api, encode, last), attackers, asked, heard)
            for budget in (budget for budget in budgets if size <= budget < following):
                copies[budget] = [blend(attacker, people, encode, seed) for attacker in attackers]
    return copies


def rounds(budget: int) -> list[int]:
    """The number of queries after each round, about 1.5 times the last."""
    sizes = (step * 10**power // 10 for power in range(len(str(budget))) for step in (10, 14, 20, 32, 50, 70))
    return sorted({size for size in sizes if 3 <= size < budget} | {budget})
