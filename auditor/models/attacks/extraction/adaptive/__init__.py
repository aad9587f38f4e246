"""Extraction by active learning with Gaussian processes, on the same knowledge and budget as TEMPEST.

Two processes learn the victim's scores, one smooth and one made of steps (`kernels`). Each round asks where
the better one is unsure (`acquisition`), and the fresh answers set the weight of each in the copy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise

import numpy as np

from auditor.core.threads import one_thread, thread_map
from auditor.models.attacks.extraction.adaptive.attacker import new_attacker, next_queries, update_attacker
from auditor.models.attacks.extraction.adaptive.ensemble import build_copy
from auditor.models.attacks.extraction.adaptive.fitting import MAX_FITTED_QUERIES
from auditor.models.attacks.extraction.guesses import Guess, guessed_encoding
from auditor.models.attacks.extraction.query_distribution import query_distribution
from auditor.models.attacks.extraction.strategy import Copies
from auditor.models.data.features import Statistics
from auditor.models.oracle import Oracle, ask_together

THREADED_FROM = 140
"""Smaller rounds are mostly Python, which threads only slow down."""


def adaptive(
    oracles: Sequence[Oracle],
    statistics: Statistics,
    budgets: Sequence[int],
    rng: np.random.Generator,
    *,
    guesses: Mapping[int, Guess] | None = None,
) -> Copies:
    """Run one attacker for each oracle, and return their copies at each budget.

    `guesses` replace the statistics of some features.
    Attackers fit in threads but query from the caller's, since a user's function may not be thread-safe.
    """
    # one_thread limits only the libraries that are already loaded.
    for library in (
        "scipy.linalg",
        "torch",
        *(["sklearn.ensemble"] if budgets[-1] > MAX_FITTED_QUERIES else []),
    ):
        import_module(library)
    marginals = {index: guess.marginal for index, guess in (guesses or {}).items()}
    source = replace(query_distribution(statistics), marginals=marginals)
    encode, last = guessed_encoding(statistics, guesses or {}), budgets[-1]
    streams, seed, copies = rng.spawn(len(oracles)), int(rng.integers(2**31)), Copies()
    with one_thread():
        attackers = [new_attacker(source, encode, stream) for stream in streams]
        for size, following in pairwise([*round_totals(last), last + 1]):
            each = partial(thread_map, worthwhile=size >= THREADED_FROM)
            queries = each(partial(next_queries, source, encode, size), attackers)
            replies = ask_together(oracles, queries)
            attackers = each(
                partial(update_attacker, oracles[0].api, encode, last), attackers, queries, replies
            )
            for budget in (budget for budget in budgets if size <= budget < following):
                copies[budget] = [build_copy(attacker, source, encode, seed) for attacker in attackers]
    return copies


def round_totals(budget: int) -> list[int]:
    """Return the number of queries after each round, each about 1.5 times the last."""
    sizes = (step * 10**power // 10 for power in range(len(str(budget))) for step in (10, 14, 20, 32, 50, 70))
    return sorted({size for size in sizes if 3 <= size < budget} | {budget})
