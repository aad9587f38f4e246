"""Our own strategy, with the same knowledge and budget as TEMPEST.

Two Gaussian processes learn the victim's scores, one smooth and one made of steps. Each round asks where the
better one is unsure, and the fresh answers show how far to trust each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.core.threads import one_thread
from auditor.models.attacks.extraction.choice import choose
from auditor.models.attacks.extraction.kernels import smooth, steps
from auditor.models.attacks.extraction.learning import MAX_ROWS, learn
from auditor.models.attacks.extraction.population import Population, population
from auditor.models.attacks.extraction.process import Fit, Process, blank
from auditor.models.attacks.extraction.readings import least_shown
from auditor.models.attacks.extraction.strategy import Array, Copies, decide, join, targets
from auditor.models.encoding import Encoding, encoding
from auditor.models.features import Rows, Statistics
from auditor.models.oracle import Answers, Api, Oracle

POOL = 1500
"""Each round draws this many more rows than it asks about."""
TUNE_FROM = 10
CHEAP = 500
"""Past this many queries a fit takes long, and only the better process learns."""


@dataclass(frozen=True)
class Blend:
    encode: Encoding
    members: tuple[tuple[float, Process], ...]

    def __call__(self, rows: Rows) -> Array:
        inputs = self.encode(rows)
        outputs = sum(trust * process.answers(inputs) for trust, process in self.members if trust)
        return decide(np.asarray(outputs), self.members[0][1].api)


def adaptive(
    oracles: Sequence[Oracle], statistics: Statistics, budgets: Sequence[int], rng: np.random.Generator
) -> Copies:
    import scipy.linalg  # noqa: F401  one_thread holds only for what is loaded

    people, encode = population(statistics), encoding(statistics.features)
    copies: Copies = {budget: [] for budget in budgets}
    with one_thread():
        for oracle, stream in zip(oracles, rng.spawn(len(oracles)), strict=True):
            found = dict(_attack(oracle, people, encode, budgets[-1], stream))
            for budget in budgets:
                copies[budget].append(found[max(asked for asked in found if asked <= budget)])
    return copies


def rounds(budget: int) -> list[int]:
    """The number of queries after each round, about 1.5 times the last."""
    sizes = (step * 10**power // 10 for power in range(len(str(budget))) for step in (10, 14, 20, 32, 50, 70))
    return sorted({size for size in sizes if 3 <= size < budget} | {budget})


def _attack(
    oracle: Oracle, people: Population, encode: Encoding, budget: int, rng: np.random.Generator
) -> Iterator[tuple[int, Blend]]:
    sample = encode(people.draw(POOL, rng))
    kernels = smooth(sample, people.groups(POOL)), steps(sample)
    inputs, heard, fits = sample[:0], list[Answers](), list[Fit]()
    trust, evidence = np.array([1.0, 0.0]), np.zeros(2)
    members: tuple[tuple[float, Process], ...] = ()
    for size in rounds(budget):
        count = size - len(inputs)
        if fits:
            pool = _pool(people, POOL + count, join(heard), rng)
            rows = pool[choose(fits[trust.argmax()], encode(pool), count, rng)]
        else:
            rows = people.draw(count, rng)
        heard.append(oracle(rows))
        fresh, (api, answers) = encode(rows), _interpreted(join(heard), oracle.api)
        if not fits or fits[0].process.api != api:
            fits = [blank(api, kernel, sample) for kernel in kernels]
        elif len(inputs) >= TUNE_FROM:
            # Least squares for the blend, on answers that neither process has seen. Older rounds fade.
            a, b = (fit.process.answers(fresh) for fit in fits)
            evidence = 0.7 * evidence + [np.vdot(answers[-count:] - b, a - b), np.vdot(a - b, a - b)]
            share = np.clip(evidence[0] / evidence[1], 0, 1) if evidence[1] else 1.0
            trust = np.array([share, 1 - share])
        inputs = np.vstack([inputs, fresh])
        # Tuning doubles the cost of a round, and after the last of many it changes little.
        tune = size >= TUNE_FROM and (size < budget or size <= CHEAP)
        fits = [
            learn(fit, inputs, answers, rng, tune=tune) if _learns(fit, weight, size) else fit
            for fit, weight in zip(fits, trust, strict=True)
        ]
        # Once a fit has to drop rows, the earlier ones keep their votes, and with them what they learnt.
        earlier = members if size > MAX_ROWS else ()
        members = (*earlier, *zip(trust, (fit.process for fit in fits), strict=True))
        yield size, Blend(encode, members)


def _learns(fit: Fit, trust: float, size: int) -> bool:
    """A process that has fallen behind keeps its place in the blend, and catches up if it regains trust."""
    return fit.seen < 200 or trust >= (0.25 if size <= CHEAP else 0.5)


def _interpreted(heard: Answers, api: Api) -> tuple[Api, Array]:
    """Probabilities that are mostly 0 and 1 are best read as labels."""
    if heard.probabilities is not None:
        graded = (heard.probabilities >= least_shown(api)).sum(axis=1) > 1
        if graded.mean() < 0.5:
            api, heard = replace(api, output="label"), Answers(heard.predictions)
    return api, targets(heard, api)


def _pool(people: Population, count: int, heard: Answers, rng: np.random.Generator) -> Rows:
    """While nearly all answers are alike, the boundary must lie further out, as it does for rare events."""
    alike = np.unique(heard.predictions, return_counts=True)[1].max() > 0.9 * len(heard.predictions)
    far = count // 2 if alike else 0
    return np.vstack([people.draw(count - far, rng), people.draw(far, rng, tails=True)])
