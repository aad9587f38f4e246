"""Our own strategy, with the same knowledge and budget as TEMPEST.

Two Gaussian processes learn the victim's scores, one smooth and one made of steps. Each round asks where the
better one is unsure, and the fresh answers show how far to trust each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from auditor.core.threads import one_thread
from auditor.models.attacks.extraction.choice import choose
from auditor.models.attacks.extraction.kernels import smooth, steps
from auditor.models.attacks.extraction.population import Population, population
from auditor.models.attacks.extraction.process import Process, blank, learn
from auditor.models.attacks.extraction.strategy import Array, Copies, decide, join, targets
from auditor.models.encoding import Encoding, encoding
from auditor.models.features import Rows, Statistics
from auditor.models.oracle import Answers, Oracle

POOL = 1500
CHEAP = 200
"""Up to this many queries both processes learn in every round; later, only one that has earned `TRUSTED`."""
TRUSTED = 0.25
TUNE_FROM = 10


@dataclass(frozen=True)
class Blend:
    encode: Encoding
    members: tuple[tuple[float, Process], ...]

    def __call__(self, rows: Rows) -> Array:
        inputs = self.encode(rows)
        outputs = sum(trust * process.outputs(inputs) for trust, process in self.members if trust)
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
    """The number of queries after each round, about 1.4 times the last."""
    sizes = (
        step * 10**power // 10 for power in range(len(str(budget))) for step in (10, 14, 20, 27, 37, 50, 70)
    )
    return sorted({size for size in sizes if 3 <= size < budget}) + [budget]


def _attack(
    oracle: Oracle, people: Population, encode: Encoding, budget: int, rng: np.random.Generator
) -> Iterator[tuple[int, Blend]]:
    api, sample = oracle.api, encode(people.draw(POOL, rng))
    fits = [blank(api, kernel, sample) for kernel in (smooth(sample, people.groups(POOL)), steps(sample))]
    trust, evidence = np.array([1.0, 0.0]), np.zeros(2)
    inputs, heard = sample[:0], list[Answers]()
    for size in rounds(budget):
        count = size - len(inputs)
        if heard:
            pool = _pool(people, max(POOL, 4 * count), join(heard), rng)
            rows = pool[choose(fits[trust.argmax()], encode(pool), count, rng)]
        else:
            rows = people.draw(count, rng)
        heard.append(oracle(rows))
        fresh, answers = encode(rows), targets(join(heard), api)
        if len(inputs) >= TUNE_FROM:
            # Least squares for the blend, on answers that neither process has seen. Older rounds fade.
            a, b = (fit.process.outputs(fresh) for fit in fits)
            evidence = 0.7 * evidence + [np.vdot(answers[-count:] - b, a - b), np.vdot(a - b, a - b)]
            share = np.clip(evidence[0] / evidence[1], 0, 1) if evidence[1] else 1.0
            trust = np.array([share, 1 - share])
        inputs = np.vstack([inputs, fresh])
        # Tuning doubles the cost of a round, and after the last of many it changes little.
        tune = size >= TUNE_FROM and (size < budget or size <= 500)
        fits = [
            learn(fit, inputs, answers, tune=tune) if size <= CHEAP or weight >= TRUSTED else fit
            for fit, weight in zip(fits, trust, strict=True)
        ]
        yield size, Blend(encode, tuple(zip(trust, (fit.process for fit in fits), strict=True)))


def _pool(people: Population, count: int, heard: Answers, rng: np.random.Generator) -> Rows:
    """While nearly all answers are alike, the boundary must lie further out, as for a model of rare events."""
    alike = np.unique(heard.predictions, return_counts=True)[1].max() > 0.9 * len(heard.predictions)
    far = count // 2 if alike else 0
    return np.vstack([people.draw(count - far, rng), people.draw(far, rng, tails=True)])
